"""Variables with a time dimension, in NetCDF files and Zarr stores."""

import io
import re
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError
from trendscan.io import cf, limits
from trendscan.io.formats import parsing
from trendscan.io.numbers import is_unwritten, mask_sentinels, to_number
from trendscan.io.options import Options, as_list, listing

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_ABOUT_STORAGE = ("_FillValue", "missing_value", "bounds", *cf.PACKING)
_INCOMPLETE = "the file is incomplete or damaged; download it again"
ZARR_MARKS = ("zarr.json", ".zgroup")


def read_netcdf(
    source: Path | bytes, options: Options, notes: list[str]
) -> tuple[xr.DataArray, str]:
    """Return a variable with time last and in years, and the names that it was read from."""
    for name in ("by", "sheet", "decimal", "encoding", "repeats"):
        if getattr(options, name):
            raise InputError(f"{name}= (--{name}) is for tables, not NetCDF or Zarr")
    lazy = options.chunks is not None
    if lazy and find_spec("dask") is None:
        raise InputError("chunks= (--chunks) needs Dask: pip install 'trendscan[dask]'")
    is_zarr = isinstance(source, Path) and source.is_dir()
    if is_zarr and find_spec("zarr") is None:
        raise InputError("a Zarr store needs zarr: pip install 'trendscan[zarr]'")
    with parsing("Zarr" if is_zarr else "NetCDF"), ExitStack() as closing:
        if not is_zarr:
            _require_complete(source)
        groups = xr.open_groups(
            source,  # type: ignore[arg-type]
            engine="zarr" if is_zarr else "netcdf4",
            mask_and_scale=False,
            decode_times=False,
            decode_timedelta=False,
            chunks=options.chunks,
        )
        for group in groups.values():
            closing.callback(group.close)  # xarray reopens the file when a lazy chunk is needed
        file, options = _group(groups, options, notes)
        time = _time_variable(file, options)
        years, attrs = cf.years_of(file, str(time.name), options.before)
        array = _variable(file, time.dims[0], options)
        array = array.assign_coords({name: _label(c) for name, c in array.coords.items()})
        array = _along_years(_select(array, options, notes), time, years, options)
        array = _masked_lazily(array, options) if lazy else _masked(array, options, notes)
    array["time"].attrs = attrs
    return array, f"{array.name!r} against {time.name!r}"


def _require_complete(source: Path | bytes) -> None:
    """netCDF4 reads zeros past the end of a classic file. SciPy checks each variable's extent."""
    from scipy.io import netcdf_file

    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        if (signature := file.read(4)) == SIGNATURES[2]:  # which SciPy does not read
            with xr.open_dataset(source, engine="netcdf4", decode_cf=False) as stated:
                if stated.nbytes + _least_header(stated) > file.seek(0, io.SEEK_END):
                    raise InputError(_INCOMPLETE)
        if signature not in SIGNATURES[:2]:
            return
        file.seek(0)
        try:
            netcdf_file(file, mmap=isinstance(source, Path)).close()
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(_INCOMPLETE) from error


def _least_header(file: xr.Dataset) -> int:
    """The bytes of a CDF-5 header, in which each name and attribute is padded to four."""

    def padded(item: Any) -> int:
        return -(-(len(item) if isinstance(item, str) else np.asarray(item).nbytes) // 4) * 4

    def of_attrs(attrs: dict) -> int:
        return 12 + sum(20 + padded(name) + padded(item) for name, item in attrs.items())

    dims = sum(16 + padded(dim) for dim in file.dims)
    each = (36 + padded(n) + 8 * v.ndim + of_attrs(v.attrs) for n, v in file.variables.items())
    return 36 + dims + of_attrs(file.attrs) + sum(each)


def _group(
    groups: dict[str, xr.Dataset], options: Options, notes: list[str]
) -> tuple[xr.Dataset, Options]:
    """The group to read, with its parents' coordinates. `value` may be a path: "model/tas"."""
    joined = {}
    for path, group in groups.items():
        for parent in PurePosixPath(path).parents:
            above = groups[str(parent)].coords.variables.items()
            fitting = {n: v for n, v in above if v.sizes.items() <= group.sizes.items()}
            group = group.assign_coords({n: v for n, v in fitting.items() if n not in group})
            bounds = {v.attrs.get("bounds") for v in fitting.values()} - {*group.variables}
            group = group.assign(
                {n: v for n, v in groups[str(parent)].variables.items() if n in bounds}
            )
        joined[path] = group
    paths = {
        f"{path}/{name}".lstrip("/"): path
        for path, group in joined.items()
        if options.time or _times_in(group)
        for name in _values_in(group)
    }
    holders = list(dict.fromkeys(paths.values())) or ["/"]
    if holders == ["/"]:
        return joined["/"], options
    if len(options.value) == 1:
        wanted = str(options.value[0]).strip("/")
        alike = [path for path in paths if path.casefold().endswith(f"/{wanted.casefold()}")]
        path = (
            alike[0]
            if len(alike) == 1 and wanted not in paths
            else _named(wanted, [*paths], "value")
        )
        holders, options = [paths[path]], replace(options, value=[path.rpartition("/")[2]])
    if len(holders) > 1:
        raise InputError(
            f"several groups hold series; choose value= (--value) from {listing(paths)}"
        )
    notes.append(f"group {holders[0]}")
    return joined[holders[0]], options


def _label(coordinate: xr.DataArray) -> xr.Variable:
    packed = any(key in coordinate.attrs for key in cf.PACKING)
    variable = (cf.decoded(coordinate) if packed else coordinate).variable.copy(deep=False)
    variable.attrs = {k: v for k, v in variable.attrs.items() if k not in _ABOUT_STORAGE}
    return variable


def _named(wanted: Any, names: list[str], option: str) -> str:
    by_key = {str(i + 1): name for i, name in enumerate(names)}
    by_key |= {name.casefold(): name for name in names} | {name: name for name in names}
    found = by_key.get(str(wanted)) or by_key.get(str(wanted).casefold())
    if found is None:
        raise InputError(f"{option}= (--{option}) {wanted!r} is not among {listing(names)}")
    return found


def _times_in(file: xr.Dataset) -> list[str]:
    names = [str(name) for name, variable in file.variables.items() if variable.ndim == 1]
    found = [name for name in names if name.casefold() in ("time", "year", "years", "age")]
    return found + [name for name in names if " since " in str(file[name].attrs.get("units"))]


def _values_in(file: xr.Dataset) -> list[str]:
    """Numeric variables, less those that describe others."""
    describing = " ".join(
        str(variable.attrs.get(key, ""))
        for variable in file.variables.values()
        for key in ("bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms")
    ).split()
    numeric = (str(name) for name, array in file.data_vars.items() if array.dtype.kind in "iuf")
    return [name for name in numeric if name not in describing and file[name].ndim]


def _time_variable(file: xr.Dataset, options: Options) -> xr.DataArray:
    names = [str(name) for name, variable in file.variables.items() if variable.ndim == 1]
    if options.time:
        return file[_named(options.time[0], names, "time")]
    if not (found := _times_in(file)):
        raise InputError(f"found no time coordinate; choose time= (--time) from {listing(names)}")
    return file[min(found, key=lambda name: name not in file.dims)]


def _variable(file: xr.Dataset, time: Any, options: Options) -> xr.DataArray:
    names = [name for name in _values_in(file) if time in file[name].dims]
    if len(options.value) > 1:
        raise InputError("value= (--value) takes one variable of a NetCDF file")
    if options.value:
        return file[_named(options.value[0], names, "value")]
    names = [name for name in names if not re.search(r"bounds|bnds|^(time|year|age)$", name, re.I)]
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


def _along_years(
    array: xr.DataArray, time: xr.DataArray, years: np.ndarray, options: Options
) -> xr.DataArray:
    dim = time.dims[0]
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
    values = _without_marks(cf.decoded(array.load()).to_numpy(), options.missing)
    if np.isinf(values).any():
        raise InputError(f"{array.name!r} has infinite values; list them in missing= (--missing)")
    # A file that declares its missing value needs no guess at one.
    if all(pd.isna(np.ravel(array.attrs.get(key, np.nan))).all() for key in _ABOUT_STORAGE[:2]):
        values = mask_sentinels(values, options.missing, notes)
    return _tidy(array, values)


def _masked_lazily(array: xr.DataArray, options: Options) -> xr.DataArray:
    values = cf.decoded(array).data.map_blocks(_without_marks, options.missing, dtype=np.float64)
    return _tidy(array, values)


def _without_marks(values: np.ndarray, missing: list[str]) -> np.ndarray:
    marks = np.array([to_number(mark, ".") for mark in missing], float)
    # Compared in the file's precision, where -99.9 is not the float64 -99.9.
    marked = np.isin(values, marks.astype(values.dtype) if values.dtype.kind == "f" else marks)
    widened = values.astype(np.float64)
    widened[marked | is_unwritten(widened)] = np.nan
    return widened
