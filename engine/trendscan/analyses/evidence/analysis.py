"""`evidence` on one time axis."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from trendscan.analyses.evidence.conclusion import EvidenceRatio, box_conflict, greatest
from trendscan.errors import InputError
from trendscan.marginal.box import Box, Sample, box_evidence, sample_of
from trendscan.marginal.conjugate import Conjugate, conjugate_evidence
from trendscan.marginal.trend import TrendModel
from trendscan.models.noise.ar1 import AR1
from trendscan.models.trends import MODELS
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Reduction, side_by_side
from trendscan.runtime.options import Runtime
from trendscan.series.records import Layout, Records, over_records
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import PERSISTENCE, Spec, choice, choices, sweepable
from trendscan.study.analysis import (
    DECADES,
    PLAIN,
    Analysis,
    Case,
    Powers,
    Rows,
    Standing,
    two_figures,
    two_sided,
)
from trendscan.study.masses import require_proper
from trendscan.study.plan import Plan
from trendscan.sweeps import Axis, Family, cross, spread

CONJUGATE_MODELS = ("constant", "linear", "hinge", "step")
# The power of y's unit that each argument of a prior, or parameter, carries; 0 if absent.
UNIT_POWERS = dict.fromkeys(("centre", "gamma", "level", "slope", "change"), 1)
UNIT_POWERS |= {"lam": 2, "variance": 2}


def in_units(given: Arrays, shift: int) -> Arrays:
    """A prior's arguments for values in units of 2**shift."""
    return {name: np.ldexp(a, -shift * UNIT_POWERS.get(name, 0)) for name, a in given.items()}


def _least_power(prior: Box | Conjugate, model: TrendModel, alpha: np.ndarray) -> np.ndarray:
    """The power at and below which a tempered prior has an inverse-gamma shape of 0 or less."""
    normals = (1 + model.column_count()) / 2 if isinstance(prior, Conjugate) else 0
    return (1 + normals) / (1 + normals + alpha)


def _default_prior(model: str, rho: Any) -> Box | Conjugate:
    white = not np.any(sweepable("rho", rho, PERSISTENCE))
    return Box() if str(model) == "constant" and white else Conjugate()


class Evidence(Analysis):
    """A prior that `powers` make improper gets NaN, unless all do."""

    SETTINGS: ClassVar = ("model", "prior", "rho")

    def __init__(
        self,
        times: TimeAxis,
        runtime: Runtime,
        model: str = "constant",
        prior: Any = None,
        rho: Any = 0.0,
        extras: Any = (),
        powers: Powers = PLAIN,
    ) -> None:
        self.time, self.runtime, self.powers = times.values, runtime, np.array(powers, float)
        self.model = MODELS[choice("model", model, CONJUGATE_MODELS)]
        self.moments = bool(choices("extras", extras, ["moments"]))
        self.rho = sweepable("rho", rho, PERSISTENCE)
        self.rhos = Axis.of("rho", self.rho)
        default = _default_prior(model, rho)
        self.priors = Family.of("prior", default if prior is None else prior, Spec)
        for member, _ in self.priors.members:
            if not isinstance(member, Conjugate | Box):
                raise InputError(f"prior is a {type(member).__name__}; give a Conjugate or a Box.")
            if isinstance(member, Box) and not isinstance(default, Box):
                raise InputError(
                    "prior is a Box, which needs the constant model and rho = 0; give a Conjugate."
                )
        self.axis = cross(self.priors.axis, self.rhos)
        if len(self.priors.members) > 1 and "prior" in self.rhos.dims:
            raise InputError("rho has the dimension 'prior' of the dict of priors; rename it.")
        self.names = ["log_evidence"]
        if self.moments:
            changes = ["change_point"] if self.model.CHANGES else []
            for name in ("level", *self.model.COEFFICIENTS, *changes, "variance"):
                self.names += [f"{name}_mean", f"{name}_variance"]
        if powers[0] < 1:
            least = [
                _least_power(one, self.model, sweep.values["alpha"])
                for one, sweep in self.priors.members
            ]
            require_proper(powers[0], np.concatenate(least).min())
        self.has_trend = model != "constant"
        self.meaning = Analysis.meaning if self.has_trend else "ln Z less the best prior's"

    @classmethod
    def completed(cls, settings: dict[str, Any]) -> dict[str, Any]:
        settings = super().completed(settings)
        if settings["prior"] is not None:
            return settings
        return settings | {"prior": _default_prior(settings["model"], settings["rho"])}

    @staticmethod
    def default_sweep(times: TimeAxis, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        model = given.get("model", "constant" if isinstance(given.get("prior"), Box) else "linear")
        if model == "constant":
            return {"model": model, "prior": Box(gamma=two_figures(np.nanstd(values)) * DECADES)}
        spreads = DECADES / (1 if model == "step" else two_figures(times.values.std()))
        prior = Conjugate(**{"slope_spread" if model == "linear" else "change_spread": spreads})
        return {"model": model, "prior": prior, "rho": [0, 0.3, 0.6, 0.9]}

    def bar(self, threshold: float) -> float:
        return super().bar(threshold) * (1 if self.has_trend else -1)

    def plan(self) -> Plan:
        priors = [member for member, _ in self.priors.members]
        from_data = any(p.lam is None or getattr(p, "gamma", 1) is None for p in priors)
        shortest = self.model.shortest() if self.model.CHANGES else 2 + self.model.column_count()
        return Plan(dict.fromkeys(self.names, (self.axis,)), self.compute, shortest, from_data)

    def members(self) -> Iterator[tuple[Any, dict[str, np.ndarray], np.ndarray]]:
        """Each prior with its arguments and rho, which end to end fill the flattened axis."""
        for prior, sweep in self.priors.members:
            axis = cross(sweep.axis, self.rhos)
            given = sweep.along(axis)
            proper = self.powers[0] > _least_power(prior, self.model, given["alpha"])
            given["alpha"] = np.where(proper | (self.powers[0] == 1), given["alpha"], np.nan)
            yield prior, given, spread(self.rho, self.rhos, axis)

    def compute(self, values: np.ndarray) -> Arrays:
        each = (self.under(values, *member) for member in self.members())
        return reduce(side_by_side, ({name: one[name] for name in self.names} for one in each))

    def under(self, values: np.ndarray, prior: Spec, given: Arrays, rho: np.ndarray) -> Arrays:
        """The outputs under one member. Rows too wide or narrow to square are redone rescaled."""
        with np.errstate(over="ignore", invalid="ignore"):
            found = self._in_given_units(values, prior, given, rho)
        shifts = self.shifts(found.pop("reach"), given)
        for shift in np.unique(shifts[shifts != 0]):
            rows = shifts == shift
            for name, redone in self._rescaled(values[rows], prior, given, rho, shift).items():
                found[name][rows] = redone
        return found

    def shifts(self, reach: np.ndarray, given: Arrays) -> np.ndarray:
        """The powers of two in which values that reach so far from their middle can be squared."""
        octaves = np.finfo(self.runtime.dtype).maxexp // 4  # with room for sums
        shifts = np.trunc(np.frexp(reach)[1] / octaves).astype(int) * octaves
        # Squares that vanish beside a given `lam` do no harm.
        return np.maximum(shifts, 0) if "lam" in given else shifts

    def _rescaled(
        self, values: np.ndarray, prior: Spec, given: Arrays, rho: np.ndarray, shift: int
    ) -> Arrays:
        """The outputs in y's units, worked out in units of 2**shift."""
        found = self._in_given_units(np.ldexp(values, -shift), prior, in_units(given, shift), rho)
        del found["reach"]
        counts = np.count_nonzero(~np.isnan(values), 1, keepdims=True)
        found["log_evidence"] -= self.powers[1] * counts * shift * np.log(2)
        for name in self.names[1:]:
            parameter, _, moment = name.rpartition("_")
            power = UNIT_POWERS.get(parameter, 0) * (1 if moment == "mean" else 2)
            with np.errstate(over="ignore"):  # a moment beyond the floats is infinite
                found[name] = np.ldexp(found[name], shift * power)
        return found

    def _in_given_units(
        self, values: np.ndarray, prior: Spec, given: Arrays, rho: np.ndarray
    ) -> Arrays:
        """The outputs, and each row's `reach` from its middle."""
        if isinstance(prior, Conjugate):
            return over_records(TimeAxis(self.time), values, partial(self._conjugate, given, rho))
        return self._box(sample_of(values), given, len(rho))

    def _box(self, sample: Sample, given: Arrays, settings: int) -> Arrays:
        inputs = {
            "sample": Along("series", sample),
            "prior": Along("setting", given),
            "count": sample.count[0] if np.ptp(sample.count) == 0 else None,
            "powers": self.powers,
        }
        axes, static = {"series": len(sample.mean), "setting": settings}, {"moments": self.moments}
        footprint = 800 if self.moments else 16  # moments hold a few arrays over quadrature nodes
        job = Job(box_evidence, axes, inputs, static, footprint, {"setting": 512})
        return run(job, self.runtime) | {"reach": np.asarray(sample.high / 2 - sample.low / 2)}

    def _tiling(self, layout: Layout, settings: int) -> tuple[float, dict[str, int]]:
        """A `Conjugate` job's footprint, and the most settings that a tile should take."""
        footprint = (
            4 if self.model.CHANGES or len(layout.counts) > 1 else 1 / settings
        ) * layout.length
        return 16 + footprint, {"setting": max(1, min(256, 2**20 // layout.length))}

    def _conjugate(self, given: Arrays, rho: np.ndarray, records: Records) -> Arrays:
        inputs = {
            "record": records.input,
            "prior": Along("setting", given),
            "noise": Along("setting", AR1.at(rho)),
            "powers": self.powers,
            "model": self.model,
        }
        axes, static = {"series": records.size, "setting": len(rho)}, {"moments": self.moments}
        job = Job(conjugate_evidence, axes, inputs, static, *self._tiling(records.layout, len(rho)))
        found = run(job, self.runtime)
        if "change_point_mean" in found:
            found["change_point_mean"] += records.record.origin[:, None]
        return found | {"reach": np.asarray(records.record.unit)}

    def cases(self, rows: Rows) -> Iterator[Case]:
        """The constant model takes two passes: the first finds each row's best prior."""
        layout, reach = rows.records.layout, rows.reach()

        def each_prior(numbers: range, best: np.ndarray) -> Iterator[Case]:
            runs = self.priors.runs(self.rhos)
            for (prior, given, rho), settings in zip(self.members(), runs, strict=True):
                shift = self.shifts(reach, given)[0]
                conclusion = EvidenceRatio(
                    self.model,
                    Along("setting", in_units(given, shift)),
                    Along("setting", None if isinstance(prior, Box) else AR1.at(rho)),
                    self.powers,
                    2.0**-shift,
                    Along("series", best),
                )
                footprint, widest = self._tiling(layout, len(rho))
                footprint += 6 * layout.length / min(len(rho), widest["setting"])
                yield Case(
                    conclusion, rows.data(numbers), len(numbers), settings, footprint, widest
                )

        def greatest_of(case: Case) -> Arrays:
            axes = {"series": case.rows, "setting": len(case.settings)}
            inputs = {"conclusion": case.conclusion, "data": case.data}
            job = Job(
                greatest,
                axes,
                inputs,
                {},
                case.footprint,
                case.widest,
                Reduction("setting", _greater),
            )
            return run(job, self.runtime)

        for numbers in rows.blocks(8, self.runtime):
            best = np.zeros(len(numbers))
            if not self.has_trend:
                best = reduce(_greater, map(greatest_of, each_prior(numbers, best)))["greatest"]
            yield from each_prior(numbers, best)

    def standing(self, values: np.ndarray) -> Standing:
        from scipy.special import fdtr

        conflicts, sizes = [], []  # a size is the effect's expected square, roughly
        count = np.count_nonzero(~np.isnan(values))
        for prior, given, rho in self.members():
            if isinstance(prior, Box):
                conflicts.append(box_conflict(values, given))
                continue
            discrepancy = self.under(values[None], prior, given, rho)["discrepancy"][0]
            conflicts.append(two_sided(fdtr(count, 2 * given["alpha"], discrepancy)))
            effect = "slope" if self.model.name == "linear" else "change"
            noise = given.get("lam", np.nanvar(values)) / given["alpha"]
            default = 1 if self.model.name == "step" else 1 / self.time.std()
            sizes.append(given[effect] ** 2 + given.get(f"{effect}_spread", default) ** 2 * noise)
        conflict = np.concatenate(conflicts)
        return Standing(conflict, np.concatenate(sizes) if self.has_trend else conflict)


def _greater(first: Arrays, second: Arrays) -> Arrays:
    return {name: np.fmax(first[name], second[name]) for name in first}
