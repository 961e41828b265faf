"""NetCDF variables with a time dimension."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.dates import regular_years
from trendscan.io.formats import parsing
from trendscan.io.numbers import mask_sentinels, to_number
from trendscan.io.options import Options, as_list, listing
from trendscan.years import dates_to_years

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_UNWRITTEN = 9.9e36  # NetCDF's default fill, which files seldom declare


def read_netcdf(
    source: Path | bytes, options: Options, notes: list[str]
) -> tuple[xr.DataArray, str]:
    """Return a variable with time last and in years, and the names that it was read from."""
    for name in ("by", "sheet", "decimal", "encoding", "repeats"):
        if getattr(options, name):
            raise InputError(f"{name}= (--{name}) is for tables, not NetCDF")
    lazy = options.chunks is not None
    if lazy and find_spec("dask") is None:
        raise InputError("chunks= (--chunks) needs Dask: pip install 'trendscan[dask]'")
    with parsing("NetCDF"):
        file = xr.open_dataset(
            source,
            engine="netcdf4",
            decode_times=False,
            decode_timedelta=False,
            decode_coords="all",
            chunks=options.chunks,
        )
        try:
            time = _time_variable(file, options)
            array = _select(_variable(file, time.dims[0], options), options, notes)
            array = _along_years(array, time, options)
            array = _masked_lazily(array, options) if lazy else _masked(array, options, notes)
        finally:
            file.close()  # xarray reopens the file when a lazy chunk is needed
    return array, f"{array.name!r} against {time.name!r}"


def _named(wanted: Any, names: list[str], option: str) -> str:
    by_key = {str(i + 1): name for i, name in enumerate(names)}
    by_key |= {name.casefold(): name for name in names} | {name: name for name in names}
    found = by_key.get(str(wanted)) or by_key.get(str(wanted).casefold())
    if found is None:
        raise InputError(f"{option}= (--{option}) {wanted!r} is not among {listing(names)}")
    return found


def _time_variable(file: xr.Dataset, options: Options) -> xr.DataArray:
    names = [str(name) for name, variable in file.variables.items() if variable.ndim == 1]
    if options.time:
        return file[_named(options.time[0], names, "time")]
    found = [name for name in names if name.casefold() in ("time", "year", "years")]
    found += [name for name in names if " since " in str(file[name].attrs.get("units"))]
    if not found:
        raise InputError(f"found no time coordinate; choose time= (--time) from {listing(names)}")
    return file[min(found, key=lambda name: name not in file.dims)]


def _variable(file: xr.Dataset, time: Any, options: Options) -> xr.DataArray:
    timed = {str(name): array for name, array in file.data_vars.items() if time in array.dims}
    names = [name for name, array in timed.items() if array.dtype.kind in "iuf"]
    if len(options.value) > 1:
        raise InputError("value= (--value) takes one variable of a NetCDF file")
    if options.value:
        return file[_named(options.value[0], names, "value")]
    names = [name for name in names if not re.search(r"bounds|bnds|^(time|year)$", name, re.I)]
    most = max((file[name].ndim for name in names), default=0)
    fullest = [name for name in names if file[name].ndim == most]
    if len(fullest) != 1:
        raise InputError(
            f"several variables run over time; choose value= (--value) from {listing(names)}"
            if names
            else f"no variable of numbers runs over {time!r}; choose another time= (--time)"
        )
    return file[fullest[0]]


def _select(array: xr.DataArray, options: Options, notes: list[str]) -> xr.DataArray:
    for key, wanted in options.where.items():
        dim = _named(key, [str(dim) for dim in array.dims], "where")
        labels, places = array[dim].to_numpy(), []
        for item in as_list(wanted):
            if labels.dtype.kind in "iuf":
                number = to_number(str(item), ".")
                matches = np.isclose(labels, np.nan if number is None else number, 1e-7, 1e-5)
            else:
                matches = np.char.lower(labels.astype(str)) == str(item).lower()
            if not matches.any():
                raise InputError(
                    f"where= (--where) finds no {dim} = {item!r}; it has {listing(labels, 12)}"
                )
            places.append(int(matches.argmax()))
        array = array.isel({dim: places})
        notes.append(f"only {dim} = {listing(as_list(wanted), 6)}")
    return array


def _years(time: xr.DataArray) -> np.ndarray:
    numbers, units = time.to_numpy(), str(time.attrs.get("units", ""))
    if numbers.dtype.kind not in "iuf" or not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{time.name!r} has missing times; choose another time= (--time)")
    # CF calendars leave months and years undefined, but files mean whole calendar ones.
    if origin := re.match(r"(month|year)s? since (\d+)(?:-(\d+))?", units, re.I):
        start = int(origin[2]) + (int(origin[3] or 1) - 1) / 12
        return regular_years(start + numbers / (12 if origin[1].lower() == "month" else 1))
    if " since " in units:
        import cftime

        dates = cftime.num2date(numbers, units, time.attrs.get("calendar", "standard"))
        return dates_to_years(xr.CFTimeIndex(dates))
    is_years = re.search("year|yr", f"{time.name} {units} {time.attrs.get('long_name')}", re.I)
    if np.abs(numbers).max() >= 10_000 or not (is_years or (not units and numbers.min() > 500)):
        raise InputError(
            f"{time.name!r} is in neither years nor units such as 'days since 1850-01-01'; "
            "choose another time= (--time)"
        )
    return regular_years(numbers.astype(float))


def _along_years(array: xr.DataArray, time: xr.DataArray, options: Options) -> xr.DataArray:
    dim, years = time.dims[0], _years(time)
    if array.sizes[dim] != len(years):
        raise InputError("choose times with start= (--from) and end= (--to), not where= (--where)")
    if len(np.unique(years)) < len(years):
        raise InputError(f"{time.name!r} has repeated times; remove them from the file")
    order = np.argsort(years)
    order = order[options.in_period(years[order])]
    in_sequence = (np.diff(order) == 1).all()
    array = array.isel({dim: slice(order[0], order[-1] + 1) if in_sequence else order})
    unwanted = [name for name, coord in array.coords.items() if dim in coord.dims or name == "time"]
    array = array.drop_vars(unwanted).rename({} if dim == "time" else {dim: "time"})
    array = array.squeeze(
        [name for name in array.dims if name != "time" and array.sizes[name] == 1]
    )
    return array.assign_coords(time=years[order])


def _tidy(array: xr.DataArray, values: Any) -> xr.DataArray:
    tidy = array.copy(data=values).drop_encoding().transpose(..., "time")
    tidy.attrs = {
        key: str(array.attrs[key]) for key in ("units", "long_name") if key in array.attrs
    }
    return tidy


def _masked(array: xr.DataArray, options: Options, notes: list[str]) -> xr.DataArray:
    limits.check_size(
        array.size,
        limits.ARRAY_VALUES,
        "values in memory",
        "read it lazily with chunks= (--chunks), or narrow it with start= (--from) or end= (--to)",
    )
    values = _without_marks(array.load().to_numpy(), options.missing)
    if np.isinf(values).any():
        raise InputError(f"{array.name!r} has infinite values; list them in missing= (--missing)")
    # A file that declares its missing value needs no guess at one.
    if all(
        np.isnan(array.encoding.get(key, np.nan)).all() for key in ("_FillValue", "missing_value")
    ):
        values = mask_sentinels(values, options.missing, notes)
    return _tidy(array, values)


def _masked_lazily(array: xr.DataArray, options: Options) -> xr.DataArray:
    values = array.data.map_blocks(_without_marks, missing=options.missing, dtype=np.float64)
    return _tidy(array, values)


def _without_marks(values: np.ndarray, missing: list[str]) -> np.ndarray:
    marks = np.array([to_number(mark, ".") for mark in missing], float)
    # Compared in the file's precision, where -99.9 is not the float64 -99.9.
    marked = np.isin(values, marks.astype(values.dtype) if values.dtype.kind == "f" else marks)
    widened = values.astype(np.float64)
    widened[marked | (np.isfinite(widened) & (widened > _UNWRITTEN))] = np.nan
    return widened
