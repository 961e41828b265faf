"""The noises that a record allows, drawn from the posterior of `compare`."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.compare.comparison import Comparison
from trendscan.errors import InputError
from trendscan.marginal import comparison
from trendscan.marginal.comparison import Hypotheses
from trendscan.marginal.mixture import GOLDEN, thinned
from trendscan.marginal.noise import Nodes, Noise
from trendscan.marginal.record import Record, lags_of, over_cases
from trendscan.runtime.execute import run
from trendscan.runtime.job import Job, per_case
from trendscan.runtime.options import Runtime
from trendscan.sampling import draws
from trendscan.series.records import records_of
from trendscan.series.status import UNDEFINED_NOISE
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Numbers, Spec
from trendscan.study.outliers import screened

DRAWS = 1024


class NoiseDraws(Spec):
    """Equally likely noises, in order of how much they hide a line in this record.

    Attributes:
        step: The wait that their lags are counted in.
    """

    noise: Noise
    sd: Numbers
    lag_one: Numbers
    step: float


def noise_posterior(record: Record, hypotheses: Hypotheses) -> dict[str, Array]:
    """Kernel: the mixture's components, and what each node means for a line's `precision`."""

    def one(record: Record, hypotheses: Hypotheses) -> dict[str, Array]:
        def score(nodes: Nodes) -> comparison.Scored:
            return comparison.score(record, hypotheses, nodes)

        def terms_and_precision(nodes: Nodes) -> tuple[Array, Array]:
            scored = score(nodes)
            return comparison.marginals_of(scored).of_models, scored.regression.line.norms[1]

        terms, precision = comparison.in_turns(terms_and_precision, hypotheses.nodes)
        mixture, _ = thinned(record, hypotheses, score, terms, [], None)
        noise = jax.tree.map(lambda a: a.ravel()[mixture.node], hypotheses.nodes.noise)
        return {
            "weight": mixture.weight,
            "node": mixture.node,
            "variance": mixture.variance,
            "precision": precision[mixture.node],
            "lag_one": noise.for_step(record.step).correlation(jnp.ones_like(mixture.weight)),
        }

    return over_cases(one, record, hypotheses)


def noise_draws(times: TimeAxis, values: np.ndarray, noise: Noise) -> NoiseDraws:
    """Averaged over the trend models, so that one model's misfit is not taken for noise."""
    from scipy.special import chdtri

    compared = Comparison(times, Runtime(), noise=noise)
    if compared.axis.dims:
        raise InputError("Bootstrap's noise is a sweep; give one noise, or a dict of sources.")
    rows, _ = screened(times, values[None], compared.shortest, compared.runtime)
    ((_, records),) = records_of(times, rows)
    hypotheses = compared.trend_factor(records.layout, records=records).hypotheses
    inputs = {"record": records.input, "hypotheses": per_case(hypotheses)}
    found = run(Job(noise_posterior, {"series": 1, "setting": 1}, inputs), compared.runtime)
    if not np.isfinite(found["weight"]).all():
        raise InputError(UNDEFINED_NOISE)
    even, dof = (np.arange(DRAWS) + 0.5) / DRAWS, records.layout.counts[0] - 1
    found = {
        name: a[0, 0, np.searchsorted(found["weight"].cumsum(), even)] for name, a in found.items()
    }
    variance = found["variance"] * dof / chdtri(dof, (DRAWS * even * GOLDEN) % 1)
    order, step = np.argsort(variance / found["precision"]), float(records.record.step[0])
    at_nodes = jax.tree.map(lambda a: a.ravel()[found["node"][order]], hypotheses.nodes.noise)
    sd = records.record.unit * np.sqrt(variance[order])
    return NoiseDraws(at_nodes.for_step(np.array(step)), sd, found["lag_one"][order], step)


class Plausible(draws.Process):
    """A record's curve, in a noise that each replicate draws from a `band` of the `noises`."""

    record: draws.Resampling
    noises: NoiseDraws
    band: tuple[float, float]

    def shocks(self, key: Array, length: int) -> tuple[Array, Array]:
        return jax.random.normal(key, (length,)), draws.chance(key)

    def draw_shocks(self, key: Numbers, replicates: Array, length: int) -> Array:
        """No setting changes the noise, so they all share it."""
        shocks, chance = super().draw_shocks(key, replicates, length)
        place = self.band[0] + (self.band[1] - self.band[0]) * chance
        drawn = jnp.minimum((DRAWS * place).astype(int), DRAWS - 1)
        noise, sd = jax.tree.map(lambda a: a[drawn], (self.noises.noise, self.noises.sd))
        whitening = noise.whitening(lags_of(self.record.time, self.noises.step))
        return sd * whitening.colour(shocks[:, None])[:, 0]

    def series(self, shocks: Array, setting: draws.Setting) -> Array:
        return self.record.about_curve(shocks, setting)
