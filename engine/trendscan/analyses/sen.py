"""Sen's slope and its interval, for rows with gaps."""

from functools import partial

import numpy as np

from trendscan.analyses.slope_selection import LONGEST, slopes_at
from trendscan.marginal.pair_slopes import middle_ranks, ranked_slopes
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
    if length > LONGEST:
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
    time, values = gaps_last(time, values)
    step = max(1, tuning.SELECTED_FLOATS // length)

    def some(start: int) -> np.ndarray:
        rows = slice(start, start + step)
        return slopes_at(time[rows] if len(time) > 1 else time, values[rows], ranks[rows])

    return np.concatenate([*in_threads(some, range(0, len(values), step), workers)])


def gaps_last(time: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both, as floats with NaN at the end for each gap. `time` keeps one row where it can."""
    if not (missing := np.isnan(values)).any():
        return time * 1.0, values
    order = np.argsort(missing, 1, kind="stable")
    values = np.take_along_axis(values, order, 1)
    return np.take_along_axis(time, order, 1) + 0 * values, values


def _searched(time: np.ndarray, values: np.ndarray, taus: np.ndarray) -> list[float]:
    """The slopes whose removal leaves these values of Kendall's tau, in O(n) memory."""
    from scipy.optimize import brentq
    from scipy.stats import kendalltau

    seen = ~np.isnan(values)
    time, values = time[seen] - time[0], values[seen] - values[seen].mean()
    reach = 2 * np.abs(np.diff(values) / np.diff(time)).max()

    def excess(tau: float, slope: float) -> float:
        return np.nan_to_num(kendalltau(time, values - slope * time).statistic) - tau

    roots = [
        brentq(partial(excess, tau), -reach, reach, xtol=reach * 1e-15, rtol=1e-10, maxiter=200)
        for tau in taus
    ]
    return [root if abs(root) > reach * 1e-13 else 0.0 for root in roots]  # where ties pile up
