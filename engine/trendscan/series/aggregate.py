"""One value a year from finer data: a season's mean, sum, extreme or count of days."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError, brief
from trendscan.series.batch import Batch
from trendscan.series.calendar import COVERAGE, Calendar, Sampling, patterns
from trendscan.series.seasons import Statistic, months_of, season_words
from trendscan.spec import PROBABILITY, number, whole
from trendscan.years import CALENDAR_YEARS, filled_axis


def aggregate(
    y: Any,
    season: Any = None,
    statistic: str = "mean",
    *,
    months: Any = None,
    year_start: int | str | None = None,
    threshold: float | None = None,
    coverage: float | None = None,
    base: tuple[int, int] | None = None,
) -> xr.DataArray:
    """Reduce each series to one value a year. A Dask array stays lazy.

    A season or water year that crosses New Year is dated by the year in which it ends.

    Args:
        y: One series or a batch, with dates as its times.
        season: Initials ("DJF"), a range ("Jun-Aug"), or months ([6, 7, 8]). By default all.
        statistic: "mean", "sum", "min", "max", or a count of days: "above 20", "below 0", ">= 1".
        months: Another name for `season`.
        year_start: The month in which a year starts, such as 10 for a water year.
        threshold: For "above" or "below" without a number, in y's units.
        coverage: The share of its values that every month of a period needs, or else the period
            is a gap. By default 0.8, and 1 for sums and counts, which any gap would lower.
        base: The first and last year of a period, whose mean is subtracted. A series needs half
            of those years.

    Returns:
        Values over whole years. `attrs["reading"]` counts the periods that were incomplete.

    Example:
        >>> days = pd.Series(1.0, pd.date_range("2003-01-01", "2005-03-01"))
        >>> aggregate(days, "DJF", "sum").to_series().to_dict()
        {2004: 91.0, 2005: 90.0}
    """
    if season is not None and months is not None:
        raise InputError("season and months are both given; they mean the same, so give one.")
    chosen = months_of(months if season is None else season, year_start)
    how, batch = Statistic.of(statistic, threshold), Batch(y, None)
    default = 1 if how.reduction == "sum" else COVERAGE
    share = number("coverage", default if coverage is None else coverage, PROBABILITY)
    if base is not None and np.shape(base) != (2,):
        raise InputError(f"base is {brief(base)}; give its first and last year: (1961, 1990).")
    whole_year = np.array_equal(chosen, np.arange(12))
    notes: list[str]
    if batch.time.dtype.kind == "i" and base is not None and whole_year and statistic == "mean":
        found, notes = batch.labelled(batch.prepared, batch.time), []
    else:
        found, notes = _by_year(batch, chosen, how, share)
    if base is not None:
        first, last = (whole("a year of base", year, -(10**9), 10**9) for year in base)
        found = _anomalies(found, first, last)
        notes.append(f"less the mean of {first} to {last}")
    attrs = {key: text for key, text in batch.attrs.items() if key != "variable"}
    attrs["reading"] = "; ".join(filter(None, [attrs.get("reading"), *notes]))
    found["time"].attrs = dict(CALENDAR_YEARS)
    found.name = batch.attrs.get("variable")
    return found.assign_attrs(attrs | ({"units": "days"} if how.passes else {}))


def _by_year(
    batch: Batch, months: np.ndarray, how: Statistic, share: float
) -> tuple[xr.DataArray, list[str]]:
    calendar = batch.calendar
    if not batch.time_attrs or batch.time.dtype.kind == "i":
        raise InputError("y's times are not dates within years; a season or statistic needs those.")
    years, cells = calendar.seasons(months)
    reduced = partial(_reduced, calendar, cells, how, share)
    # The axis may start or end inside a period.
    possible = _have(np.isin(cells, calendar.cell), share, 1)
    kept = slice(possible.argmax(), len(years) - possible[::-1].argmax())
    found = batch.labelled(lambda block: reduced(batch.prepared(block))[:, kept], years[kept])
    period = "calendar year" if np.array_equal(months, np.arange(12)) else season_words(months)
    notes = [
        f"took the {how.words} of each {period}"
        + ", dated by its end" * int(months[0] > months[-1])
    ]
    if found.chunks is None:
        if not (complete := int(found.count())):
            needed = "values, at one value a day," if how.passes else "values"
            raise InputError(
                f"no {period} has {share:.0%} of its {needed} in every month; choose another "
                "season, or lower coverage= (--coverage)."
            )
        counts = (_grouped(calendar, cells, block, "count") for _, block in batch.blocks(2**22))
        started = sum(int((some > 0).sum()) for some in counts)
        notes.append(f"{complete:,} complete, and {started - complete:,} left out as incomplete")
    return found.reindex(time=filled_axis(years[kept])), notes


def _reduced(
    calendar: Calendar, cells: np.ndarray, how: Statistic, share: float, values: np.ndarray
) -> np.ndarray:
    """[series, period], where `cells` [period, month] lists each period's months."""
    covered = np.zeros((len(values), calendar.days.size + 1), bool)
    if calendar.is_monthly and not how.passes:
        covered[:, calendar.cell] = ~np.isnan(values)
    else:
        for rows, seen in patterns(values):
            covered[rows, :-1] = _covered(Sampling(calendar, seen), how, share).ravel()
    totals = _grouped(calendar, cells, how.passes(values) if how.passes else values, how.reduction)
    return np.where(_have(covered[:, cells], share, 2), totals, np.nan)


def _have(months: np.ndarray, share: float, axis: int) -> Any:
    """A period needs all its months, unless a month needs none of its values."""
    return months.all(axis) if share else months.any(axis)


def _grouped(calendar: Calendar, cells: np.ndarray, values: np.ndarray, how: str) -> np.ndarray:
    period = np.full(calendar.days.size + 1, -1)
    period[cells] = np.arange(len(cells))[:, None]
    groups = pd.DataFrame(values.T).groupby(period[calendar.cell])
    return groups.agg(how).reindex(range(len(cells))).to_numpy(float).T


def _covered(sampling: Sampling, how: Statistic, share: float) -> np.ndarray:
    """A total is judged at the series' finest rate, since a thinner stretch would lower it."""
    if how.reduction != "sum":
        return sampling.covered(share)
    finest = np.full_like(sampling.steps, sampling.steps.min())
    return sampling.covered(share, finest) & (not how.passes or 0.9 < finest[0] < 1.1)


def _anomalies(annual: xr.DataArray, first: int, last: int) -> xr.DataArray:
    period, needed = annual.sel(time=slice(first, last)), max(last - first + 1, 1) / 2
    usable = period.count("time") >= needed
    if period.sizes["time"] < needed or (annual.chunks is None and not usable.any()):
        raise InputError(
            f"base is {first} to {last}, and y has values for under half of those years; give a "
            f"period from {int(annual.time[0])} to {int(annual.time[-1])}."
        )
    return annual - period.mean("time").where(usable)
