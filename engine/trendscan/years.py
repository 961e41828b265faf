"""Dates as years, for the readers and the analyses alike."""

from typing import Any

import numpy as np
import pandas as pd

# Attributes of a time coordinate whose numbers are calendar years. Analyses average such a
# series into whole years when it is finer than annual; other numeric times are left as they are.
CALENDAR_YEARS = {"long_name": "calendar year"}
FILLED_SPAN = 20_000  # years, beyond which a record holds ages, and is left sparse
MODEL_YEARS = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}


def calendar_attrs(calendar: str | None) -> dict[str, Any]:
    """For a time coordinate in years, whose dates were in this CF calendar."""
    days = MODEL_YEARS.get(str(calendar).lower())
    return CALENDAR_YEARS | ({"days_in_year": days} if days else {})


def filled_axis(times: np.ndarray) -> np.ndarray:
    """Sorted, distinct times, with absent years or months put in."""
    per_year = 1 if times.dtype.kind == "i" else 12
    ticks = np.round(times * per_year).astype(np.int64)
    if not 0 < np.ptp(times) <= FILLED_SPAN or not np.allclose(
        ticks, times * per_year, rtol=0, atol=1e-9
    ):
        return times
    axis = np.arange(ticks[0], ticks[-1] + 1, np.gcd.reduce(np.diff(ticks)))
    return axis if per_year == 1 else axis / 12


def dates_to_years(dates: Any) -> np.ndarray:
    """Convert NumPy, pandas or cftime dates to years.

    At most one date a year gives whole years. At most one a month gives
    year + (month - 1) / 12, so that months are evenly spaced. Anything finer gives the year
    plus the share of it that has passed.
    """
    index = dates if hasattr(dates, "calendar") else pd.DatetimeIndex(dates)
    year = np.asarray(index.year, np.int64)
    distinct = index.nunique()
    if len(np.unique(year)) == distinct:
        return year
    months = 12 * year + np.asarray(index.month) - 1
    if len(np.unique(months)) == distinct:
        return months / 12
    seconds = 3600 * np.asarray(index.hour) + 60 * np.asarray(index.minute)
    day, days_in_year = _day_and_year_length(index)
    return year + (day - 1 + (seconds + np.asarray(index.second)) / 86400) / days_in_year


def _day_and_year_length(index: Any) -> tuple[np.ndarray, np.ndarray]:
    if not hasattr(index, "calendar"):
        return np.asarray(index.day_of_year), 365 + np.asarray(index.is_leap_year)
    # Model calendars have years of 360, 365 or 366 days.
    firsts = {date.year: date.replace(month=12, day=1) for date in index}
    lengths = {year: first.dayofyr + first.daysinmonth - 1 for year, first in firsts.items()}
    days = np.array([date.dayofyr for date in index])
    return days, np.array([lengths[date.year] for date in index])
