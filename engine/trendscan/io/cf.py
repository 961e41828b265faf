"""The CF conventions' rules for times and for missing values."""

import operator
import re
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.io import ages
from trendscan.io.dates import regular_years
from trendscan.years import calendar_attrs, dates_to_years

PACKING = ("scale_factor", "add_offset")


def years_of(file: xr.Dataset, name: str, before: int | None) -> tuple[np.ndarray, dict[str, Any]]:
    """A time variable in years, and the attributes that say what kind of years they are."""
    time = file[name]
    numbers, units = decoded(time).to_numpy(), str(time.attrs.get("units", ""))
    if numbers.dtype.kind not in "iuf" or not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{name!r} has missing times; choose another time= (--time)")
    bounds = file.variables.get(time.attrs.get("bounds", time.attrs.get("climatology")))
    if bounds is not None and bounds.shape == (len(numbers), 2):
        numbers = _within(np.sort(bounds.to_numpy().astype(float)), numbers, units)
    about = f"{name} {units} {time.attrs.get('long_name', '')}"
    if " since " not in units and (scale := ages.scale_of(name, about, "", before)):
        return scale.years(numbers), {}
    if before is not None:
        raise InputError(f"before= (--before) is for ages, and {name!r} is in {units}")
    calendar = str(time.attrs.get("calendar", "standard")).lower()
    if calendar in ("utc", "tai"):  # which differ from the standard one by under a minute
        calendar = "standard"
    # CF calendars leave months and years undefined, but files mean whole calendar ones.
    if origin := re.match(r"(month|year)s? since (\d+)(?:-(\d+))?", units, re.I):
        start = int(origin[2]) + (int(origin[3] or 1) - 1) / 12
        years = regular_years(start + numbers / (12 if origin[1].lower() == "month" else 1))
        return years, calendar_attrs(None)
    if " since " in units:
        import cftime

        dates = xr.CFTimeIndex(cftime.num2date(numbers, units, calendar))
        return dates_to_years(dates), calendar_attrs(calendar)
    is_years = re.search("year|yr", about, re.I)
    if np.abs(numbers).max() >= 10_000 or not (is_years or (not units and numbers.min() > 500)):
        raise InputError(
            f"{name!r} is in neither years nor units such as 'days since 1850-01-01'; "
            "choose another time= (--time)"
        )
    return regular_years(numbers.astype(float)), calendar_attrs(None)


def _within(bounds: np.ndarray, stamps: np.ndarray, units: str) -> np.ndarray:
    """A value belongs to its bounds' middle, or to their start if they span a day or less."""
    if not (np.abs(bounds) < 1e30).all() or len(np.unique(bounds.sum(1))) < len(stamps):
        return stamps  # bounds that were never written
    day = {"d": 1, "h": 24, "mi": 1440, "s": 86400}
    length = next((n for unit, n in day.items() if units.lower().startswith(unit)), 0)
    return np.where(np.diff(bounds)[:, 0] <= length, bounds[:, 0], bounds.mean(1))


def decoded(stored: xr.DataArray) -> xr.DataArray:
    """Unpacked, with NaN for fill values and for those outside the valid range."""
    from netCDF4 import default_fillvals

    kind, attrs = stored.dtype.str[1:], stored.attrs
    if stored.dtype.kind not in "iuf":
        return stored

    def decode(attrs: dict[str, Any]) -> xr.Variable:
        dataset = xr.Dataset({"values": xr.Variable(stored.dims, stored.data, attrs)})
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)["values"].variable

    values = decode(attrs)
    # Any byte may be data, so bytes have no default fill.
    if "_FillValue" not in attrs and stored.dtype.itemsize > 1 and kind in default_fillvals:
        values = values.where(stored.variable != stored.dtype.type(default_fillvals[kind]))
    ends = np.ravel(attrs.get("valid_range", ()))
    low, high = ends if len(ends) == 2 else (attrs.get("valid_min"), attrs.get("valid_max"))
    for bound, within in ((np.asarray(low), operator.ge), (np.asarray(high), operator.le)):
        if bound.dtype.kind == "f" != stored.dtype.kind:  # it can only be in unpacked units
            values = values.where(within(values, bound))
        elif bound.dtype.kind in "iuf":
            packed = decode({key: attrs[key] for key in attrs if key not in PACKING})
            is_unsigned = str(attrs.get("_Unsigned")).lower() == "true"
            if is_unsigned or stored.dtype.kind == "f":
                bound = bound.astype(stored.dtype).view(f"u{kind[1:]}" if is_unsigned else kind)
            values = values.where(within(packed, bound))
    return stored.copy(data=values.data)
