"""Results to files, and back from the formats that keep everything."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from trendscan.atomic import PathLike, expanded, replacing
from trendscan.errors import InputError
from trendscan.io import labels
from trendscan.io.export import to_table, write_csv, write_parquet, write_xlsx

__all__ = ["check_format", "open_result", "save", "to_json", "to_table"]

FORMAT_VERSION = 1
_VERSION_KEY = "trendscan_format"


def save(result: xr.Dataset, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a result atomically, in the format that the extension names.

    Args:
        result: What an analysis returned.
        path: A file ending in .nc, .json or .zarr, which `open_result` reads back, or in .csv,
            .xlsx or .parquet.
        inputs: Files that must not be replaced.

    Raises:
        InputError: If the format is unknown or too small, or the file cannot be written.
    """
    if not isinstance(result, xr.Dataset):
        raise InputError(f"result is a {type(result).__name__}; give a Dataset, then the path")
    check_format(path)
    with replacing(path, inputs) as draft:
        _WRITERS[draft.suffix.lower()](result, draft)


def check_format(path: PathLike) -> None:
    """Refuse a path whose extension names no format that `save` writes."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise InputError(f"cannot tell the format of {path}; end it in {', '.join(_WRITERS)}")
    _require_library(path)


def _require_library(path: PathLike) -> None:
    if Path(path).suffix.lower() == ".zarr" and find_spec("zarr") is None:
        raise InputError("a Zarr store needs zarr: pip install 'trendscan[zarr]'")


def open_result(path: PathLike) -> xr.Dataset:
    """Open a result that `save` wrote as NetCDF, JSON or Zarr.

    Raises:
        InputError: If the file is not such a result, or is in a newer format.
    """
    file = expanded(path)
    reader = _READERS.get(file.suffix.lower())
    if reader is None:
        raise InputError(
            f"cannot open {path}: only results saved as .nc, .json or .zarr open again"
        )
    _require_library(path)
    try:
        return labels.restored(reader(file))
    except (OSError, InputError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot open {path}: {cause}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"cannot open {path}: damaged, or not a trendscan result") from error


def to_json(result: xr.Dataset) -> str:
    """Return a result as strict JSON: NaN is null, infinities are "Infinity" and "-Infinity"."""
    result = labels.storable(result)
    document = {
        _VERSION_KEY: FORMAT_VERSION,
        "attrs": _encode_attrs(result.attrs),
        "coords": {name: _encode(array) for name, array in result.coords.items()},
        "data_vars": {name: _encode(array) for name, array in result.data_vars.items()},
    }
    return json.dumps(document, allow_nan=False)


def _encode(array: xr.DataArray) -> dict[str, Any]:
    values = array.to_numpy()
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "backslashreplace")
    cells = values.astype(str if values.dtype.kind in "Mm" else object)
    if values.dtype.kind == "f":
        cells[np.isnan(values)] = None
        cells[np.isposinf(values)] = "Infinity"
        cells[np.isneginf(values)] = "-Infinity"
    return {
        "dims": array.dims,
        "shape": array.shape,
        "dtype": "str" if values.dtype.kind == "U" else values.dtype.name,
        "attrs": _encode_attrs(array.attrs),
        "data": cells.tolist(),
    }


def _decode(entry: dict[str, Any]) -> xr.Variable:
    cells = entry["data"]
    if entry["dtype"].startswith("timedelta"):  # such as "86400 seconds"
        cells = [text if text == "NaT" else int(text.split()[0]) for text in np.ravel(cells)]
    values = np.array(cells, dtype=entry["dtype"])
    if values.size > math.prod(entry["shape"]):  # 0.1.0 wrote a stacked dimension as tuples
        values = np.fromiter(map(tuple, values), object)
    values = values.reshape(entry["shape"])
    return xr.Variable(entry["dims"], values, _decode_attrs(entry["attrs"]))


def _native(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: item.tolist() if hasattr(item, "tolist") else item for key, item in attrs.items()}


def _encode_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    # Attributes have no dtype, so a tag tells the number NaN from the text "nan".
    return {
        key: {"float": str(item)} if isinstance(item, float) and not math.isfinite(item) else item
        for key, item in _native(attrs).items()
    }


def _decode_attrs(attrs: dict[str, Any]) -> dict[str, Any]:
    return {
        key: float(item["float"]) if isinstance(item, dict) else item for key, item in attrs.items()
    }


def _check_version(version: Any) -> None:
    if version is None:
        raise InputError("it is not a trendscan result; ts.load reads data files")
    if version > FORMAT_VERSION:
        raise InputError(
            f"it has format version {version}, and this trendscan reads up to {FORMAT_VERSION}; "
            "upgrade trendscan"
        )


def _write_json(result: xr.Dataset, path: Path) -> None:
    path.write_text(to_json(result) + "\n", encoding="utf-8")


def _read_json(path: Path) -> xr.Dataset:
    document = json.loads(path.read_bytes())
    _check_version(document.get(_VERSION_KEY))
    return xr.Dataset(
        {name: _decode(entry) for name, entry in document["data_vars"].items()},
        {name: _decode(entry) for name, entry in document["coords"].items()},
        _decode_attrs(document["attrs"]),
    )


def _stamped(result: xr.Dataset) -> xr.Dataset:
    return labels.storable(result).drop_encoding().assign_attrs({_VERSION_KEY: FORMAT_VERSION})


def _write_zarr(result: xr.Dataset, path: Path) -> None:
    """The workers write a lazy result's chunks. Format 2 has a settled type for text."""
    import zarr

    stamped = _stamped(result)
    for variable in stamped.variables.values():
        if variable.chunks:  # Zarr's are all of one size
            variable.data = variable.data.rechunk(variable.data.chunksize)
    stamped.to_zarr(path, zarr_format=2, write_empty_chunks=True)
    # Zarr would read a missing chunk as zeros.
    if any(one.nchunks_initialized < one.nchunks for one in zarr.open_group(path).array_values()):
        raise InputError("the workers wrote to disks of their own; choose a path that all share")


def _write_netcdf(result: xr.Dataset, path: Path) -> None:
    stamped = _stamped(result).compute()
    try:
        stamped.to_netcdf(path, engine="netcdf4")
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot write this result as NetCDF ({error}); try .json") from error


def _read_dataset(engine: str, path: Path) -> xr.Dataset:
    # Units such as "days" describe plain numbers here, except in labels that xarray encoded.
    with xr.open_dataset(path, engine=engine, decode_times=False, decode_timedelta=False) as file:
        _check_version(file.attrs.pop(_VERSION_KEY, None))
        result = file.load().drop_encoding()
    for name, one in list(result.coords.items()):
        is_date = " since " in str(one.attrs.get("units")) and "calendar" in one.attrs
        if is_date or str(one.attrs.get("dtype")).startswith("timedelta"):
            result[name] = xr.decode_cf(xr.Dataset({"labels": one.variable.to_base_variable()}))[
                "labels"
            ].variable
    result.attrs = _native(result.attrs)
    return result


_WRITERS: dict[str, Callable[[xr.Dataset, Path], None]] = {
    ".nc": _write_netcdf,
    ".csv": write_csv,
    ".xlsx": write_xlsx,
    ".parquet": write_parquet,
    ".json": _write_json,
    ".zarr": _write_zarr,
}
_READERS: dict[str, Callable[[Path], xr.Dataset]] = {
    ".nc": partial(_read_dataset, "netcdf4"),
    ".zarr": partial(_read_dataset, "zarr"),
    ".json": _read_json,
}
