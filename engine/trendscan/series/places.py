"""What is known of each series in a batch: its properties, and the area that it stands for."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError, brief
from trendscan.spec import choice
from trendscan.sweeps import Axis, spread

LATITUDES = ("lat", "latitude", "rlat")


def per_series(argument: str, given: Any, axis: Axis) -> np.ndarray:
    """One number for each series, from a coordinate's name or from values. NaN is allowed."""
    if isinstance(given, str):
        if not axis.coords:
            raise InputError(f"{argument} is {given!r}, but y has no coordinates; give numbers.")
        given = xr.as_variable(axis.coords[choice(argument, given, axis.coords)])
    elif isinstance(given, pd.Series) and len(axis.dims) == 1:
        given = xr.DataArray(given.to_numpy(), {axis.dims[0]: given.index.to_numpy()})
    if isinstance(given, xr.DataArray):
        shared = {dim for dim in given.indexes if dim in axis.coords}
        given = given.reindex({dim: xr.as_variable(axis.coords[str(dim)]).values for dim in shared})
    labelled = isinstance(given, xr.DataArray | xr.Variable)
    dims = tuple(map(str, given.dims)) if labelled else axis.dims
    try:
        values = np.asarray(given, float)
    except TypeError, ValueError:
        raise InputError(
            f"{argument} holds {brief(np.ravel(given)[0])}; give numbers. For groups of stations, "
            "pool each in turn, or give 1 for those in a group and 0 for the rest."
        ) from None
    sizes = dict(zip(axis.dims, axis.shape, strict=True))
    if values.shape != tuple(sizes.get(dim) for dim in dims) or np.isinf(values).any():
        raise InputError(
            f"{argument} has the shape {values.shape}, and y's series {sizes}; give one finite "
            "number for each series."
        )
    return spread(values, Axis(dims, values.shape), axis)


def area_weights(axis: Axis) -> np.ndarray | None:
    """For a grid with a dimension of latitude. Its cells reach halfway to their neighbours."""
    dim = next((dim for dim in axis.dims if dim.lower() in LATITUDES and dim in axis.coords), None)
    if dim is None:
        return None
    degrees = xr.as_variable(axis.coords[dim]).values
    if degrees.dtype.kind not in "fiu" or len(degrees) < 2 or np.abs(degrees).max() > 90:
        return None
    order = np.argsort(degrees)
    padded = np.pad(degrees[order] * 1.0, 1, "reflect", reflect_type="odd")
    edges = np.radians(((padded[1:] + padded[:-1]) / 2).clip(-90, 90))
    return spread(np.diff(np.sin(edges))[np.argsort(order)], Axis((dim,), degrees.shape), axis)
