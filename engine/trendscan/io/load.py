"""`load`: a bundled series, a file or standard input as a labelled array."""

import hashlib
import os
import sys
from dataclasses import fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray as xr

from trendscan.atomic import expanded
from trendscan.errors import InputError, suggestion
from trendscan.io import limits, netcdf
from trendscan.io.formats import read_table
from trendscan.io.numbers import pooled
from trendscan.io.options import Options, counted, listing
from trendscan.io.series import to_series

BUNDLED = ("hadcrut5", "nile", "washington-cherry", "swiss-cherry", "el-nino")
_BUNDLED_UNITS = {"hadcrut5": "deg C", "nile": "10^8 m^3", "el-nino": "deg C"}


def load(source: str | os.PathLike[str] = "hadcrut5", **reading: Any) -> xr.DataArray:
    """Read one series, or a batch, from a table, a NetCDF file or a Zarr store.

    Args:
        source: "hadcrut5", "nile", "washington-cherry", "swiss-cherry", "el-nino", a path, or
            "-" for standard input.
        **reading: Those listed last. Columns are given by name, in any letter case, or by
            position from 1.

    Returns:
        float64 values with NaN for gaps. `time` is the last dimension, sorted and in years.
        `attrs` holds `source`, `checksum`, `units` if known, and `reading`, which says what was
        read and what was left out.

    Raises:
        InputError: If the input is unreadable or ambiguous. The message names the remedy.

    Example:
        >>> load("nile", start=1900).sizes["time"]
        71
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source is a {type(source).__name__}; give a path or {listing(BUNDLED)}")
    for key in reading:
        if key not in (known := Options.__dataclass_fields__):
            raise InputError(f"an argument of load is {key!r}; {suggestion(key, known)}")
    options = Options(**reading)
    name = "standard input" if source == "-" else Path(source).name
    try:
        content, checksum = _open(source)
        if source in BUNDLED:
            options = replace(options, encoding="utf-8")
        series = _aggregated(content, options) if options.aggregation() else _read(content, options)
    except InputError as error:
        raise InputError(f"{name if source == '-' else source}: {error}") from error.__cause__
    if source in _BUNDLED_UNITS:
        series.attrs["units"] = _BUNDLED_UNITS[name]
    if options.units:
        series.attrs["units"] = options.units
    series.name = options.label or series.name
    return series.assign_attrs(source=name, checksum=checksum)


load.__doc__ = f"{load.__doc__}\n    Reading options:\n" + "".join(
    f"        {option.name}: {option.metadata['help']}\n" for option in fields(Options)
)


def _open(source: str | os.PathLike[str]) -> tuple[bytes | Path, str]:
    """Return the bytes, or the path of arrays, which may exceed memory; and a checksum."""
    try:
        if source == "-":
            content = _read_limited(sys.stdin.buffer)
        elif source in BUNDLED:
            content = files("trendscan.datasets").joinpath(f"{source}.csv").read_bytes()
        else:
            path = expanded(source)
            if any((path / name).is_file() for name in netcdf.ZARR_MARKS):
                return path.resolve(), _folder_checksum(path)
            with path.open("rb") as file:
                if path.is_file() and file.peek(4).startswith(netcdf.SIGNATURES):
                    return path.resolve(), hashlib.file_digest(file, "sha256").hexdigest()
                _check_bytes(path.stat().st_size)
                content = _read_limited(file)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"no such file; give a path or one of {listing(BUNDLED)}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', error)})") from error
    return content, hashlib.sha256(content).hexdigest()


def _folder_checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            digest.update(path.relative_to(folder).as_posix().encode())
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _read_limited(stream: BinaryIO) -> bytes:
    content = stream.read(limits.FILE_BYTES + 1)
    _check_bytes(len(content))
    if not content:
        raise InputError("it is empty")
    return content


def _check_bytes(size: int) -> None:
    limits.check_size(size, limits.FILE_BYTES, "bytes", "split it, or convert it to a NetCDF file")


def _aggregated(content: bytes | Path, options: Options) -> xr.DataArray:
    """A winter starts before its year, and a base period may lie anywhere, so more is read."""
    from trendscan.series.aggregate import aggregate

    wider = replace(options, start=options.start and options.start - 1)
    wider = replace(options, start=None, end=None) if options.base else wider
    annual = aggregate(_read(content, wider), **options.aggregation())
    annual = annual.isel(time=options.in_period(annual["time"].to_numpy()))
    return annual.assign_attrs(reading=f"{annual.attrs['reading']}; that leaves {_extent(annual)}")


def _read(content: bytes | Path, options: Options) -> xr.DataArray:
    notes: list[str] = []
    if isinstance(content, Path) or content.startswith(netcdf.SIGNATURES):
        series, columns = netcdf.read_netcdf(content, options, notes)
    elif options.chunks is not None:
        raise InputError("chunks= (--chunks) is for NetCDF and Zarr, and this is a table")
    else:
        table = read_table(content, options)
        series, columns = to_series(table, options)
        notes = table.notes
    notes = pooled(notes)
    notes[8:] = [f"and {len(notes) - 8} more such notes"] * (len(notes) > 8)
    return series.assign_attrs(reading="; ".join([f"{columns}, {_extent(series)}", *notes]))


def _extent(series: xr.DataArray) -> str:
    times = series["time"].to_numpy()
    period = f"{_time_label(times, 0)} to {_time_label(times, -1)}"
    batch = f"{series.size // len(times):,} series, " if series.ndim > 1 else ""
    if series.chunks is not None:
        return f"{period}: {batch}{counted(len(times), 'time')}, read as needed"
    known = ~np.isnan(series.to_numpy())
    count, empty = int(known.sum()), int((~known.any(axis=-1)).sum())
    if not count:
        raise InputError(f"{series.name!r} holds no values; choose another value= (--value)")
    gaps = series.size - count - empty * len(times)
    extent = f"{period}: {batch}{counted(count, 'value')}, {counted(gaps, 'gap')}"
    return extent + (f", {empty:,} series empty" if empty else "")


def _time_label(times: np.ndarray, place: int) -> str:
    if times.dtype.kind == "i":
        return str(times[place])
    if times[0] < 0 or not np.allclose(12 * times, np.round(12 * times), rtol=0, atol=1e-9):
        return f"{times[place]:.3f}"
    year, month = divmod(round(12 * times[place]), 12)
    return f"{year}-{month + 1:02}"
