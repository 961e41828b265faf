"""Covariates on their own times, brought to those of a batch at each lag."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError, brief
from trendscan.runtime.checkpoint import fingerprint
from trendscan.series.batch import Batch
from trendscan.series.time_axis import ANNUAL_STEP, TimeAxis
from trendscan.spec import Domain, choice, sweepable
from trendscan.sweeps import Axis, Sweep

MAX_COVARIATES, MAX_LAGS = 12, 1000
LAG = Domain("a whole number of steps", lambda x: (np.abs(x) <= 1e5) & (x == x.round()))


class Covariates:
    """Named series, each of which acts `lag` of its own steps later.

    Attributes:
        lags: One for each covariate, along the axis of any sweep.
    """

    def __init__(self, given: Any, lag: Any, batch: Batch) -> None:
        self.batch = batch
        self.series = _named_series(given, batch)
        self.names = list(self.series)
        if not 0 < len(self.names) <= MAX_COVARIATES:
            raise InputError(
                f"covariates holds {len(self.names):,} series; give 1 to {MAX_COVARIATES}, "
                "as [time] or [time, covariate]."
            )
        if isinstance(lag, Mapping):
            given_lags = {choice("a key of lag", key, self.names): lag[key] for key in lag}
            own = {f"{name}_lag": given_lags.get(name, 0) for name in self.names}
        else:
            own = {"lag": lag}
        checked = {name: sweepable(name, one, LAG) for name, one in own.items()}
        self.axis, lags = Sweep.of(
            {k: v.astype(int) if np.ndim(v) else v for k, v in checked.items()}
        )
        if self.axis.size > MAX_LAGS:
            raise InputError(f"lag has {self.axis.size:,} values; give up to {MAX_LAGS:,}.")
        self.lags = np.transpose([*lags.values()]).astype(int) + np.zeros(len(self.names), int)

    def describe_settings(self) -> dict[str, Any]:
        each = [(one.time, one.values()) for one in self.series.values()]
        return {"names": self.names, "digest": fingerprint(each)}

    def at(self, time: np.ndarray) -> np.ndarray:
        """[lag, time, covariate], with NaN where one has no value."""
        columns = []
        for one, lags in zip(self.series.values(), self.lags.T, strict=True):
            distinct, which = np.unique(lags, return_inverse=True)
            columns.append(np.array([self._lagged(one, lag, time) for lag in distinct])[which])
        return np.stack(columns, -1)

    def _lagged(self, one: Batch, lag: int, time: np.ndarray) -> np.ndarray:
        own, values, times = one.time, one.values()[0], self.batch.times
        dated = one.times.is_calendar or (times.is_calendar and own.dtype.kind == "f")
        if dated and one.calendar.is_monthly and one.times.step < 0.1:
            row, month = np.divmod(one.calendar.cell, 12)
            own = (12 * one.calendar.years[row] + month + lag) / 12
        else:
            own = own + lag * one.times.step
        if dated and one.times.step < ANNUAL_STEP:
            # It is averaged into years, or loses its seasonal cycle, as the series did.
            annual = times.step >= ANNUAL_STEP and time.dtype.kind == "i"
            shifted = xr.DataArray(
                values, {"time": ("time", own, one.time_attrs or self.batch.time_attrs)}
            )
            if annual or (times.is_calendar):
                treated = Batch(shifted, "annual" if annual else "native", one.name)
                own, values = treated.time, treated.values()[0]
        return _matched(TimeAxis(own, dated or times.is_calendar), values, time)


def _matched(own: TimeAxis, values: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The value for the year or month that holds each time, or else the one within half a step."""
    theirs, reach = own.values, own.step / 2
    for periods in (1, 12) if own.is_calendar else ():
        if abs(periods * own.step - 1) < 0.1:
            theirs, time, reach = (np.floor(periods * t + 1e-6) for t in (theirs, time, 0.0))
            break
    after = np.searchsorted(theirs, time).clip(max=len(theirs) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(abs(theirs[before] - time) < abs(theirs[after] - time), before, after)
    return np.where(abs(theirs[nearest] - time) <= reach * (1 - 1e-6), values[nearest], np.nan)


def _named_series(given: Any, batch: Batch) -> dict[str, Batch]:
    if isinstance(given, Mapping | pd.DataFrame):
        if isinstance(given, pd.DataFrame):
            Batch(given, None, "covariates")  # refuses a column of times
            if given.columns.has_duplicates:
                raise InputError("covariates has two columns of one name; rename one.")
        return {
            str(name): timed(one, batch, f"the covariate {name!r}") for name, one in given.items()
        }
    if not isinstance(given, xr.DataArray | pd.Series) and np.iterable(given):
        if isinstance(given, str):
            raise InputError(f"covariates is {brief(given)}; give a series. ts.load reads files.")
        given = np.ma.filled(np.ma.asarray(given, dtype=object), np.nan).T
    whole = timed(given, batch, "covariates", single=False)
    if whole.alone:
        return {whole.attrs.get("variable", "covariate"): whole}
    (dim, *others), values = whole.axis.dims, whole.values()
    if others or (whole.has_time and dim in batch.axis.dims and dim != "series"):
        raise InputError(
            f"covariates has dimensions {whole.axis.dims} besides time; give [time] or "
            "[time, covariate], which every series then shares."
        )
    numbered = [f"covariate {number + 1}" for number in range(len(values))]
    names = xr.as_variable(whole.axis.coords[dim]).values if dim in whole.axis.coords else numbered
    return {
        str(name): whole.with_values(row, Axis()) for name, row in zip(names, values, strict=True)
    }


def timed(given: Any, batch: Batch, name: str, single: bool = True) -> Batch:
    """Values as they are, on their own times; or, if they have none, on those that y came with."""
    found = Batch(given, None, name)
    by_row = isinstance(given, pd.Series | pd.DataFrame) and isinstance(given.index, pd.RangeIndex)
    if single and not found.alone:
        raise InputError(f"{name} holds {found.axis.size:,} series; give one.")
    if found.has_time and not (by_row and given.index.start == 0 and batch.given_time[0] != 0):
        if found.times.is_calendar and not batch.has_time:
            raise InputError(f"{name} has dates, and y has none; give times to both or neither.")
        return found
    if len(found.time) != len(batch.given_time):
        raise InputError(
            f"{name} has {len(found.time):,} values without times, and y has "
            f"{len(batch.given_time):,}; give one for each of y's, or give it times."
        )
    order = np.argsort(batch.given_time)
    found = found.with_values(found.values()[:, order], found.axis)
    found.times = TimeAxis(batch.given_time[order], bool(batch.time_attrs))
    found.time_attrs, found.has_time = batch.time_attrs, False
    return found
