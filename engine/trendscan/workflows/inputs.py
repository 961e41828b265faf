"""A data source with its reading options, and what expressions may ask of it."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from trendscan.atomic import expanded
from trendscan.errors import InputError
from trendscan.grid.rises import rises_and_falls
from trendscan.io.load import BUNDLED, load
from trendscan.series.time_axis import TimeAxis
from trendscan.workflows.expressions import evaluate

UNNAMED = (None, "value", "monthly", "daily", "column 2")
OF_ROWS = (
    "time",
    "where",
    "sheet",
    "missing",
    "decimal",
    "dayfirst",
    "encoding",
    "repeats",
    "before",
)
LIMITS_IN_SD = 2 * 1.959964  # between 95% limits


class Input:
    """`folder` is where the paths of covariates start from."""

    def __init__(self, source: str, options: dict[str, Any], folder: Path = Path()) -> None:
        self.source, self.options, self.folder = source, options, folder

    def _file_and_column(self, text: str) -> tuple[str, str | int | None]:
        """A path may hold a colon itself, and so may a column's name."""
        cuts = [len(text), *(place for place, letter in enumerate(text) if letter == ":")]
        for cut in cuts:
            name, column = text[:cut], text[cut + 1 :]
            path = name if name in BUNDLED else str(self.folder / expanded(name))
            if not name or name in BUNDLED or os.path.exists(path):  # noqa: PTH110 (long names)
                return path if name else self.source, int(
                    column
                ) if column.isdecimal() else column or None
        return text, None

    def covariate_paths(self, texts: Sequence[str]) -> list[str]:
        return [self._file_and_column(text)[0] for text in texts]

    def covariates(self, texts: Sequence[str], season: Any = None) -> dict[str, xr.DataArray]:
        """From `FILE`, `FILE:COLUMN` or `:COLUMN`, over the series' own season or another."""
        periods = {name: self.options.get(name) for name in ("season", "year_start")}
        periods = periods if season is None else {"season": season}
        found: dict[str, xr.DataArray] = {}
        for text in texts:
            source, column = self._file_and_column(text)
            if source == "-":
                raise InputError("standard input can be read only once; give a file.")
            own = {key: self.options.get(key) for key in OF_ROWS if source == self.source}
            one = load(source, value=column, **own)
            if one.time.dtype.kind == "f" and any(periods.values()):
                one = load(source, value=column, **own, **periods)
            elif season is not None:
                raise InputError(
                    f"the covariate {text!r} is annual, so it has no season to choose."
                )
            if one.ndim > 1:
                raise InputError(
                    f"the covariate {text!r} holds {one.size // one.time.size:,} series; name one, "
                    "as FILE:COLUMN."
                )
            name = Path(source).stem if one.name in UNNAMED else str(one.name)
            found[text if name in found else name] = one
        return found

    def errors(self, text: str) -> Any:
        """A number, a column's name, or an expression such as `limits(3, 4)`."""
        if re.fullmatch(r"\s*(limits|column)\(.*|[-+.\d][-+.\deE]*\s*", text):
            return evaluate("errors", text, self.context())
        return self.context()["column"](text)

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
            return load(self.source, **{**self.options, "value": name, "base": None}).reindex_like(
                self.series
            )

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


def readings(covariates: dict[str, xr.DataArray]) -> dict[str, str]:
    """For a result's attrs: what was read as covariates."""
    notes = [f"from {one.attrs['source']}, {one.attrs['reading']}" for one in covariates.values()]
    return {"covariate_reading": f"covariates {'; '.join(notes)}"} if notes else {}
