"""Mann-Kendall and Sen's slope, on the real time axis."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal import classical
from trendscan.runtime import tuning
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime, cores
from trendscan.runtime.placement import placed
from trendscan.runtime.threads import in_threads
from trendscan.series.batch import Batch
from trendscan.spec import choices
from trendscan.study.plan import Plan
from trendscan.study.study import Study

MAX_KENDALL_LENGTH = 200_000


def mann_kendall(
    y: Any,
    extras: str | Sequence[str] = (),
    *,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The two-sided Mann-Kendall test, with ties allowed for. It assumes white noise.

    Args:
        y: One series or a batch, of up to 200,000 times.
        extras: "sen" adds `sen_slope`, the median of the slopes between all pairs, per year.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        Kendall's `s`, its `variance`, `z`, `p_value`, `tau` and `status`.

    Example:
        >>> result = mann_kendall([1, 3, 2, 5], extras="sen")
        >>> int(result.s), round(float(result.sen_slope), 4)
        (4, 1.1667)
    """
    batch = Batch(y, frequency)
    study = Study("mann_kendall", {"extras": extras, "frequency": frequency}, options, batch)
    return study.run(
        plan_mann_kendall(batch.time, study.runtime, bool(choices("extras", extras, ["sen"])))
    )


def plan_mann_kendall(time: np.ndarray, runtime: Runtime, with_sen: bool) -> Plan:
    if len(time) > MAX_KENDALL_LENGTH:
        raise InputError(
            f"y has {len(time):,} times, and Mann-Kendall compares every pair of up to "
            f"{MAX_KENDALL_LENGTH:,}; average y into longer periods, or use compare alone."
        )

    def compute(values: np.ndarray) -> Arrays:
        length = padded_length(len(time), len(values))
        inputs = {"values": Along("series", pad(values, length, np.nan))}
        axes = {"series": len(values)}
        job = Job(classical.mann_kendall, axes, inputs, footprint=6 * length, passes=length / 6)
        found = run(job, runtime)
        return found | {"sen_slope": sen_slopes(time, values, runtime)} if with_sen else found

    names = ["s", "variance", "z", "p_value", "tau", *(["sen_slope"] if with_sen else [])]
    return Plan(dict.fromkeys(names, ()), compute, 3)


def sen_slopes(time: np.ndarray, values: np.ndarray, runtime: Runtime) -> np.ndarray:
    """A GPU searches for the median. On a CPU, NumPy selects it several times faster."""
    pairs = len(time) * (len(time) - 1) // 2
    if pairs > tuning.LISTED_PAIRS:
        return np.array([*in_threads(partial(_sen_by_search, time), [*values], cores())])
    padded = padded_length(len(time), len(values))
    inputs = {
        "values": Along("series", pad(values, padded, np.nan)),
        "time": pad(1.0 * (time - time[0]), padded),
    }
    job = Job(
        classical.sen_slopes, {"series": len(values)}, inputs, footprint=8 * padded, passes=padded
    )
    if not placed(job, runtime).hardware.is_cpu:
        return run(job, runtime)["sen_slope"]
    # Pairing each value with the one `lag` later, wrapping round, lists every pair in a rectangle.
    length, lags = len(time), len(time) // 2

    def changes(rows: np.ndarray) -> np.ndarray:
        doubled = np.concatenate([rows[:, 1:], rows[:, :lags]], 1)
        windows = np.lib.stride_tricks.sliding_window_view(doubled, length, 1)
        return (windows - rows[:, None]).reshape(len(rows), -1)[:, :pairs]

    spans, step = changes(time[None] * 1.0), max(1, 2**18 // pairs)

    def medians(start: int) -> np.ndarray:
        rows = values[start : start + step]
        slopes, counts = changes(rows), np.count_nonzero(~np.isnan(rows), 1)
        slopes /= spans
        if counts.min() < length:
            slopes[np.isnan(slopes)] = np.inf
        listed, found = counts * (counts - 1) // 2, np.empty(len(rows))
        for size in np.unique(listed):
            alike = slopes if (listed == size).all() else slopes[listed == size]
            alike.partition(size // 2)
            upper = alike[:, size // 2]
            found[listed == size] = (
                upper if size % 2 else (upper + alike[:, : size // 2].max(1)) / 2
            )
        return found

    return np.concatenate([*in_threads(medians, range(0, len(values), step), 2 * cores())])


def _sen_by_search(time: np.ndarray, values: np.ndarray) -> float:
    """The slope whose removal leaves as many pairs rising as falling, in O(n) memory."""
    from scipy.optimize import brentq
    from scipy.stats import kendalltau

    seen = ~np.isnan(values)
    time, values = time[seen] - time[0], values[seen] - values[seen].mean()
    reach = 2 * np.abs(np.diff(values) / np.diff(time)).max()

    def balance(slope: float) -> float:
        return np.nan_to_num(kendalltau(time, values - slope * time).statistic)

    return brentq(balance, -reach, reach, xtol=reach * 1e-15, rtol=1e-10, maxiter=200)
