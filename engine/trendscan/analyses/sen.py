"""Sen's slope and its interval, for rows with gaps."""

from functools import partial

import numpy as np

from trendscan.marginal.pair_slopes import middle_ranks, pair_changes, ranked_slopes
from trendscan.runtime import tuning
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Job, pad, padded_length
from trendscan.runtime.options import Runtime
from trendscan.runtime.placement import placed
from trendscan.runtime.threads import in_threads


def sen_slopes(
    time: np.ndarray, values: np.ndarray, runtime: Runtime, margin: np.ndarray | None = None
) -> np.ndarray:
    """[series, 1]: the median slope between pairs. `time` is [series or 1, time].

    With a `margin` on each series' Kendall's S, two more columns hold the ends of its interval.
    """
    counts = np.count_nonzero(~np.isnan(values), 1)
    ranks, pairs = np.asarray(middle_ranks(counts))[:, None], (counts * (counts - 1) // 2)[:, None]
    if margin is not None:
        ends = np.round((pairs + np.outer(margin, [-1, 1])) / 2).astype(int) + np.array([0, 1])
        ranks = np.concatenate([ranks, ends.clip(1, pairs)[..., None].repeat(2, 2)], 1)
    length, workers = values.shape[1], runtime.host_workers
    if (listed := length * (length - 1) // 2) > tuning.LISTED_PAIRS:
        taus = 1 - (ranks.sum(2) - 1) / pairs
        each = zip(np.broadcast_to(time, values.shape), values, taus, strict=True)
        return np.array([*in_threads(lambda one: _searched(*one), [*each], workers)])
    if not runtime.hardware.is_cpu:
        padded = padded_length(length, len(values))
        given = {
            "values": pad(values, padded, np.nan),
            "time": pad(time - 1.0 * time[:, :1], padded),
        }
        inputs = {name: Along("series", a, True) for name, a in (given | {"ranks": ranks}).items()}
        job = Job(ranked_slopes, {"series": len(values)}, inputs, footprint=padded**2 / 2)
        if not placed(job, runtime).hardware.is_cpu:
            return run(job, runtime)["slopes"]
    spans, step = pair_changes(time * 1.0) if len(time) == 1 else None, max(1, 2**18 // listed)

    def some(start: int) -> np.ndarray:
        rows = slice(start, start + step)
        slopes = pair_changes(values[rows])
        slopes /= pair_changes(time[rows]) if spans is None else spans
        if counts[rows].min() < length:
            slopes[np.isnan(slopes)] = np.inf
        return _selected(np.asarray(slopes), ranks[rows])

    return np.concatenate([*in_threads(some, range(0, len(values), step), workers)])


def _selected(slopes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """On a CPU, NumPy selects several times faster than `ranked_slopes` searches."""
    found, keys = np.empty(ranks.shape[:2]), ranks[..., 0] + ranks[..., 1]
    for column, wanted in enumerate(keys.T):
        for key in np.unique(wanted):
            rows, upper = wanted == key, (key - 1) // 2
            alike = slopes if rows.all() else slopes[rows]
            alike.partition(upper)
            lower = alike[:, :upper].max(1) if key % 2 else alike[:, upper]
            found[rows, column] = (lower + alike[:, upper]) / 2
    return found


def _searched(time: np.ndarray, values: np.ndarray, taus: np.ndarray) -> list[float]:
    """The slopes whose removal leaves these values of Kendall's tau, in O(n) memory."""
    from scipy.optimize import brentq
    from scipy.stats import kendalltau

    seen = ~np.isnan(values)
    time, values = time[seen] - time[0], values[seen] - values[seen].mean()
    reach = 2 * np.abs(np.diff(values) / np.diff(time)).max()

    def excess(tau: float, slope: float) -> float:
        return np.nan_to_num(kendalltau(time, values - slope * time).statistic) - tau

    return [
        brentq(partial(excess, tau), -reach, reach, xtol=reach * 1e-15, rtol=1e-10, maxiter=200)
        for tau in taus
    ]
