"""What does the network say as a whole?"""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.pool.region import NoOverlap, Region
from trendscan.analyses.pool.shared import CHANGING
from trendscan.errors import InputError, brief
from trendscan.marginal.noise import Noise
from trendscan.runtime.checkpoint import fingerprint
from trendscan.runtime.options import RunOptions, require_memory
from trendscan.series.batch import Batch
from trendscan.series.places import area_weights, per_series
from trendscan.series.status import STATUS_TEXT, Status, screen
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import FRACTION, NON_NEGATIVE, number, numbers
from trendscan.study import outliers as screening
from trendscan.study.parts import DEFAULT_NOISE, NoiseSweep
from trendscan.study.study import Study
from trendscan.sweeps import Axis

SHORTEST = 3  # values of a station
FEWEST_TIMES, MOST_TIMES = 6, 1500
COPIES = 16  # of the values, that the fit holds at once


def pool(
    y: Any,
    by: Any = None,
    weights: Any = None,
    *,
    noise: Noise | None = None,
    outliers: str = "aside",
    level: float = 0.95,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The regional trend of a network or a field, from a hierarchical model.

    Each station has its own level and slope, and all share a year effect that has memory. Records
    may start and end at different times. Dates finer than a year are averaged into years.

    Args:
        y: Two or more series of one quantity, in the same units.
        by: A property of the stations that their slopes may depend on, such as altitude: the name
            of a coordinate, a list of names, one number for each station, or a dict of those.
        weights: One for each station, or a coordinate's name, or "equal". By default the cells of
            a grid with a latitude are weighted by area, and other series equally.
        noise: That of the year effect; by default `ARMA()`.
        outliers: As in `compare`, for each station.
        level: The probability inside intervals.
        **options: See `RunOptions`.

    Returns:
        The regional `trend` a year, its `verdict` and `log_trend_factor`, from the
        `log_bayes_factor` of a shared line, step and hinge; whether the
        `verdict_holds` in slower noise; the spread of the stations' slopes, `slope_sd`; each
        `station_trend`, shrunk towards the region's from its `unpooled_trend`; and the `effect` on
        it of a unit of each property. These have intervals. Also the `regional_anomaly` and the
        number of `stations` at each time, the sd and lag-one correlation of the shared noise and
        of a station's own, and each station's `weight`, `status` and values `set_aside`.

    Example:
        >>> import trendscan as ts
        >>> round(float(pool(ts.load("swiss-cherry"), outliers="keep").trend), 1)
        -0.2
    """
    batch, noise = Batch(y), DEFAULT_NOISE if noise is None else noise
    if dims := NoiseSweep(noise).axis.dims:
        raise InputError(f"pool takes no sweep, and {dims[0]} is one; give one noise.")
    require_memory(8 * COPIES * batch.axis.size * len(batch.time), "this network", "coarsen it.")
    properties, (given, weighting) = _properties(by, batch), _weights(weights, batch)
    settings = {"by": _recorded(by, properties), "weights": _recorded(weights, given)}
    settings |= {"noise": noise, "outliers": outliers, "level": level}
    study = Study("pool", settings, options, batch)
    study.attrs["weighting"], level = weighting, number("level", level, FRACTION)
    if study.runtime.precision != "float64":
        raise InputError("precision is 'float32', too coarse for pool's sums; leave it out.")
    values, table = batch.values(), np.reshape([*properties.values()], (-1, batch.axis.size)).T
    status = screen(values, SHORTEST, must_vary=True)
    status[(status == Status.OK) & (np.isnan(table).any(1) | (given == 0))] = Status.LEFT_OUT
    used = status == Status.OK
    if used.sum() < 2 + len(properties):
        raise InputError(
            f"y has {used.sum()} usable series, and pool needs {2 + len(properties)} or more; "
            "use analyse for one."
        )
    each = {"weight": np.where(used, given, 0) / given[used].mean(), "status": STATUS_TEXT[status]}
    values, aside = values[used], screening.nothing_aside(len(values))
    if screening.sets_aside(outliers):
        values, found = screening.screened(batch.times, values, FEWEST_TIMES, study.runtime)
        for name in aside:
            aside[name][used] = found[name]
    counts = np.count_nonzero(~np.isnan(values), 0)
    _check_design(int((counts > 0).sum()), table[used])
    try:
        times = TimeAxis(batch.time[counts > 0])
        region = Region(times, values[:, counts > 0], given[used], table[used], study.runtime)
    except NoOverlap:
        raise InputError(
            "y's series hardly share a time, so a year's effect cannot be told from a station's; "
            "give records that overlap, or one value a year with ts.aggregate (--statistic mean)."
        ) from None
    whole = region.summary(noise, level)
    for name, found_for_used in region.stations(whole, level).items():
        each[name] = np.full(len(used), np.nan)
        each[name][used] = found_for_used
    by_time = {"regional_anomaly": np.full(len(counts), np.nan), "stations": counts}
    by_time["regional_anomaly"][counts > 0] = region.anomalies()
    effects = region.effects(level) | {"property_mean": region.centres} if properties else {}
    outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(whole, ())
    outputs["log_bayes_factor"] = (Axis.over("model", CHANGING),)
    outputs |= dict.fromkeys(effects, (Axis.over("property", [*properties]),))
    outputs |= dict.fromkeys(by_time, (Axis.over("time", batch.time),))
    of_region = {name: np.asarray(one) for name, one in (whole | effects | by_time).items()}
    of_stations = study.label(dict.fromkeys(each, ()) | screening.OUTPUTS, each | aside, batch.axis)
    return study.label(outputs, of_region).merge(of_stations, combine_attrs="override")


def _check_design(times: int, properties: np.ndarray) -> None:
    if not FEWEST_TIMES <= times <= MOST_TIMES:
        raise InputError(
            f"y has values at {times:,} times, and pool takes {FEWEST_TIMES} to {MOST_TIMES:,}; "
            "give another period, or one value a year with ts.aggregate (--statistic mean)."
        )
    spreads = np.ptp(properties, axis=0)
    centred = (properties - properties.mean(0)) / np.where(spreads > 0, spreads, np.inf)
    if properties.size and np.linalg.matrix_rank(centred, 1e-8) < properties.shape[1]:
        raise InputError("by is the same at every station, or repeats a property; leave it out.")


def _properties(by: Any, batch: Batch) -> dict[str, np.ndarray]:
    if by is None:
        return {}
    if isinstance(by, list | tuple) and all(isinstance(name, str) for name in by):
        by = {name: name for name in by}
    if not isinstance(by, Mapping):
        by = {by if isinstance(by, str) else getattr(by, "name", None) or "property": by}
    return {str(name): per_series("by", one, batch.axis) for name, one in by.items()}


def _weights(weights: Any, batch: Batch) -> tuple[np.ndarray, str]:
    if weights is None and (areas := area_weights(batch.axis)) is not None:
        return areas, "by area"
    if weights is None or (isinstance(weights, str) and weights == "equal"):
        return np.ones(batch.axis.size), "equally"
    given = np.nan_to_num(per_series("weights", weights, batch.axis))
    if not numbers("weights", given, NON_NEGATIVE).any():
        raise InputError(f"weights is {brief(weights)}, all 0; give some above 0.")
    return given / given.max(), "as given"


def _recorded(given: Any, values: Any) -> Any:
    named = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    plain = given is None or isinstance(given, str) or named
    return given if plain else {"digest": fingerprint(values)}
