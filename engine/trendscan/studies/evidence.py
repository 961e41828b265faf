"""The evidence for one model under proper priors, over whole grids of hyperparameters."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal.box import Box, Sample, box_evidence, sample_of
from trendscan.marginal.conjugate import Conjugate, coefficients_of, conjugate_evidence
from trendscan.marginal.noise import decay_of
from trendscan.marginal.regression import MODELS, shortest_for
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.spec import (
    NON_NEGATIVE,
    PERSISTENCE,
    POSITIVE,
    Spec,
    choice,
    choices,
    number,
    sweepable,
    whole,
)
from trendscan.studies.compare import DEFAULT_MODELS
from trendscan.studies.masses import require_proper
from trendscan.studies.records import Group, over_groups
from trendscan.studies.series import Batch
from trendscan.studies.study import Plan, Study
from trendscan.studies.sweeps import Axis, Family, Sweep, cross, spread
from trendscan.studies.zipped import run_in_parts

# The power of y's unit that each argument of a prior, or parameter, carries; 0 if absent.
UNIT_POWERS = dict.fromkeys(("centre", "gamma", "level", "slope", "change"), 1)
UNIT_POWERS |= {"lam": 2, "variance": 2}


def evidence(
    y: Any,
    model: str = "constant",
    prior: Any = None,
    rho: Any = 0.0,
    extras: str | Sequence[str] = (),
    *,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """ln Z, the log probability density of the data under one model and each prior.

    Args:
        y: One series or a batch.
        model: "constant", "linear", "hinge" or "step". Change points are equally likely.
        prior: A `Box` (constant model in white noise only) or a `Conjugate`, whose arguments may
            be lists; or a dict of them. By default `Box()` where it applies, else `Conjugate()`.
        rho: The noise's known correlation across the median gap. A list is a sweep.
        extras: "moments" adds each parameter's posterior `<name>_mean` and `<name>_variance`.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        `log_evidence` and `status`.

    Example:
        >>> result = evidence([25.1, 25.9, 24.8, 25.6], prior=Box(25, [1, 3], 2, 1))
        >>> result.log_evidence.values.round(2)
        array([-4.07, -5.13])
    """
    settings = {"model": model, "prior": prior, "rho": rho, "extras": extras}
    batch = Batch(y, frequency)
    study = Study("evidence", {**settings, "frequency": frequency}, options, batch)
    return run_in_parts(study, partial(Evidence, batch.time, study.runtime), settings)


def in_units(given: Arrays, shift: int) -> Arrays:
    """A prior's arguments for values in units of 2**shift."""
    return {name: np.ldexp(a, -shift * UNIT_POWERS.get(name, 0)) for name, a in given.items()}


def _least_power(prior: Box | Conjugate, model: str, alpha: np.ndarray) -> np.ndarray:
    """The power at and below which a tempered prior has an inverse-gamma shape of 0 or less."""
    normals = len(coefficients_of(model)) / 2 if isinstance(prior, Conjugate) else 0
    return (1 + normals) / (1 + normals + alpha)


class Evidence:
    """`evidence` on one time axis. A prior that `powers` make improper gets NaN, unless all do."""

    def __init__(
        self,
        time: np.ndarray,
        runtime: Runtime,
        model: str = "constant",
        prior: Any = None,
        rho: Any = 0.0,
        extras: Any = (),
        powers: tuple[float, float] = (1.0, 1.0),
    ) -> None:
        self.time, self.runtime, self.powers = time, runtime, np.array(powers, float)
        self.model = choice("model", model, DEFAULT_MODELS)
        self.moments = bool(choices("extras", extras, ["moments"]))
        self.rho = sweepable("rho", rho, PERSISTENCE)
        self.rhos = Axis.of("rho", self.rho)
        boxed = model == "constant" and not np.any(self.rho)
        default = Box() if boxed else Conjugate()
        self.priors = Family.of("prior", default if prior is None else prior, Spec)
        for member, _ in self.priors.members:
            if not isinstance(member, Conjugate | Box):
                raise InputError(f"prior is a {type(member).__name__}; give a Conjugate or a Box.")
            if isinstance(member, Box) and not boxed:
                raise InputError(
                    "prior is a Box, which needs the constant model and rho = 0; give a Conjugate."
                )
        self.axis = cross(self.priors.axis, self.rhos)
        if len(self.priors.members) > 1 and "prior" in self.rhos.dims:
            raise InputError("rho has the dimension 'prior' of the dict of priors; rename it.")
        self.names = ["log_evidence"]
        if self.moments:
            changes = ["change_point"] if MODELS[model].changes else []
            for name in (*coefficients_of(model), *changes, "variance"):
                self.names += [f"{name}_mean", f"{name}_variance"]
        self.improper = np.zeros(0, np.intp)  # positions along the axis
        if powers[0] < 1:
            least = np.concatenate(
                [_least_power(one, model, given["alpha"]) for one, given, _ in self.members()]
            )
            require_proper(powers[0], least.min())
            self.improper = np.flatnonzero(powers[0] <= least)

    def plan(self) -> Plan:
        priors = [member for member, _ in self.priors.members]
        from_data = any(p.lam is None or getattr(p, "gamma", 1) is None for p in priors)
        shortest = {"constant": 2, "linear": 3}.get(self.model, shortest_for(self.model))
        return Plan(dict.fromkeys(self.names, (self.axis,)), self.compute, shortest, from_data)

    def members(self) -> list[tuple[Any, dict[str, np.ndarray], np.ndarray]]:
        """Each prior with its arguments and rho, which end to end fill the flattened axis."""
        listed = []
        for prior, sweep in self.priors.members:
            axis = cross(sweep.axis, self.rhos)
            listed.append((prior, sweep.along(axis), spread(self.rho, self.rhos, axis)))
        return listed

    def compute(self, values: np.ndarray) -> Arrays:
        parts = [self.under(values, *member) for member in self.members()]
        found = parts[0]
        if len(parts) > 1:
            found = {name: np.concatenate([part[name] for part in parts], 1) for name in self.names}
        for name in self.names:
            found[name][:, self.improper] = np.nan
        return found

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
            return over_groups(self.time, values, lambda group: self._conjugate(group, given, rho))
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
        return run(job, self.runtime) | {"reach": sample.high / 2 - sample.low / 2}

    def tiling(self, group: Group, settings: int) -> tuple[float, int]:
        """A `Conjugate` job's footprint, and the most settings that a tile should take."""
        # With one shared design and no change point, there is no work per value and setting.
        idle = not MODELS[self.model].changes and len(group.counts) == 1
        footprint = 16 + group.length / settings if idle else 4 * group.length
        return footprint, max(1, min(256, 2**20 // group.length))

    def _conjugate(self, group: Group, given: Arrays, rho: np.ndarray) -> Arrays:
        record = group.record._replace(values=group.record.values * group.unit[:, None])
        inputs = {
            "record": group._replace(record=record).record_input(),
            "origin": Along("series", group.level),
            "prior": Along("setting", given),
            "decay": Along("setting", decay_of(rho)),
            "powers": self.powers,
        }
        axes = {"series": group.size, "setting": len(rho)}
        static = {"model": self.model, "moments": self.moments}
        footprint, widest = self.tiling(group, len(rho))
        job = Job(conjugate_evidence, axes, inputs, static, footprint, {"setting": widest})
        found = run(job, self.runtime)
        if "change_point_mean" in found:
            found["change_point_mean"] += group.origin[:, None]
        return found | {"reach": group.unit}


def pandey_published_log_evidence(
    y: Any = None, *, gamma: Any, alpha: Any, lam: Any, n: Any = None, rss: Any = None
) -> xr.DataArray:
    """Equations 15 to 18 of Pandey (2013), as published, for checking the paper's numbers.

        Z = (2 pi)**(-(n - 1) / 2) / (4 gamma sqrt(n)) * Gamma(s) / (rss / 2 + lam)**s

    with s = alpha + n / 2. Its prior is not normalised and its level is not held inside the box,
    so its values cannot be compared across alpha, lam or gamma: sweep `evidence` with a `Box`.

    Args:
        y: One series or a batch; or give its length `n` and residual sum of squares `rss`.
        gamma: Half the level's range.
        alpha: The variance prior's shape.
        lam: The variance prior's scale.

    Example:
        >>> z = pandey_published_log_evidence(n=10, rss=5.38975, gamma=3, alpha=1, lam=0.1)
        >>> round(float(z), 1)
        -13.3
    """
    from scipy.special import gammaln

    given = {"gamma": gamma, "alpha": alpha, "lam": lam}
    sweep = Sweep.of({k: sweepable(k, v, POSITIVE) for k, v in given.items()}, "prior_")
    gamma, alpha, lam = sweep.values.values()

    def published(n: Any, rss: Any) -> Arrays:
        shape = alpha + n / 2
        scale = (n - 1) / 2 * np.log(2 * np.pi) + np.log(4 * gamma * np.sqrt(n))
        return {"log_evidence": gammaln(shape) - shape * np.log(rss / 2 + lam) - scale}

    def from_rows(values: np.ndarray) -> Arrays:
        sample = sample_of(values)
        return published(sample.count[:, None], sample.rss[:, None])

    outputs: dict[str, tuple[Axis, ...]] = {"log_evidence": (sweep.axis,)}
    if (y is None) == (n is None and rss is None) or (n is None) != (rss is None):
        raise InputError("give either y, or both n and rss.")
    study = Study("pandey_published", given, {}, None if y is None else Batch(y))
    if y is not None:
        return study.run(Plan(outputs, from_rows, 2, must_vary=False)).log_evidence
    found = published(whole("n", n, 1, 2**53), number("rss", rss, NON_NEGATIVE))
    return study.label(outputs, found).log_evidence
