"""Seasons and statistics, as people write them."""

import operator
import re
from calendar import month_name
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trendscan.errors import InputError, brief
from trendscan.spec import REAL, choice, number, whole

NAMES = [name.lower() for name in month_name[1:]]
INITIALS = "".join(name[0] for name in NAMES)
REDUCTIONS = {"mean": "mean", "sum": "sum", "min": "min", "max": "max"}
REDUCTIONS |= {"least": "min", "greatest": "max"}
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
COMPARISONS |= {"above": operator.gt, "below": operator.lt}
_COUNT = re.compile(r"(?:days[ _])?(above|below|[<>]=?)[ :(]*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)?\)?")
_SPELLINGS = "initials such as 'DJF', a range such as 'Jun-Aug', or months such as '6,7,8'"


def months_of(season: Any, year_start: Any) -> np.ndarray:
    """The months in their order, from 0 for January. They span at most twelve."""
    months = np.arange(12) if season is None else np.array(_listed(season))
    if year_start is not None:
        first = _month(year_start, "year_start")
        year = np.roll(np.arange(12), -first)
        return year[np.isin(year, months)]
    if len(set(months)) < len(months) or (np.diff(months) % 12).sum() > 11:
        raise InputError(f"season is {brief(season)}; give each month once, in the season's order.")
    return months


def _listed(season: Any) -> list[int]:
    if not isinstance(season, str):
        return [_month(one) for one in np.ravel(np.array(season, object))] or _listed("")
    text = season.strip().lower()
    if text in ("annual", "year", "all"):
        return list(range(12))
    if len(text) > 1 and (start := (2 * INITIALS).find(text)) >= 0 and len(text) <= 12:
        if (2 * INITIALS).find(text, start + 1) in range(12):
            raise InputError(f"season {season!r} could be two seasons; give {_SPELLINGS}.")
        return [(start + later) % 12 for later in range(len(text))]
    if len(ends := re.split(r"\s*(?:[-:\u2013]| to )\s*", text)) == 2:
        first, last = map(_month, ends)
        return [(first + later) % 12 for later in range((last - first) % 12 + 1)]
    return [_month(one) for one in re.split(r"[\s,]+", text)]


def _month(given: Any, argument: str = "season") -> int:
    if not isinstance(given, str) or given.isdecimal():
        return (
            whole(f"a month of {argument}", int(given) if isinstance(given, str) else given, 1, 12)
            - 1
        )
    for place, name in enumerate(NAMES):
        if len(given) >= 3 and name.startswith(given.lower()):
            return place
    remedy = _SPELLINGS if argument == "season" else "a month's name or number"
    raise InputError(f"{argument} has {given!r}; give {remedy}.")


def season_words(months: np.ndarray) -> str:
    names = [NAMES[month][:3].title() for month in months]
    if 8 < len(months) < 12 and (np.diff(months) > 1).any():
        return f"all months but {season_words(np.setdiff1d(np.arange(12), months))}"
    in_a_run = len(months) > 2 and (np.diff(months) % 12 == 1).all()
    return f"{names[0]} to {names[-1]}" if in_a_run else ", ".join(names)


class Statistic(NamedTuple):
    """`reduction` is pandas' name for it. A count sums the days that `passes` marks."""

    words: str
    reduction: str
    passes: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def of(cls, name: Any, threshold: Any) -> "Statistic":
        text = name.strip().lower() if isinstance(name, str) else name
        if not (count := isinstance(text, str) and _COUNT.fullmatch(text)):
            choice("statistic", text, [*REDUCTIONS, "above 20", "below 0"])
            if threshold is not None:
                raise InputError("threshold is for counts; give statistic='above' or 'below'.")
            return cls(text, REDUCTIONS[text])
        if (count[2] is None) == (threshold is None):
            raise InputError(f"statistic is {name!r}; give one threshold, as in 'above 20'.")
        bar = number("threshold", float(count[2]) if threshold is None else threshold, REAL)

        def passes(values: np.ndarray) -> np.ndarray:
            """A value from a float32 or packed file misses the number that it stands for."""
            tied = np.abs(values - bar) <= 1e-6 * abs(bar)
            return COMPARISONS[count[1]](np.where(tied, bar, values), bar)

        return cls(f"count of days {count[1]} {bar:g}", "sum", passes)
