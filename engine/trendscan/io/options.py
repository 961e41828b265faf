"""The reading options, declared once for `load`, the command line and scenarios."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from trendscan.errors import InputError

if TYPE_CHECKING:  # `trendscan --help` does not wait for it
    import numpy as np

Column = str | int
REPEATS = ("mean", "first", "last", "min", "max")


def _option(help: str, flag: str = "", metavar: str | None = None, many: bool = False) -> Any:
    """An option with `many` takes one item or a list, and its flag may be repeated."""
    return field(
        default=None, metadata={"help": help, "flag": flag, "metavar": metavar, "many": many}
    )


@dataclass(frozen=True)
class Options:
    time: list[Column] = _option(
        "The time column, or the year, month and day columns.", "", "COLUMN", True
    )
    value: list[Column] = _option(
        "The value column; several, 'all' or 'monthly'.", "", "COLUMN", True
    )
    by: list[Column] = _option("Split a long table into series by this column.", "", "COLUMN", True)
    where: dict[Column, Any] = _option("Keep only the rows with these values.", "", "COLUMN=VALUE")
    start: int | None = _option("The first year to keep.", "--from", "YEAR")
    end: int | None = _option("The last year to keep.", "--to", "YEAR")
    before: int | None = _option("Times are ages, counted back from this year.", "", "YEAR")
    sheet: Column | None = _option("The sheet of a workbook.")
    missing: list[str] = _option(
        "Another mark for a missing value; 'none' keeps -999.", "", "MARK", True
    )
    decimal: str | None = _option("The decimal mark, '.' or ','.", "", "MARK")
    dayfirst: bool | None = _option("How to read 01/02/2024.", "--dayfirst/--monthfirst")
    encoding: str | None = _option("The encoding of a text file.")
    repeats: str | None = _option("Merge rows at one time: mean, first, last, min or max.")
    chunks: int | str | dict[str, int] | None = _option(
        "Read NetCDF or Zarr lazily: 'auto', or a length."
    )
    units: str | None = _option("The values' units, where the file has none.")
    label: str | None = _option("What the values are, for reports and figures.")
    season: str | list[int] | None = _option("One value a year, from: DJF, Jun-Aug or 6,7,8.")
    statistic: str | None = _option("Of each year: mean, sum, min, max, 'above 20' or 'below 0'.")
    year_start: int | str | None = _option(
        "The month that starts a year: 10 for a water year.", "", "MONTH"
    )
    coverage: float | None = _option("The share of its values that each month of a season needs.")
    base: str | list[int] | None = _option("Subtract this period's mean.", "", "1961-1990")

    def __post_init__(self) -> None:
        lists = {name: as_list(getattr(self, name)) for name in ("time", "value", "by")}
        missing = [str(mark).strip() for mark in as_list(self.missing)]
        vars(self).update(lists, missing=missing, where={} if self.where is None else self.where)
        for name, kind in (("dayfirst", bool), ("encoding", str), ("units", str), ("label", str)):
            if not isinstance(getattr(self, name), kind | None):
                raise InputError(f"{name} is {getattr(self, name)!r}; give a {kind.__name__}")
        if not isinstance(self.where, Mapping):
            raise InputError(f"where={self.where!r} must map columns to values: {{'BBCH': 60}}")
        years = {"start= (--from)": self.start, "end= (--to)": self.end, "before": self.before}
        for name, year in years.items():
            if year is not None and not (isinstance(year, Integral) and abs(int(year)) < 1e9):
                raise InputError(f"{name} is {year!r}; give a whole year")
        if self.start is not None and self.end is not None and self.start > self.end:
            raise InputError(f"start= (--from) {self.start} is after end= (--to) {self.end}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal= (--decimal) is {self.decimal!r}; give '.' or ','")
        if self.repeats not in (None, *REPEATS):
            raise InputError(f"repeats= (--repeats) is {self.repeats!r}; give {listing(REPEATS)}")

    def aggregation(self) -> dict[str, Any]:
        """The arguments for `aggregate` that were given."""
        names = ("season", "statistic", "year_start", "coverage", "base")
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if isinstance(self.base, str) and (years := re.fullmatch(r"(\d+)\D+(\d+)", self.base)):
            given["base"] = (int(years[1]), int(years[2]))
        return given

    def in_period(self, years: "np.ndarray") -> "np.ndarray":
        """Flag the times from `start` to `end`, of which there must be some."""
        first = -math.inf if self.start is None else self.start
        last = math.inf if self.end is None else self.end
        inside = (years >= first) & (years < last + 1)
        if not inside.any():
            raise InputError(
                "nothing lies between start= (--from) and end= (--to); "
                f"the data run from {int(years.min())} to {int(years.max())}"
            )
        return inside


def as_list(given: Any) -> list[Any]:
    """Accept nothing, one item or several."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def listing(items: Iterable[Any], most: int = 24) -> str:
    """Join items for a message, eliding the middle of a long list."""
    words = [str(item) for item in items]
    return ", ".join(words if len(words) <= most else [*words[: most - 2], "...", words[-1]])


def counted(count: int, noun: str) -> str:
    """Return "1 gap" or "2 gaps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
