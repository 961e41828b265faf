"""Stated standard errors, checked against the batch that they belong to."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.series.batch import Batch
from trendscan.series.covariates import timed
from trendscan.spec import NON_NEGATIVE, number
from trendscan.sweeps import cross, positions


def stated_errors(given: Any, batch: Batch) -> np.ndarray:
    """[time] if every series has the same, and otherwise shaped like the batch."""
    if not np.iterable(given) or (isinstance(given, np.ndarray | xr.DataArray) and not given.ndim):
        given = np.full(len(batch.given_time), number("errors", given, NON_NEGATIVE))
    found = timed(given, batch, "errors", single=False)
    if batch.time.dtype.kind == "i" and np.diff(np.floor(found.time + 1e-9)).all():
        own = np.floor(found.time + 1e-9)
    elif batch.time.dtype.kind == "i":
        raise InputError(
            "errors has several values a year, and y was averaged into years, whose errors depend "
            "on how those are correlated; give one for each year, or frequency='native'."
        )
    else:
        own = found.time
    place = np.searchsorted(own, batch.time - 1e-9).clip(max=len(own) - 1)
    if batch.times.is_calendar and found.calendar.is_monthly:  # y's dates may have become months
        matches = np.floor(12 * own[place] + 1e-6) == np.floor(12 * batch.time + 1e-6)
    else:
        matches = np.abs(own[place] - batch.time) < 1e-9
    errors = np.where(matches, found.values()[:, place], np.nan)
    if (errors < 0).any():
        raise InputError(f"errors holds {np.nanmin(errors):g}; give standard errors of 0 or more.")
    if not found.alone:
        if set(found.axis.dims) <= set(batch.axis.dims):
            errors = errors[positions(found.axis, cross(batch.axis, found.axis))]
        elif found.axis.shape != batch.axis.shape:
            raise InputError(
                f"errors has the shape {(*found.axis.shape, len(own))}; give one error for each "
                "time, or for each of y's values."
            )
    for rows, values in batch.blocks(2**22):
        lacking = ~np.isnan(values) & np.isnan(errors if found.alone else errors[rows])
        if lacking.any():
            raise InputError(
                f"errors has no value at {batch.time[lacking.any(0)][0]:g}, where y has one; "
                "give one there, which may be 0."
            )
    return np.nan_to_num(errors[0] if found.alone else errors.reshape(*batch.axis.shape, -1))
