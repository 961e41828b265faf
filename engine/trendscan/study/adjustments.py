"""The arguments `covariates`, `lag` and `errors`, and the plans that take them in."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trendscan.errors import InputError
from trendscan.runtime.checkpoint import fingerprint
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import Runtime
from trendscan.runtime.threads import concurrently
from trendscan.series.batch import Batch
from trendscan.series.calendar import patterns
from trendscan.series.covariates import Covariates
from trendscan.series.stated_errors import stated_errors
from trendscan.series.status import Status
from trendscan.series.time_axis import TimeAxis
from trendscan.study.coefficients import fitted_coefficients
from trendscan.study.parts import NoiseSweep
from trendscan.study.plan import ENDS, Plan
from trendscan.sweeps import Axis

ADJUSTMENTS = ("covariates", "lag", "errors")
MOST_TREND = 0.25  # of a covariate's variance, for a forecast to hold it at its mean
Planner = Callable[[TimeAxis], Plan]


class Adjustments:
    """A batch, less any times at which a covariate has no value at some lag.

    Attributes:
        tables: The covariates [lag, time, covariate], in multiples of `scales` about `centres`.
        settings: As a result records them.
    """

    def __init__(
        self, batch: Batch, covariates: Any = None, lag: Any = 0, errors: Any = None
    ) -> None:
        self.batch, self.covariates = batch, None
        self.settings: dict[str, Any] = {"covariates": None, "lag": lag, "errors": None}
        if covariates is not None:
            self.settings["covariates"] = self.covariates = Covariates(covariates, lag, batch)
            self._align(self.covariates)
        elif isinstance(lag, dict) or np.ndim(lag) or lag != 0:
            raise InputError("lag is given without covariates; give covariates, or leave lag out.")
        if errors is not None:
            self.batch.errors = stated_errors(errors, self.batch)
            self.settings["errors"] = {"digest": fingerprint(self.batch.errors)}

    def _align(self, covariates: Covariates) -> None:
        batch, tables = self.batch, covariates.at(self.batch.time)
        known = ~np.isnan(tables).any(0)
        for name, column in zip(covariates.names, known.T, strict=True):
            if not column.any():
                own = covariates.series[name].time
                raise InputError(
                    f"the covariate {name!r} ({own[0]:g} to {own[-1]:g}) has no value at y's times "
                    f"({batch.time[0]:g} to {batch.time[-1]:g}); give one that covers them."
                )
        if not (kept := known.all(1)).any():
            raise InputError("the covariates have no time in common; leave some out.")
        self.batch, tables = batch.at_times(kept), tables[:, kept]
        self.centres, spreads = tables.mean((0, 1)), tables.std((0, 1))
        self.scales = np.where(spreads > 0, spreads, 1)
        self.tables = (tables - self.centres) / self.scales
        if not kept.all():
            self.batch.attrs["coverage"] = (
                f"the covariates cover {kept.sum():,} of the {len(kept):,} times, from "
                f"{self.batch.time[0]:.6g} to {self.batch.time[-1]:.6g}, and the rest were left out"
            )

    @property
    def lags(self) -> Axis:
        return self.covariates.axis if self.covariates else Axis()

    def later(self, times: TimeAxis, at: np.ndarray) -> np.ndarray | None:
        """The covariates at later times, and at the lag of these `times`."""
        if self.covariates is None:
            return None
        lag = next(k for k, one in enumerate(self.tables) if (one == times.covariates).all())
        later, time = self.covariates.at(at)[lag], times.values - times.values.mean()
        explained = (time @ self.tables[lag]) ** 2 / (time @ time * len(time))
        for name, column, share in zip(self.covariates.names, later.T, explained, strict=True):
            if np.isnan(column).any() and share > MOST_TREND + 4 / len(time):
                raise InputError(
                    f"the covariate {name!r} has a trend and no value at "
                    f"{at[np.isnan(column)][0]:g}, so holding it at its mean would undo that "
                    f"trend; give its values up to {at[-1]:g}, such as a scenario's."
                )
        return (later - self.centres) / self.scales

    def axes(self, batch: Batch, row: int = 0) -> list[TimeAxis]:
        """For each lag, the time axis of one of the batch's series."""
        errors = None
        if batch.errors.size:
            errors = batch.errors.reshape(-1, len(batch.time))[row if batch.errors.ndim > 1 else 0]
        tables: Any = self.tables if self.covariates else [None]
        return [replace(batch.times, covariates=table, errors=errors) for table in tables]

    def plan(self, planner: Planner, batch: Batch, runtime: Runtime, settings: dict) -> Plan:
        """`planner`'s outputs at each lag, with the coefficients under `settings`' noise."""
        plans = [planner(times) for times in self.axes(batch)]
        if not (self.covariates or batch.errors.size):
            return plans[0]
        noises = NoiseSweep(settings["noise"], settings.get("rho"))
        fit = partial(fitted_coefficients, noises=noises, level=settings["level"], runtime=runtime)
        outputs = plans[0].outputs | self._outputs(plans[0], batch, noises.axis)
        outputs = {name: (self.lags, *axes) for name, axes in outputs.items()}

        def of_rows(values: np.ndarray, rows: np.ndarray) -> Arrays:
            axes = self.axes(batch, rows[0])
            own = map(planner, axes) if batch.errors.ndim > 1 else plans
            each = [one.computed(values, rows) for one in own]
            if self.covariates:
                screened = _without_outliers(batch.time, values, each)
                for found, times in zip(each, axes, strict=True):
                    found |= self._in_own_units(fit(times, screened), values, times)
                evidence = np.stack([found["log_evidence"] for found in each])
                for found, share in zip(
                    each, evidence - np.logaddexp.reduce(evidence), strict=True
                ):
                    found["lag_probability"] = np.exp(share)
            joined = {
                name: np.stack([np.reshape(found[name], (len(rows), -1)) for found in each], 1)
                for name in outputs
            }
            return joined | {"status": np.max([found["status"] for found in each], 0)}

        def compute(values: np.ndarray, rows: np.ndarray) -> Arrays:
            if not batch.errors.size:
                return of_rows(values, rows)
            # Each series has nodes of its own, and enough of them to fill a core.
            alone = (partial(of_rows, values[[k]], rows[[k]]) for k in range(len(rows)))
            each = list(concurrently(alone))
            return {name: np.concatenate([one[name] for one in each]) for name in each[0]}

        check = self.collinear if self.covariates else None
        return replace(plans[0], outputs=outputs, compute=compute, with_rows=True, check=check)

    def _outputs(self, plan: Plan, batch: Batch, noises: Axis) -> dict[str, tuple[Axis, ...]]:
        if self.covariates is None:
            return {}
        named = Axis.over("covariate", self.covariates.names)
        outputs: dict[str, tuple[Axis, ...]] = {f"coefficient{e}": (noises, named) for e in ENDS}
        if batch.alone or "fit" in plan.outputs:
            dim = "record_time" if "forecast" in plan.outputs else "time"
            outputs["adjusted"] = (noises, Axis.over(dim, batch.time))
        return outputs | ({"lag_probability": (noises,)} if self.lags.dims else {})

    def _in_own_units(self, fit: Arrays, values: np.ndarray, times: TimeAxis) -> Arrays:
        found = {f"coefficient{end}": fit[f"coefficient{end}"] / self.scales for end in ENDS}
        adjusted = adjusted_values(times, values, fit["coefficient"])
        return found | {"adjusted": adjusted, "log_evidence": fit["log_evidence"]}

    def collinear(self, values: np.ndarray) -> np.ndarray:
        """The status of each row, by whether its own times tell the covariates apart."""
        status, time = np.zeros(len(values), np.int8), self.batch.time
        for rows, seen in patterns(values):
            line = np.c_[np.ones(seen.sum()), (time[seen] - time[seen].mean()) / time.std()]
            for table in self.tables:
                if np.linalg.svd(np.c_[line, table[seen]], compute_uv=False)[-1] < 1e-5:
                    status[rows] = Status.COLLINEAR
        return status


def adjusted_values(times: TimeAxis, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """[series, noise, time], with the covariates at their mean over each series' own times."""
    effects = coefficients @ np.transpose(np.asarray(times.covariates))
    seen = ~np.isnan(values)[:, None]
    return values[:, None] - effects + effects.mean(2, where=seen, keepdims=True)


def _without_outliers(time: np.ndarray, values: np.ndarray, each: list[Arrays]) -> np.ndarray:
    """Less what was set aside at any lag, so that the lags are compared on the same values."""
    for found in each:
        if "set_aside_time" in found:
            aside = (found["set_aside_time"][..., None] == time).any(1)
            values = np.where(aside, np.nan, values)
    return values
