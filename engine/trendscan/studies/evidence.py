"""The evidence for one model under proper priors, over whole grids of hyperparameters."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal.box import Box, Sample, box_evidence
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
    return study.run(Evidence(batch.time, study.runtime, **settings).plan())


def sample_of(values: np.ndarray) -> Sample:
    mean = np.nanmean(values, 1)
    count, rss = np.count_nonzero(~np.isnan(values), 1), np.nansum((values - mean[:, None]) ** 2, 1)
    return Sample(count * 1.0, mean, rss, np.nanmin(values, 1), np.nanmax(values, 1))


class Evidence:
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
        self.rhos, boxed = Axis.of("rho", self.rho), model == "constant" and not np.any(self.rho)
        default = Box() if boxed else Conjugate()
        self.priors = Family.of("prior", default if prior is None else prior, Spec)
        for member, _ in self.priors.members:
            if not (isinstance(member, Conjugate) or (boxed and isinstance(member, Box))):
                raise InputError(
                    f"prior is a {type(member).__name__}; give a Conjugate, or for the constant "
                    "model with rho = 0, a Box."
                )
            normals = len(coefficients_of(model)) / 2 * isinstance(member, Conjugate)
            require_proper(powers[0], (1 + normals) / (1 + normals + float(np.min(member.alpha))))
        self.axis = cross(self.priors.axis, self.rhos)
        if len(self.priors.members) > 1 and "prior" in self.rhos.dims:
            raise InputError("rho has the dimension 'prior' of the dict of priors; rename it.")
        changes = ["change_point"] * MODELS[model][2]
        parameters = [*coefficients_of(model), *changes, "variance"] * self.moments
        self.names = ["log_evidence"] + [
            f"{p}_{m}" for p in parameters for m in ("mean", "variance")
        ]

    def plan(self) -> Plan:
        priors = [member for member, _ in self.priors.members]
        from_data = any(p.lam is None or getattr(p, "gamma", 1) is None for p in priors)
        shortest = {"constant": 2, "linear": 3}.get(self.model, shortest_for(self.model))
        return Plan(dict.fromkeys(self.names, (self.axis,)), self.compute, shortest, from_data)

    def members(self) -> list[tuple[Spec, dict[str, np.ndarray], np.ndarray]]:
        """Each prior with its arguments and rho, which end to end fill the flattened axis."""
        listed = []
        for prior, sweep in self.priors.members:
            axis = cross(sweep.axis, self.rhos)
            listed.append((prior, sweep.along(axis), spread(self.rho, self.rhos, axis)))
        return listed

    def compute(self, values: np.ndarray) -> Arrays:
        parts = [self.under(values, *member) for member in self.members()]
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts], 1) for name in self.names}

    def under(self, values: np.ndarray, prior: Spec, given: Arrays, rho: np.ndarray) -> Arrays:
        if isinstance(prior, Conjugate):
            return over_groups(self.time, values, lambda group: self._conjugate(group, given, rho))
        sample = sample_of(values)
        inputs = {
            "sample": Along("series", sample),
            "prior": Along("setting", given),
            "count": sample.count[0] if np.ptp(sample.count) == 0 else None,
            "powers": self.powers,
        }
        axes, static = {"series": len(values), "setting": len(rho)}, {"moments": self.moments}
        job = Job(box_evidence, axes, inputs, static, 800 if self.moments else 16, {"setting": 512})
        return run(job, self.runtime)

    def _conjugate(self, group: Group, given: Arrays, rho: np.ndarray) -> Arrays:
        in_units = group.record._replace(values=group.record.values * group.unit[:, None])
        inputs = {
            "record": group._replace(record=in_units).record_input(),
            "origin": Along("series", group.level),
            "prior": Along("setting", given),
            "decay": Along("setting", decay_of(rho)),
            "powers": self.powers,
        }
        axes, static = (
            {"series": group.size, "setting": len(rho)},
            {"model": self.model, "moments": self.moments},
        )
        idle = not MODELS[self.model][2] and len(group.counts) == 1  # no work per value and setting
        footprint = 16 + group.length / len(rho) if idle else 4 * group.length
        widest = {"setting": max(1, min(256, 2**20 // group.length))}
        found = run(Job(conjugate_evidence, axes, inputs, static, footprint, widest), self.runtime)
        if "change_point_mean" in found:
            found["change_point_mean"] += group.origin[:, None]
        return found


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
