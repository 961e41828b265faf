"""How fast, under a prior in the data's own units?"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.grid.cells import Cells, cells_around
from trendscan.grid.posterior import weigh_priors
from trendscan.grid.priors import Cauchy, Prior
from trendscan.marginal.regression import shortest_for
from trendscan.marginal.slope import slope_curves, slope_likelihoods
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.spec import PERSISTENCE, REAL, choices, increasing, interval_ends, sweepable
from trendscan.studies.masses import log_masses, tempered
from trendscan.studies.records import Group, over_groups, per_case
from trendscan.studies.series import Batch
from trendscan.studies.status import Status
from trendscan.studies.study import Plan, Study, assembled
from trendscan.studies.sweeps import Axis, Family, cross, positions
from trendscan.studies.zipped import run_in_parts

SUMMARIES = ("log_bayes_factor", "prob_above", "prob_below", "posterior_mean", "posterior_sd")
INTERVAL = ("interval_lower", "interval_upper")
RATES = ("posterior_mean", "posterior_sd", *INTERVAL)  # the outputs in y's units per year
EXTRAS = ("posterior", "interval")
MAX_GRID = 100_001
DISPLAY_CELLS = 401
LIKELIHOOD_EDGES, PRIOR_EDGES = 1536, 1024  # twice the first, the second and 0 make 4,096 cells
KEPT_MASSES = 2**24
ROWS_AT_ONCE = 1024


def slope(
    y: Any,
    prior: Prior | dict[str, Prior] | None = None,
    grid: Any = None,
    rho: Any = None,
    extras: str | Sequence[str] = (),
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The posterior of the linear rate, and its Bayes factor against no trend.

    The likelihood of a rate b is the constant model's marginal likelihood of y - b t, with the
    level, variance and rho integrated out as in `compare`. All the priors share it.

    Args:
        y: One series or a batch.
        prior: A prior on the rate in y's units per year, whose arguments may be lists; or a dict
            of priors. By default, Cauchy(0, 0.35 sd(y) / sd(time)) for each series.
        grid: Increasing rates, to which the prior is then confined. By default each series has
            4,096 uneven cells that resolve both its likelihood and the priors.
        rho: As in `compare`.
        extras: "interval", and "posterior" (on `grid`, or on 401 even cells that cover it).
        level: The probability inside the interval.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        `log_bayes_factor`, `prob_above` and `prob_below` 0, `posterior_mean`, `posterior_sd`
        and `status`.

    Example:
        >>> import trendscan as ts
        >>> result = slope(ts.load("nile"), prior=ts.priors.Normal(0, [1, 5]))
        >>> result.posterior_mean.values.round(1)
        array([-1.6, -2.7])
    """
    settings = {"prior": prior, "grid": grid, "rho": rho, "extras": extras, "level": level}
    batch = Batch(y, frequency)
    study = Study("slope", {**settings, "frequency": frequency}, options, batch)
    analysis = partial(Slope, batch.time, study.runtime)
    if "posterior" in choices("extras", extras, EXTRAS) and grid is None:
        ends = run_in_parts(study, analysis, settings | {"extras": "interval", "level": 1 - 1e-4})
        low, high = float(ends.interval_lower.min()), float(ends.interval_upper.max())
        margin = 0.05 * max(high - low, 1e-6 * abs(high))
        low, high = (low - margin, high + margin) if margin > 0 else (-1, 1)
        analysis = partial(analysis, display=cells_around(np.linspace(low, high, DISPLAY_CELLS)))
    return run_in_parts(study, analysis, settings)


class Slope:
    """`slope` on one time axis. `display` gives the posterior's cells where `grid` does not."""

    def __init__(
        self,
        time: np.ndarray,
        runtime: Runtime,
        prior: Any = None,
        grid: Any = None,
        rho: Any = None,
        extras: Any = (),
        level: float = 0.95,
        powers: tuple[float, float] = (1.0, 1.0),
        display: Cells | None = None,
    ) -> None:
        self.time, self.runtime, self.powers = time, runtime, powers
        if prior is None and grid is not None:
            raise InputError("grid is given without a prior; give a prior too, such as Uniform().")
        self.standardised = prior is None
        prior = Cauchy(0, DEFAULT_SCALE) if self.standardised else prior
        self.priors = Family.of("prior", prior, Prior)
        self.rho = np.nan if rho is None else sweepable("rho", rho, PERSISTENCE)
        self.rhos = Axis.of("rho", self.rho)
        self.axis = cross(self.priors.axis, self.rhos)
        self.extras = choices("extras", extras, EXTRAS)
        self.levels = interval_ends(level)
        self.fixed = (
            None if grid is None else cells_around(increasing("grid", grid, REAL, 2, MAX_GRID))
        )
        self.display = self.fixed or display
        self.prior_knots = None if self.fixed else _prior_knots(self.priors)
        self._masses: dict[bytes, np.ndarray] = {}

    def plan(self) -> Plan:
        names = SUMMARIES + INTERVAL if "interval" in self.extras else SUMMARIES
        outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(names, (self.axis,))
        if "posterior" in self.extras and self.display:
            outputs["slope_posterior"] = (self.axis, Axis.over("slope_grid", self.display.points))
        return Plan(outputs, self.compute, shortest_for("linear"))

    def compute(self, values: np.ndarray) -> Arrays:
        return over_groups(self.time, values, self._on_group)

    def _at_rho(self, group: Group, rho: float) -> Arrays:
        weighed = [(rows, self._weigh(*parts)) for rows, *parts in self.likelihoods(group, rho)]
        return assembled(weighed, group.size)

    def _on_group(self, group: Group) -> Arrays:
        per_rho = [self._at_rho(group, rho) for rho in np.ravel(self.rho)]
        if not self.rhos.dims:
            return per_rho[0]
        status = np.max([found.pop("status") for found in per_rho], 0)
        rhos, priors = positions(self.rhos, self.axis), positions(self.priors.axis, self.axis)
        joined = {"status": status}
        for name in per_rho[0]:
            joined[name] = np.stack([found[name] for found in per_rho], 1)[:, rhos, priors]
        return joined

    def likelihoods(self, group: Group, rho: float) -> Iterator[tuple]:
        """For each shared grid: (rows, cells, log-likelihood, rate per grid unit, exact)."""
        nodes = group.nodes(np.array([rho]), group.length)
        inputs = {"record": group.record_input(), "nodes": per_case(nodes), "power": self.powers[1]}
        # Series with their own gaps each weigh their edges at every node.
        own_nodes = nodes.decay.shape[-1] if len(group.counts) > 1 else 0
        footprint = group.length * (4 + own_nodes)
        job = Job(slope_curves, {"series": group.size, "setting": 1}, inputs, footprint=footprint)
        curves = {name: found[:, 0] for name, found in run(job, self.runtime).items()}
        exact, counts = curves.pop("exact"), np.broadcast_to(group.counts, group.size)
        unit = np.ones(group.size)
        if self.standardised:
            real = np.arange(group.length) < counts[:, None]
            squares = [
                (real * np.square(a)).sum(1) for a in (group.record.values, group.record.time)
            ]
            unit = group.unit * np.sqrt(squares[0] / squares[1])
        for name in ("estimate", "width"):
            curves[name] = curves[name] * (group.unit / unit)[:, None]
        exponent = (self.powers[1] * counts - 1) / 2
        for shared, cells in self.grids(curves, counts):
            for rows in np.array_split(shared, -(-len(shared) // ROWS_AT_ONCE)):
                inputs = {
                    "curves": Along("series", {name: a[rows] for name, a in curves.items()}),
                    "exponent": Along("series", exponent[rows]),
                    "points": cells.points,
                }
                footprint = len(cells.points) * curves["width"].shape[1] // 2
                job = Job(slope_likelihoods, {"series": len(rows)}, inputs, footprint=footprint)
                yield rows, cells, run(job, self.runtime)["log_likelihood"], unit[rows], exact[rows]

    def grids(self, curves: Arrays, counts: np.ndarray) -> Iterator[tuple[np.ndarray, Cells]]:
        """A series' grid depends on its own rounded estimate and error, so that many share one."""
        if self.fixed:
            yield np.arange(len(counts)), self.fixed
            return
        best = (np.arange(len(counts)), curves["log_height"].argmax(1))
        errors = 2.0 ** np.round(np.log2(curves["width"][best] / np.sqrt(counts)))
        centres = np.round(curves["estimate"][best] / (4 * errors)) * 4 * errors
        keys, which = np.unique(np.c_[centres + 0.0, errors], axis=0, return_inverse=True)
        for key, (centre, error) in enumerate(keys):
            near = np.linspace(
                min(centre, 0) - 8 * error, max(centre, 0) + 8 * error, LIKELIHOOD_EDGES
            )
            far = centre + 4 * error * np.sinh(np.linspace(-10, 10, LIKELIHOOD_EDGES))
            edges = np.sort(np.concatenate([near, far, self.prior_knots, [0]]))
            yield np.flatnonzero(which == key), Cells((edges[1:] + edges[:-1]) / 2, edges)

    def log_prior(self, cells: Cells) -> np.ndarray:
        edges = np.asarray(cells.edges)
        if (found := self._masses.get(edges.tobytes())) is None:
            if len(self._masses) * self.priors.axis.size * len(edges) > KEPT_MASSES:
                self._masses.clear()
            found = tempered(log_masses(self.priors, edges, self.runtime), edges, self.powers[0])
            self._masses[edges.tobytes()] = found
        return found

    def _weigh(
        self, cells: Cells, log_likelihood: np.ndarray, unit: np.ndarray, exact: np.ndarray
    ) -> Arrays:
        points, size = np.asarray(cells.points), len(cells.points)
        rounding = 1e-9 * np.diff(cells.edges)
        inputs = {
            "log_likelihood": Along("series", log_likelihood),
            "log_prior": Along("prior", self.log_prior(cells)),
            "points": points,
            "regions": {"prob_above": points > rounding, "prob_below": points < -rounding},
            "levels": self.levels,
        }
        axes = {"series": len(unit), "prior": self.priors.axis.size}
        footprint = 3 * size if self.extras else 16  # only extras hold a posterior for each pair
        widest = {"series": 64, "prior": 256}
        job = Job(weigh_priors, axes, inputs, {"wanted": self.extras}, footprint, widest)
        found = run(job, self.runtime)
        for name in found.keys() & RATES:
            found[name] = found[name] * unit[:, None]
        if "posterior" in found and self.display:
            mass = found.pop("posterior")
            found["slope_posterior"] = (
                mass if self.fixed else _rebinned(mass, cells, unit, self.display)
            )
        found["log_bayes_factor"] = found.pop("log_evidence")
        return found | {"status": exact * np.int8(Status.EXACT_FIT)}


def _prior_knots(priors: Family) -> np.ndarray:
    """Edges spread over the places where the priors have structure."""
    extents = [
        np.stack(np.broadcast_arrays(*extent), -1).reshape(-1, 2)
        for prior, sweep in priors.members
        for extent in prior.replaced(**sweep.values).extents()
    ]
    centre, scale = np.unique(np.concatenate(extents), axis=0).T
    steps = np.linspace(-1, 1, max(33, PRIOR_EDGES // len(centre)))
    reach = np.sinh(3.5 * steps + 10.5 * steps**3)  # out to 600,000 scales, for a Cauchy's tails
    return np.quantile(centre[:, None] + scale[:, None] * reach, np.linspace(0, 1, PRIOR_EDGES))


def _rebinned(mass: np.ndarray, cells: Cells, unit: np.ndarray, display: Cells) -> np.ndarray:
    edges = np.asarray(cells.edges)
    wanted = np.asarray(display.edges) / unit[:, None]
    place = np.interp(wanted, edges, np.arange(len(edges)))[:, None]
    cell = np.minimum(place.astype(int), len(edges) - 2)
    upto = np.take_along_axis(mass.cumsum(-1), cell, -1)
    binned = np.maximum(np.diff(upto - (cell + 1 - place) * np.take_along_axis(mass, cell, -1)), 0)
    return binned / binned.sum(-1, keepdims=True)
