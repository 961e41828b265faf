"""Each analysis as one conclusion per prior, with that prior's check against the data."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trendscan.errors import InputError
from trendscan.grid.priors import Normal
from trendscan.grid.rises import conviction
from trendscan.marginal.box import Box, completed, sample_of
from trendscan.marginal.conjugate import Conjugate
from trendscan.marginal.slope import slope_curves
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job
from trendscan.runtime.options import Runtime, require_memory
from trendscan.spec import FRACTION, POSITIVE, Domain
from trendscan.studies.compare import Comparison, log_trend_factor
from trendscan.studies.evidence import Evidence
from trendscan.studies.records import groups_of, per_case
from trendscan.studies.replicates import Resampled
from trendscan.studies.series import adjacent_steps
from trendscan.studies.slope import Slope
from trendscan.studies.sweeps import Axis, positions
from trendscan.studies.upticks import UpticksAnalysis

Powers = tuple[float, float]
PLAIN: Powers = (1.0, 1.0)
UPTICK_PRIORS = Normal(np.linspace(0.3, 0.61, 32).round(2), np.geomspace(0.01, 0.3, 32).round(5))
DECADES = np.geomspace(0.01, 10, 31)
G_QUANTILES = 200


class Standing(NamedTuple):
    """How each prior stands towards the data.

    Attributes:
        conflict: The prior predictive's probability of data as unusual as these.
        openness: Orders the priors by how readily they expect the conclusion.
    """

    conflict: np.ndarray
    openness: np.ndarray


class Question(ABC):
    """An analysis on one time axis, with its settings fixed and `powers` on prior and data."""

    SETTINGS: ClassVar[tuple[str, ...]]
    THRESHOLD: ClassVar[tuple[float, Domain]] = (3.0, POSITIVE)
    axis: Axis
    shortest: int
    meaning = "ln Bayes factor for a trend"

    @abstractmethod
    def __init__(
        self, time: np.ndarray, runtime: Runtime, powers: Powers, **settings: Any
    ) -> None: ...

    @staticmethod
    @abstractmethod
    def defaults(time: np.ndarray, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        """The sweep to run where none is given."""

    @abstractmethod
    def conclude(self, rows: np.ndarray) -> np.ndarray:
        """The conclusion [row, prior] for usable rows."""

    @abstractmethod
    def standing(self, values: np.ndarray) -> Standing:
        """How the priors stand towards one series."""

    @abstractmethod
    def tally(self, resampled: Resampled) -> Arrays:
        """The conclusion's tally over replicates on this time axis."""

    def bar(self, threshold: float) -> float:
        """What the conclusion must exceed."""
        return float(np.log(threshold))


def _two_sided(tail: np.ndarray) -> np.ndarray:
    return np.clip(2 * np.minimum(tail, 1 - tail), 0, 1)


def _log_mass_beyond(log_prior: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(log_prior[:, beyond], 1, initial=-np.inf)


class UpticksQuestion(Question):
    SETTINGS: ClassVar = ("prior", "grid", "ties", "direction")
    THRESHOLD: ClassVar = (0.95, FRACTION)
    shortest = 2

    def __init__(self, time: np.ndarray, runtime: Runtime, powers: Powers, **settings: Any) -> None:
        self.analysis, self.powers = UpticksAnalysis(time, runtime, **settings), powers
        self.axis = self.analysis.model.priors.axis
        sides = {
            "up": "P(p > 0.5)",
            "down": "P(p < 0.5)",
            "either": "the larger of P(p > 0.5) and P(p < 0.5)",
        }
        self.meaning = sides[self.analysis.direction]

    @staticmethod
    def defaults(time: np.ndarray, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        changes = np.diff(values)[adjacent_steps(time)]
        falls = changes <= 0 if given.get("ties") == "down" else changes < 0
        direction = given.get("direction", "down" if falls.sum() > (changes > 0).sum() else "up")
        mirrored = Normal((1 - UPTICK_PRIORS.mean[::-1]).round(2), UPTICK_PRIORS.sd)
        return {"prior": mirrored if direction == "down" else UPTICK_PRIORS, "direction": direction}

    def bar(self, threshold: float) -> float:
        return threshold

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([marks.sum(1) for marks in self.analysis.changes(rows)], 1)

    def conclude(self, rows: np.ndarray) -> np.ndarray:
        counts = self._counts(rows)
        if not counts.any():
            raise InputError("y is too short: it never has two values in a row that differ.")
        found = self.analysis.model.summaries_on_own_grids(counts, powers=self.powers)
        return conviction(found, self.analysis.direction)

    def tally(self, resampled: Resampled) -> Arrays:
        return resampled.upticks(self.analysis)

    def standing(self, values: np.ndarray) -> Standing:
        ups, downs = self._counts(values[None])[0]
        model, every = self.analysis.model, np.arange(ups + downs + 1)
        require_memory(
            64 * len(every) * self.axis.size, "the prior predictives", "sweep fewer priors."
        )
        log_binomials = np.cumsum(np.log(np.append(1, every[:0:-1] / every[1:])))
        log_evidence = model.summaries_on_own_grids(np.c_[every, every[::-1]])["log_evidence"]
        log_chance = log_evidence + log_binomials[:, None]
        as_unusual = log_chance <= log_chance[ups] + 1e-9  # rounding must not break ties
        conflict = np.minimum((np.exp(log_chance) * as_unusual).sum(0), 1)
        cells = int(model.cells(ups + downs))
        side = {"up": 1, "down": -1}.get(self.analysis.direction, 1 if ups >= downs else -1)
        beyond = side * (model.points(cells) - 0.5) > 1e-9
        return Standing(conflict, _log_mass_beyond(model.log_prior(cells), beyond))


def _two_figures(value: float) -> float:
    """Rounded, so that the labels of a default sweep are easy to read."""
    return float(f"{value:.2g}")


class SlopeQuestion(Question):
    SETTINGS: ClassVar = ("prior", "grid", "rho")

    def __init__(self, time: np.ndarray, runtime: Runtime, powers: Powers, **settings: Any) -> None:
        self.analysis = Slope(time, runtime, powers=powers, **settings)
        self.axis, self.shortest = self.analysis.axis, self.analysis.plan().shortest

    @staticmethod
    def defaults(time: np.ndarray, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        natural_rate = _two_figures(np.nanstd(values) / time[~np.isnan(values)].std())
        return {"prior": Normal(0, natural_rate * DECADES)}

    def conclude(self, rows: np.ndarray) -> np.ndarray:
        return self.analysis.compute(rows)["log_bayes_factor"]

    def tally(self, resampled: Resampled) -> Arrays:
        return resampled.slope(self.analysis)

    def standing(self, values: np.ndarray) -> Standing:
        analysis, conflict, openness = self.analysis, [], []
        ((_, group),) = groups_of(analysis.time, values[None])
        for rho in np.ravel(analysis.rho):
            ((_, cells, log_likelihood, _, _),) = analysis.likelihoods(group, rho)
            mass = np.exp(log_likelihood[0] - log_likelihood.max()) * np.diff(cells.edges)
            below = (mass.cumsum() - mass / 2) / mass.sum()
            log_prior, points = analysis.log_prior(cells), np.asarray(cells.points)
            estimate = points[log_likelihood.argmax()]
            beyond = np.sign(estimate) * (points - estimate) >= 0
            conflict.append(_two_sided(np.exp(log_prior) @ below))
            openness.append(_log_mass_beyond(log_prior, beyond))
        chosen = positions(analysis.rhos, self.axis), positions(analysis.priors.axis, self.axis)
        return Standing(np.array(conflict)[chosen], np.array(openness)[chosen])


class CompareQuestion(Question):
    SETTINGS: ClassVar = ("models", "rho", "scale")

    def __init__(self, time: np.ndarray, runtime: Runtime, powers: Powers, **settings: Any) -> None:
        self.analysis = Comparison(time, runtime, powers=powers, **settings)
        self.axis, self.shortest = self.analysis.sweep.axis, self.analysis.plan().shortest

    @staticmethod
    def defaults(time: np.ndarray, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        return {"scale": DECADES}

    def conclude(self, rows: np.ndarray) -> np.ndarray:
        log_factors = self.analysis.compute(rows)["log_bayes_factor"]
        return log_trend_factor(log_factors, self.analysis.models)

    def tally(self, resampled: Resampled) -> Arrays:
        return resampled.compare(self.analysis)

    def standing(self, values: np.ndarray) -> Standing:
        """Under the linear model, given rho and g, the slope's t is sqrt(1 + g) Student-t."""
        from scipy.special import ndtri, stdtr

        ((_, group),) = groups_of(self.analysis.time, values[None])
        given, count = self.analysis.sweep.values, group.counts[0]
        rhos, which = np.unique(given.get("rho", np.array([np.nan])), return_inverse=True)
        inputs = {
            "record": group.record_input(),
            "nodes": per_case(group.nodes(rhos, group.length)),
            "power": 1.0,
        }
        job = Job(slope_curves, {"series": 1, "setting": len(rhos)}, inputs, footprint=group.length)
        curves = {name: found[0] for name, found in run(job, self.analysis.runtime).items()}
        likeliest = (np.arange(len(rhos)), curves["log_height"].argmax(1))
        t = (np.abs(curves["estimate"] / curves["width"])[likeliest] * np.sqrt(count - 2))[which]
        # g is n scale**2 over a squared Normal; its quantiles crowd towards large g.
        share = (np.arange(G_QUANTILES) + 0.5) / G_QUANTILES
        g = count * given["scale"][:, None] ** 2 / ndtri(0.5 + share**2 / 2) ** 2
        tail = 2 * stdtr(count - 2, -t[:, None] / np.sqrt(1 + g)) @ (share / share.sum())
        return Standing(_two_sided(tail), tail)


class EvidenceQuestion(Question):
    SETTINGS: ClassVar = ("model", "prior", "rho")

    def __init__(self, time: np.ndarray, runtime: Runtime, powers: Powers, **settings: Any) -> None:
        self.analysis = Evidence(time, runtime, powers=powers, **settings)
        self.axis, self.shortest = self.analysis.axis, self.analysis.plan().shortest
        self.null = None
        if self.analysis.model == "constant":
            self.meaning = "ln Z less the best prior's"
        else:
            self.null = Evidence(time, runtime, powers=powers, **{**settings, "model": "constant"})

    @staticmethod
    def defaults(time: np.ndarray, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        model = given.get("model", "constant" if isinstance(given.get("prior"), Box) else "linear")
        if model == "constant":
            return {"model": model, "prior": Box(gamma=_two_figures(np.nanstd(values)) * DECADES)}
        spreads = DECADES / (1 if model == "step" else _two_figures(time.std()))
        prior = Conjugate(**{"slope_spread" if model == "linear" else "change_spread": spreads})
        return {"model": model, "prior": prior, "rho": [0, 0.3, 0.6, 0.9]}

    def bar(self, threshold: float) -> float:
        return super().bar(threshold) * (1 if self.null else -1)

    def conclude(self, rows: np.ndarray) -> np.ndarray:
        found = self.analysis.compute(rows)["log_evidence"]
        if self.null:
            return found - self.null.compute(rows)["log_evidence"]
        return found - np.fmax.reduce(found, 1, keepdims=True)

    def tally(self, resampled: Resampled) -> Arrays:
        return resampled.evidence(self.analysis)

    def standing(self, values: np.ndarray) -> Standing:
        from scipy.special import fdtr

        conflicts, sizes = [], []  # a size is the effect's expected square, roughly
        count = np.count_nonzero(~np.isnan(values))
        for prior, given, rho in self.analysis.members():
            if isinstance(prior, Box):
                conflicts.append(_box_conflict(values, given))
                continue
            discrepancy = self.analysis.under(values[None], prior, given, rho)["discrepancy"][0]
            conflicts.append(_two_sided(fdtr(count, 2 * given["alpha"], discrepancy)))
            effect = "slope" if self.analysis.model == "linear" else "change"
            noise = given.get("lam", np.nanvar(values)) / given["alpha"]
            default = 1 if self.analysis.model == "step" else 1 / self.analysis.time.std()
            sizes.append(given[effect] ** 2 + given.get(f"{effect}_spread", default) ** 2 * noise)
        conflict = np.concatenate(conflicts)
        return Standing(conflict, np.concatenate(sizes) if self.null else conflict)


def _box_conflict(values: np.ndarray, given: Arrays) -> np.ndarray:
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
    return np.minimum(2 * np.minimum(_two_sided(scatter), _two_sided(place)), 1)


QUESTIONS: dict[str, type[Question]] = {
    "upticks": UpticksQuestion,
    "slope": SlopeQuestion,
    "compare": CompareQuestion,
    "evidence": EvidenceQuestion,
}
