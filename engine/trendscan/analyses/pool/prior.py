"""What other stations say of one station's rate."""

import json
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError, suggestion
from trendscan.grid.priors import Normal


def from_stations(stations: Any, without: Any = None) -> Normal:
    """A prior for `slope`: the rate of one more station of a network.

    It is centred on the regional trend, and is as wide as that trend's error and the stations'
    spread together. Stations share their weather, so where the years are the same ones, the prior
    is not wholly independent of the record it is for; `pool`'s `station_trend` allows for that.

    Args:
        stations: A batch, or a result of `pool`.
        without: The label of a station to leave out: the one that the prior is for.
    """
    from scipy.special import ndtri

    from trendscan.analyses.pool.call import pool

    is_result = isinstance(stations, xr.Dataset) and stations.attrs.get("analysis") == "pool"
    if without is not None:
        stations = _without(stations, without)
    pooled = stations if is_result else pool(stations)
    level = json.loads(pooled.attrs["settings"])["level"]
    error = (pooled.trend_upper - pooled.trend_lower) / (2 * ndtri(0.5 + level / 2))
    return Normal(float(pooled.trend), float(np.hypot(error, pooled.slope_sd)))


def _without(stations: Any, label: Any) -> xr.DataArray:
    if not isinstance(stations, xr.DataArray) or stations.ndim != 2:
        raise InputError("without needs the stations themselves, as a DataArray [station, time].")
    (dim,) = set(stations.dims) - {"time"}
    labels = stations[dim].values.astype(str)
    if str(label) not in labels:
        raise InputError(f"without is {label!r}; {suggestion(str(label), labels.tolist())}")
    return stations.isel({dim: labels != str(label)})
