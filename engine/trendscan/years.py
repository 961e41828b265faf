"""Dates as years, for the readers and the analyses alike."""

from typing import Any

import numpy as np
import pandas as pd

# Attributes of a time coordinate whose numbers are calendar years. Analyses average such a
# series into whole years when it is finer than annual; other numeric times are left as they are.
CALENDAR_YEARS = {"long_name": "calendar year"}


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
