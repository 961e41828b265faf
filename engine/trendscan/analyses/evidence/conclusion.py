"""Evidence as one number for each prior, and a `Box` prior's conflict with the data."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.box import box_evidence, completed, sample_of
from trendscan.marginal.conjugate import conjugate_evidence
from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Record
from trendscan.marginal.trend import TrendModel
from trendscan.models.trends import MODELS
from trendscan.runtime.job import Arrays, Cut
from trendscan.spec import Numbers
from trendscan.special import stored
from trendscan.study.analysis import Conclusion, Data, two_sided


class EvidenceRatio(Conclusion):
    """ln Z less the constant model's; or, for that model, less `best`.

    Attributes:
        prior: The arguments of a `Conjugate`, or without a `noise`, of a `Box`.
        scale: What takes the values into the prior's units.
    """

    model: TrendModel
    prior: Cut[dict[str, Array]]
    noise: Cut[Noise | None]
    powers: Numbers
    scale: float
    best: Cut[Array]

    def __call__(self, record: Record) -> Array:
        record = record._replace(level=record.level * self.scale, unit=record.unit * self.scale)
        count, powers = jnp.asarray(record.count[0] * 1.0), jnp.asarray(self.powers)

        def under(model: TrendModel) -> dict[str, Array]:
            if self.noise is not None:
                return conjugate_evidence(record, self.prior, self.noise, powers, model, False)
            real = jnp.arange(record.values.shape[1]) < count
            values = record.level[:, None] + record.unit[:, None] * record.values
            sample = sample_of(jnp.where(real, values, jnp.nan))
            return box_evidence(sample, self.prior, count, powers, False)

        found = under(self.model)["log_evidence"]
        if self.model.name == "constant":
            return found + powers[1] * count * jnp.log(self.scale) - self.best[:, None]
        return found - under(MODELS["constant"])["log_evidence"]


def greatest(conclusion: Conclusion, data: Data) -> dict[str, Array]:
    """Kernel: each row's `greatest` conclusion over the priors."""
    return {"greatest": jnp.nanmax(stored(conclusion(data()[0])), 1)}


def box_conflict(values: np.ndarray, given: Arrays) -> np.ndarray:
    """Twice the smaller tail probability: of the variance, or of the mean given the variance."""
    from scipy import stats

    sample = sample_of(values[None])
    prior, n = completed(given, sample), sample.count
    variance_ratio = sample.rss / (n - 1) * prior["alpha"] / prior["lam"]
    scatter = stats.f.cdf(variance_ratio, n - 1, 2 * prior["alpha"])
    dof = 2 * prior["alpha"] + n - 1
    width = np.sqrt((sample.rss + 2 * prior["lam"]) / (dof * n))

    def integrated_cdf(z: np.ndarray) -> np.ndarray:
        return z * stats.t.cdf(z, dof) + (dof + z**2) / (dof - 1) * stats.t.pdf(z, dof)

    offset, half = -np.abs(sample.mean - prior["centre"]) / width, prior["gamma"] / width
    place = (integrated_cdf(offset + half) - integrated_cdf(offset - half)) / (2 * half)
    return np.minimum(2 * np.minimum(two_sided(scatter), two_sided(place)), 1)
