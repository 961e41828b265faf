"""The options of `load`, validated once for every reader."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from trendscan.errors import InputError

Column = str | int
REPEATS = ("mean", "first", "last", "min", "max")


@dataclass(frozen=True)
class Options:
    """What the caller settled. `load` documents each field."""

    time: list[Column]
    value: list[Column]
    by: list[Column]
    where: Mapping[Column, Any]
    start: int | None
    end: int | None
    sheet: Column | None
    missing: list[str]
    decimal: str | None
    dayfirst: bool | None
    encoding: str | None
    repeats: str | None
    chunks: Any

    def __post_init__(self) -> None:
        if not isinstance(self.where, Mapping):
            raise InputError(f"where={self.where!r} must map columns to values: {{'BBCH': 60}}")
        for name, year in (("start= (--from)", self.start), ("end= (--to)", self.end)):
            if year is not None and not isinstance(year, Integral):
                raise InputError(f"{name} is {year!r}; give a whole year")
        if self.start is not None and self.end is not None and self.start > self.end:
            raise InputError(f"start= (--from) {self.start} is after end= (--to) {self.end}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal= (--decimal) is {self.decimal!r}; give '.' or ','")
        if self.repeats not in (None, *REPEATS):
            raise InputError(f"repeats= (--repeats) is {self.repeats!r}; give {listing(REPEATS)}")

    def in_period(self, years: np.ndarray) -> np.ndarray:
        """Flag the times from `start` to `end`, of which there must be some."""
        first = -np.inf if self.start is None else self.start
        last = np.inf if self.end is None else self.end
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
