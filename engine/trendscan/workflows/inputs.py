"""A data source with its reading options, and what expressions may ask of it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.grid.rises import rises_and_falls
from trendscan.io.load import load
from trendscan.series.time_axis import TimeAxis

LIMITS_IN_SD = 2 * 1.959964  # between 95% limits


class Input:
    def __init__(self, source: str, options: dict[str, Any]) -> None:
        self.source, self.options = source, options

    @cached_property
    def series(self) -> xr.DataArray:
        return load(self.source, **self.options)

    @property
    def was_read(self) -> bool:
        return "series" in vars(self)

    def context(self) -> dict[str, Callable[..., Any]]:
        """The functions that give expressions the series, or another column on its times."""

        def column(name: int | str) -> xr.DataArray:
            if self.source == "-":
                raise InputError("standard input can be read only once; give a file.")
            return load(self.source, **{**self.options, "value": name}).reindex_like(self.series)

        def limits(lower: int | str, upper: int | str) -> xr.DataArray:
            return (column(upper) - column(lower)) / LIMITS_IN_SD

        return {"data": lambda: self.series, "column": column, "limits": limits}


def as_upticks(y: xr.DataArray) -> xr.DataArray:
    """1 for a rise and 0 for a fall, dated by the later value; a tie or a gap is missing."""
    rows = y.values.reshape(-1, y.sizes["time"])
    rises, falls = rises_and_falls(rows, *TimeAxis(y.time.values).pairs(rows), "drop")
    known = np.where(rises | falls, rises, np.nan)
    marks = y.isel(time=slice(1, None)).copy(data=known.reshape(*y.shape[:-1], -1))
    marks.attrs.pop("units", None)
    return marks.rename(f"rises in {y.name}")
