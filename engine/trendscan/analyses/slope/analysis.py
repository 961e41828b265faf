"""`slope` on one time axis."""

import copy
from collections.abc import Iterator
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.grid.bounds import CONTAMINATED, OF_ALL, robust_bounds
from trendscan.grid.cells import Cells, cells_around
from trendscan.grid.posterior import summarise_pairs, weigh_priors
from trendscan.grid.priors import Cauchy, Normal, Prior
from trendscan.marginal.noise import Nodes, Noise
from trendscan.marginal.slope import slope_curves, slope_likelihoods
from trendscan.marginal.stated_errors import with_errors
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.models.trends import MODELS
from trendscan.runtime import tuning
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Cut, Job, assembled
from trendscan.runtime.options import Runtime
from trendscan.series.records import Records, records_of
from trendscan.series.status import fit_status
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import (
    FRACTION,
    REAL,
    Numbers,
    choices,
    increasing,
    interval_ends,
    number,
    static,
)
from trendscan.study.analysis import (
    DECADES,
    PLAIN,
    Analysis,
    Case,
    Conclusion,
    Data,
    Held,
    Powers,
    Rows,
    Standing,
    two_figures,
    two_sided,
)
from trendscan.study.masses import log_mass_within, log_masses, tempered
from trendscan.study.outliers import with_screening
from trendscan.study.parts import (
    Noises,
    NoiseSweep,
    over_suited_records,
    suited,
    with_stated_defaults,
)
from trendscan.study.plan import Plan
from trendscan.study.rate_curves import rate_curves, rate_nodes
from trendscan.sweeps import Axis, Family, cross, positions

SUMMARIES = ("log_bayes_factor", "prob_above", "prob_below", "posterior_mean", "posterior_sd")
INTERVAL = ("interval_lower", "interval_upper")
RATES: tuple[str, ...] = (
    "posterior_mean",
    "posterior_sd",
    *INTERVAL,
)  # the outputs in y's units per year
RATES += CONTAMINATED[-2:]
EXTRAS = ("posterior", "interval", "bounds")
MAX_GRID = 100_001
LIKELIHOOD_EDGES, PRIOR_EDGES = 1536, 1024  # twice the first, the second and 0 make 4,096 cells


def curves_of(data: Data, nodes: Nodes, power: Array) -> dict[str, Array]:
    """Kernel: each record's `slope_curves` in its own units, and whether it is `usable`."""
    record, usable = data()
    curves = {name: a[:, 0] for name, a in slope_curves(record, nodes, power).items()}
    rates = {name: curves[name] * record.unit[:, None] for name in ("estimate", "width")}
    return rates | {"log_height": curves["log_height"], "usable": usable * (record.unit > 0)}


class RateFactor(Conclusion):
    log_prior: Cut[Array]
    points: Numbers
    most_halves: int = static()

    def __call__(self, data: dict[str, Any]) -> Array:
        ratios = slope_likelihoods(
            data["curves"], data["exponent"], jnp.asarray(self.points), self.most_halves
        )
        return summarise_pairs(ratios["log_likelihood"], self.log_prior, {})["log_evidence"]


class Slope(Analysis):
    """`display` gives the posterior's cells where `grid` does not."""

    SETTINGS: ClassVar = ("prior", "grid", "noise", "rho", "outliers", "epsilon")

    def __init__(
        self,
        times: TimeAxis,
        runtime: Runtime,
        prior: Any = None,
        grid: Any = None,
        rho: Any = None,
        extras: Any = (),
        level: float = 0.95,
        noise: Noises = None,
        outliers: str = "aside",
        epsilon: float = 0.1,
        powers: Powers = PLAIN,
        display: Cells | None = None,
    ) -> None:
        self.times, self.time, self.runtime, self.powers = times, times.values, runtime, powers
        if prior is None and grid is not None:
            raise InputError("grid is given without a prior; give a prior too, such as Uniform().")
        self.standardised = prior is None
        prior = Cauchy(0, DEFAULT_SCALE) if self.standardised else prior
        self.priors = Family.of("prior", prior, Prior)
        self.noises, self.outliers = NoiseSweep(noise, rho), outliers
        self.axis = cross(self.priors.axis, self.noises.axis)
        self.pairs = positions(self.noises.axis, self.axis), positions(self.priors.axis, self.axis)
        self.extras = choices("extras", extras, EXTRAS)
        self.levels, self.epsilon = interval_ends(level), number("epsilon", epsilon, FRACTION)
        if "bounds" in self.extras and grid is not None:
            raise InputError("extras has 'bounds', which are over every rate; leave grid out.")
        self.fixed = (
            None if grid is None else cells_around(increasing("grid", grid, REAL, 2, MAX_GRID))
        )
        self.display = self.fixed or display
        self.prior_knots = None if self.fixed else _prior_knots(self.priors)
        self._masses: dict[bytes, np.ndarray] = {}

    def plan(self) -> Plan:
        names: tuple[str, ...] = SUMMARIES + INTERVAL if "interval" in self.extras else SUMMARIES
        names += OF_ALL + CONTAMINATED if "bounds" in self.extras else ()
        outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(names, (self.axis,))
        if "posterior" in self.extras and self.display:
            outputs["slope_posterior"] = (self.axis, Axis.over("slope_grid", self.display.points))
        plan = Plan(outputs, self.compute, MODELS["linear"].shortest() + self.times.covariate_count)
        return with_screening(plan, self.outliers, self.times, self.runtime)

    @classmethod
    def completed(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return with_stated_defaults(super().completed(settings))

    @staticmethod
    def default_sweep(times: TimeAxis, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        natural_rate = two_figures(np.nanstd(values) / times.values[~np.isnan(values)].std())
        return {"prior": Normal(0, natural_rate * DECADES)}

    def compute(self, values: np.ndarray) -> Arrays:
        each = [
            over_suited_records(self.times, values, noise, self._on_records)
            for noise in self.noises.each()
        ]
        if not self.noises.axis.dims:
            return each[0]
        joined = {"status": np.max([found.pop("status") for found in each], 0)}
        for name in each[0]:
            joined[name] = np.stack([found[name] for found in each], 1)[:, *self.pairs]
        return joined

    def _on_records(self, noise: Noise, records: Records) -> Arrays:
        weighed = [(rows, self._weigh(*parts)) for rows, *parts in self.likelihoods(noise, records)]
        return assembled(weighed, records.size)

    def likelihoods(self, noise: Noise, records: Records) -> Iterator[tuple]:
        """For each shared grid: (rows, cells, log-likelihood, rate per grid unit, status)."""
        record, layout = records.record, records.layout
        curves = rate_curves(noise, 1, records, self.runtime, self.powers[1])
        curves = {name: found[:, 0] for name, found in curves.items()}
        status = fit_status(curves.pop("exact")[:, None], curves["log_height"])
        counts, unit = np.broadcast_to(layout.counts, records.size), np.ones(records.size)
        if self.standardised:
            real = np.arange(layout.length) < counts[:, None]
            squares = [(real * np.square(a)).sum(1) for a in (record.values, record.time)]
            unit = record.unit * np.sqrt(squares[0] / squares[1])
        counts = counts + layout.extra_count
        for name in ("estimate", "width"):
            curves[name] = np.nan_to_num(curves[name] * (record.unit / unit)[:, None], nan=1)
        exponent = (self.powers[1] * counts - 1) / 2
        halves = {"most_halves": self._most_halves(counts)}
        for shared, cells in self.grids(curves, counts):
            for rows in np.array_split(shared, -(-len(shared) // tuning.SLOPE_ROWS)):
                inputs = {
                    "curves": Along("series", {name: a[rows] for name, a in curves.items()}),
                    "exponent": Along("series", exponent[rows]),
                    "points": cells.points,
                }
                footprint = len(cells.points) * curves["width"].shape[1] // 2
                job = Job(slope_likelihoods, {"series": len(rows)}, inputs, halves, footprint)
                yield (
                    rows,
                    cells,
                    run(job, self.runtime)["log_likelihood"],
                    unit[rows],
                    status[rows],
                )

    def _most_halves(self, counts: np.ndarray) -> int:
        return 2 ** max(int(counts.max()).bit_length(), 8) - 1 if self.powers[1] == 1 else 0

    def cases(self, rows: Rows) -> Iterator[Case]:
        """Each row picks its grid from its curves, so those come back to the host first."""
        layout, known = rows.records.layout, rows.known()
        for place, noise in enumerate(self.noises.each()):
            noise = suited(noise, self.times, known)
            nodes = (
                rate_nodes(noise, known, self.runtime, self.powers[1])
                if known
                else with_errors(layout.rule(noise), layout.log_ratios)
            )
            nodes = layout.in_turns(nodes, layout.length)
            settings = np.flatnonzero(self.pairs[0] == place)
            for numbers in rows.blocks(3 * nodes.log_weight.size, self.runtime):
                inputs = {"data": rows.data(numbers), "nodes": nodes, "power": self.powers[1]}
                job = Job(
                    curves_of,
                    {"series": len(numbers)},
                    inputs,
                    {},
                    layout.footprint(nodes, layout.length),
                )
                curves = run(job, self.runtime)
                usable = (curves.pop("usable") > 0) & ~np.isnan(curves["log_height"]).any(1)
                curves = {name: found[usable] for name, found in curves.items()}
                counts = layout.counts.repeat(usable.sum()) + layout.extra_count
                for some, cells in self.grids(curves, counts) if usable.any() else ():
                    data = {
                        "curves": {name: found[some] for name, found in curves.items()},
                        "exponent": (self.powers[1] * counts[some] - 1) / 2,
                    }
                    log_prior = Along("setting", self.log_prior(cells)[self.pairs[1][settings]])
                    floats = (
                        len(cells.points) * nodes.log_weight.size / (2 * min(len(settings), 1024))
                    )
                    conclusion, held = (
                        RateFactor(log_prior, cells.points, self._most_halves(counts)),
                        Held(Along("series", data), 1),
                    )
                    yield Case(conclusion, held, len(some), settings, 8 + floats, {"setting": 1024})

    def standing(self, values: np.ndarray) -> Standing:
        ((_, records),) = records_of(self.times, values[None])
        conflict, expectation = [], []
        for noise in self.noises.each():
            own = suited(noise, self.times, records)
            ((_, cells, log_likelihood, _, _),) = self.likelihoods(own, records)
            mass = np.exp(log_likelihood[0] - log_likelihood.max()) * np.diff(cells.edges)
            below = (mass.cumsum() - mass / 2) / mass.sum()
            log_prior, estimate = self.log_prior(cells), cells.points[log_likelihood.argmax()]
            beyond = np.sign(estimate) * (cells.points - estimate) >= 0
            conflict.append(two_sided(np.exp(log_prior) @ below))
            expectation.append(log_mass_within(log_prior, beyond))
        return Standing(np.array(conflict)[self.pairs], np.array(expectation)[self.pairs])

    def bounds(self, values: np.ndarray) -> Arrays:
        if self.fixed:
            return {}
        bounded = copy.copy(self)
        bounded.extras = ("bounds",)
        found = bounded.compute(values[None])
        return {name: found[name].ravel() for name in OF_ALL + CONTAMINATED}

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
        edges = cells.edges
        if (found := self._masses.get(edges.tobytes())) is None:
            if len(self._masses) * self.priors.axis.size * len(edges) > tuning.KEPT_MASSES:
                self._masses.clear()
            found = tempered(log_masses(self.priors, edges, self.runtime), edges, self.powers[0])
            self._masses[edges.tobytes()] = found
        return found

    def _weigh(
        self, cells: Cells, log_likelihood: np.ndarray, unit: np.ndarray, status: np.ndarray
    ) -> Arrays:
        points, size = cells.points, len(cells.points)
        rounding = 1e-9 * np.diff(cells.edges)
        inputs = {
            "log_likelihood": Along("series", log_likelihood),
            "log_prior": Along("prior", self.log_prior(cells)),
            "points": points,
            "regions": {"prob_above": points > rounding, "prob_below": points < -rounding},
            "levels": self.levels,
        }
        axes = {"series": len(unit), "prior": self.priors.axis.size}
        wanted = tuple(name for name in self.extras if name != "bounds")
        footprint = 3 * size if wanted else 16  # only those hold a posterior for each pair
        widest = {"series": 64, "prior": tuning.PRIORS_PER_TILE}
        job = Job(weigh_priors, axes, inputs, {"wanted": wanted}, footprint, widest)
        found = run(job, self.runtime)
        if "bounds" in self.extras:
            answers = {n: found[n] for n in ("log_evidence", "prob_above", "posterior_mean")}
            given: dict[str, Any] = {
                "log_ratio": inputs["log_likelihood"],
                "answers": Along("series prior", answers),
            }
            given |= {"edges": cells.edges, "epsilon": self.epsilon}
            found |= run(Job(robust_bounds, axes, given, {}, 2 * size), self.runtime)
        for name in found.keys() & RATES:
            found[name] = found[name] * unit[:, None]
        if "posterior" in found and self.display:
            mass = found.pop("posterior")
            found["slope_posterior"] = (
                mass if self.fixed else _rebinned(mass, cells, unit, self.display)
            )
        found["log_bayes_factor"] = found.pop("log_evidence")
        return found | {"status": status}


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
    edges = cells.edges
    wanted = display.edges / unit[:, None]
    place = np.interp(wanted, edges, np.arange(len(edges)))[:, None]
    cell = np.minimum(place.astype(int), len(edges) - 2)
    upto = np.take_along_axis(mass.cumsum(-1), cell, -1)
    binned = np.maximum(np.diff(upto - (cell + 1 - place) * np.take_along_axis(mass, cell, -1)), 0)
    return binned / binned.sum(-1, keepdims=True)
