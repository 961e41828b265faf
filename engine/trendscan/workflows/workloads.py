"""The standard workloads, for `trendscan bench` and for the benchmarks against other tools.

Each is one public call, from host arrays to a labelled result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import trendscan as ts
from trendscan.marginal.noise import WHOLE_STEPS, node_count

LENGTH = 164
AR1_COMPARISON: dict[str, Any] = {
    "models": ("constant", "linear", "hinge", "step"),
    "noise": ts.noise.AR1(),
    "min_segment": 3,
    "outliers": "keep",
}


class Workload(NamedTuple):
    """Attributes:
    call: Takes `RunOptions`.
    answer: The variable whose error is reported.
    items: How many of `unit` one call produces.
    flops: An estimate of the arithmetic in one call, counting exp or log as 20.
    given: The inputs, for a baseline.
    """

    call: Callable[..., xr.Dataset]
    answer: str
    items: int
    unit: str
    flops: float
    given: dict[str, Any]


def series(count: int, length: int = LENGTH) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, length)) + 0.005 * np.arange(length)


def _priors(side: int) -> Any:
    return ts.priors.Normal(np.linspace(0.3, 0.7, side), np.geomspace(0.01, 0.3, side))


def sweep(count: int = 2048, side: int = 32, length: int = LENGTH) -> Workload:
    values, prior = series(count, length), _priors(side)
    call = partial(ts.upticks, values, prior)
    return Workload(
        call, "prob_above", count * side**2, "posteriors", 0, {"values": values, "prior": prior}
    )


def emergence(count: int = 1024, side: int = 16, length: int = LENGTH) -> Workload:
    values, prior = series(count, length), _priors(side)
    call = partial(ts.upticks, values, prior, extras="first_detection")
    return Workload(
        call, "first_detection", count * side**2, "histories", 0, {"values": values, "prior": prior}
    )


def _walk_flops(widths: np.ndarray, grid: np.ndarray) -> float:
    """Per cell and step, for all the widths."""
    return float((2 * np.minimum(8 * widths / (grid[1] - grid[0]) + 1, len(grid)) + 2).sum())


def drift(count: int = 256, settings: int = 32, length: int = LENGTH) -> Workload:
    rises, grid = (np.diff(series(count, length)) > 0) * 1.0, np.arange(101) / 100
    widths = np.geomspace(0.002, 0.1, settings)
    call = partial(
        ts.track, rises, ts.likelihoods.Bernoulli(grid), ts.transitions.RandomWalk("p", widths)
    )
    flops = rises.size * len(grid) * _walk_flops(widths, grid)
    return Workload(
        call, "log_evidence", count * settings, "fits", flops, {"rises": rises, "widths": widths}
    )


def drift_2d(count: int = 16, settings: int = 32, length: int = LENGTH) -> Workload:
    values, mean, sd = series(count, length), np.linspace(-3, 4, 64), np.linspace(0.2, 3, 64)
    widths = np.geomspace(0.002, 0.1, settings) * np.ptp(mean)
    call = partial(
        ts.track,
        values,
        ts.likelihoods.Gaussian(mean, sd),
        ts.transitions.RandomWalk("mean", widths),
    )
    flops = values.size * 64**2 * (_walk_flops(widths, mean) + 25)
    given = {"values": values, "mean": mean, "sd": sd, "widths": widths}
    return Workload(call, "log_evidence", count * settings, "fits", flops, given)


def box(count: int = 256, side: int = 32, length: int = 30) -> Workload:
    values, axis = series(count, length), np.geomspace(0.1, 10, side)
    prior = ts.priors.Box(0.0, axis[::4], axis, axis)
    items = count * len(prior.gamma) * side**2
    call = partial(ts.evidence, values, "constant", prior)
    return Workload(
        call, "log_evidence", items, "evidences", 800 * items, {"values": values, "prior": prior}
    )


def compare(count: int = 4096, length: int = LENGTH, missing: float = 0) -> Workload:
    values = series(count, length)
    values[np.random.default_rng(1).random(values.shape) < missing] = np.nan
    flops = 2 * 90 * values.size * node_count(length, WHOLE_STEPS)
    call = partial(ts.compare, values, **AR1_COMPARISON)
    return Workload(call, "log_bayes_factor", count, "series", flops, {"values": values})


def compare_default(count: int = 1024, length: int = LENGTH, missing: float = 0) -> Workload:
    narrow = compare(count, length, missing)
    nodes = ts.noise.ARMA().nodes(node_count(length, WHOLE_STEPS), WHOLE_STEPS).log_weight.size
    call = partial(ts.compare, narrow.given["values"])
    return narrow._replace(call=call, flops=2 * 90 * count * length * nodes)


def power(count: int = 10_000, slopes: int = 8, longest: int = 100) -> Workload:
    source = ts.simulate.Trend(np.linspace(0, 0.14, slopes), 1, [0, 0.25, 0.5, 0.75])
    lengths = np.arange(10, longest + 1, 10)
    detector = ts.detectors.BayesFactor(10, noise=ts.noise.AR1())
    call = partial(ts.power, source, detector, lengths, count)
    items = count * slopes * 4 * len(lengths)
    flops = 150 * items * node_count(longest, WHOLE_STEPS)
    return Workload(
        call,
        "power",
        items,
        "tests",
        flops,
        {"source": source, "lengths": lengths, "replicates": count},
    )


def mann_kendall(count: int = 10_000, length: int = LENGTH) -> Workload:
    values = series(count, length)
    return Workload(
        partial(ts.mann_kendall, values),
        "z",
        count,
        "series",
        3 * count * length**2,
        {"values": values},
    )


def segments(count: int = 256, length: int = 120) -> Workload:
    values = series(count, length) + 3 * (np.arange(length) * 3 // length == 1)
    call = partial(ts.segments, values)
    return Workload(call, "change_probability", count, "series", 0, {"values": values})


def sensitivity(count: int = 256, length: int = LENGTH) -> Workload:
    """The default sweep of prior scales, over bootstrap replicates of one record."""
    call = partial(ts.sensitivity, series(1, length)[0], "compare", replicates=count)
    return Workload(call, "replicate_mean", count, "replicates", 0, {})


WORKLOADS: dict[str, Callable[..., Workload]] = {
    function.__name__: function
    for function in (
        sweep,
        emergence,
        drift,
        drift_2d,
        box,
        compare,
        compare_default,
        power,
        mann_kendall,
        segments,
        sensitivity,
    )
}
FLOAT64_ONLY = ("segments",)
