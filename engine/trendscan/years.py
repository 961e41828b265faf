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
    index = dates if hasattr(dates, "dayofyear") else pd.DatetimeIndex(dates)
    year = np.asarray(index.year, np.int64)
    distinct = index.nunique()
    if len(np.unique(year)) == distinct:
        return year
    months = 12 * year + np.asarray(index.month) - 1
    if len(np.unique(months)) == distinct:
        return months / 12
    seconds = 3600 * np.asarray(index.hour) + 60 * np.asarray(index.minute)
    days = np.asarray(index.dayofyear) - 1 + (seconds + np.asarray(index.second)) / 86400
    return year + days / _days_in_year(index)


def _days_in_year(index: Any) -> np.ndarray:
    if hasattr(index, "calendar"):  # model calendars have years of 360, 365 or 366 days
        return np.asarray(index.to_series().to_xarray().dt.days_in_year)
    return 365 + np.asarray(index.is_leap_year)
