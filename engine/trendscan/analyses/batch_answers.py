"""What `analyse` says of a batch as a whole."""

from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr

from trendscan.analyses.false_discovery import SharedNoise, false_discovery_share
from trendscan.marginal.noise import Noise
from trendscan.runtime.options import Runtime
from trendscan.series.batch import Batch
from trendscan.series.places import area_weights
from trendscan.series.time_axis import TimeAxis
from trendscan.study.on_workers import called_on_a_worker
from trendscan.study.plan import ENDS

MOST_SERIES, MOST_VALUES = 10_000, 2**21
UNLIKE = 10  # times the usual sd, beyond which a series is taken for another quantity
POOLED_TIMES = 400  # beyond which pooling is too slow to do unasked


class Sample:
    """The values that were analysed: every series', or a fixed random choice from a vast batch."""

    def __init__(self, batch: Batch) -> None:
        self.times, size = batch.times, batch.axis.size
        areas = area_weights(batch.axis)
        self.weights = np.ones(size) if areas is None else areas
        count = min(size, MOST_SERIES, max(2, MOST_VALUES // len(self.times)))
        self.rows = np.sort(np.random.default_rng(0).choice(size, count, replace=False))
        self.parts: list[Any] = []

    def add(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Threads may add different rows at once."""
        _, here, there = np.intersect1d(self.rows, rows, assume_unique=True, return_indices=True)
        self.parts.append((here, values[there]))


def batch_answers(
    sample: Sample, result: xr.Dataset, noise: Noise, level: float, runtime: Runtime, client: Any
) -> dict[str, Any]:
    """With a `client`, the sample's parts are on its workers, and one of those does the work."""
    names = ("log_trend_factor", *(f"trend{end}" for end in ENDS))
    figures = [result[name].data for name in names]
    parts, sample.parts = sample.parts, []  # futures travel as arguments, not inside the sample
    answer = partial(_answers, sample, noise, level, runtime)
    if client:
        return called_on_a_worker(client, answer, parts, figures)
    return answer([parts], figures)


def _answers(
    sample: Sample,
    noise: Noise,
    level: float,
    runtime: Runtime,
    parts: list[list[tuple[np.ndarray, np.ndarray]]],
    figures: list[np.ndarray],
) -> dict[str, Any]:
    from scipy.special import ndtri

    factors, trend, lower, upper = (figure.ravel().astype(float) for figure in figures)
    known = ~np.isnan(factors)
    used = known[sample.rows]
    if not used.any():
        return {"false_discovery_share": false_discovery_share(factors[known])}
    values = np.full((len(sample.rows), len(sample.times)), np.nan)
    for rows, added in chain(*parts):
        values[rows] = added
    values, weights = values[used], sample.weights[sample.rows[used]]
    shared = SharedNoise(sample.times.values, values, weights)
    reach = np.where(trend > 0, trend - lower, upper - trend)[known]
    scores = (
        ndtri(0.5 + level / 2) * trend[known] / np.maximum(reach, 1e-6 * abs(trend[known]) + 1e-300)
    )
    return _regional(sample.times, values, weights, noise, level, runtime) | {
        "false_discovery_share": false_discovery_share(factors[known], shared.worth(known.sum())),
        "field_p_value": shared.field_p_value(np.average(scores**2, weights=sample.weights[known])),
    }


def _regional(
    times: TimeAxis,
    values: np.ndarray,
    weights: np.ndarray,
    noise: Noise,
    level: float,
    runtime: Runtime,
) -> dict[str, Any]:
    """`pool`'s answer, or nothing where the series are no network of like annual records."""
    from trendscan.analyses.pool.region import NoOverlap, Region

    present = ~np.isnan(values).all(0)
    own = TimeAxis(times.values[present], times.is_calendar)
    annual = not times.within_years(values).any()
    scatter = np.sort(np.nanstd(values, 1))
    alike = scatter[-1] <= UNLIKE * scatter[(len(scatter) - 1) // 2]
    if (
        len(values) > 1
        and annual
        and alike
        and len(own) <= POOLED_TIMES
        and runtime.precision == "float64"
    ):
        with suppress(NoOverlap):
            region = Region(own, values[:, present], weights, np.empty((len(values), 0)), runtime)
            found = region.summary(noise, level)
            names = (
                "verdict",
                "verdict_holds",
                "log_trend_factor",
                *(f"trend{end}" for end in ENDS),
            )
            return {f"regional_{name}": found[name] for name in names} | {
                "regional_series": len(values)
            }
    return {}
