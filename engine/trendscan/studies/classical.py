"""Least squares, Mann-Kendall and Sen's slope, on the real time axis."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal import classical
from trendscan.marginal.regression import EXACT_FIT
from trendscan.runtime.execute import in_threads, run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.spec import FRACTION, choices, number
from trendscan.studies.records import Group, over_groups
from trendscan.studies.series import Batch
from trendscan.studies.status import Status
from trendscan.studies.study import Plan, Study

MAX_KENDALL_LENGTH = 200_000
MAX_LISTED_PAIRS = 2**22


def least_squares(
    y: Any, *, level: float = 0.95, frequency: str = "annual", **options: Unpack[RunOptions]
) -> xr.Dataset:
    """The ordinary least-squares line and its two-sided t test, which assumes white noise.

    Returns:
        `slope` per year with its `standard_error`, `slope_lower` and `slope_upper`; `t`,
        `p_value`, `r_squared`, the `intercept` at time 0, and `status`.

    Example:
        >>> round(float(least_squares([1, 3, 2, 5]).slope), 6)
        1.1
    """
    batch = Batch(y, frequency)
    study = Study("least_squares", {"level": level, "frequency": frequency}, options, batch)
    return study.run(
        plan_least_squares(batch.time, study.runtime, number("level", level, FRACTION))
    )


def plan_least_squares(time: np.ndarray, runtime: Runtime, level: float) -> Plan:
    from scipy.special import stdtr, stdtrit

    def on_group(group: Group) -> Arrays:
        origin = Along("series", np.broadcast_to(group.origin, group.size))
        inputs = {"record": group.record_input(), "origin": origin}
        job = Job(
            classical.least_squares, {"series": group.size}, inputs, footprint=4 * group.length
        )
        found, dof = run(job, runtime), group.counts - 2
        slope, error = found["slope"] * group.unit, found["standard_error"] * group.unit
        margin = error * stdtrit(dof, (1 + level) / 2)
        return found | {
            "slope": slope,
            "standard_error": error,
            "slope_lower": slope - margin,
            "slope_upper": slope + margin,
            "intercept": found["intercept"] * group.unit + group.level,
            "p_value": 2 * stdtr(dof, -np.abs(found["t"])),
            "status": (1 - found["r_squared"] <= EXACT_FIT) * np.int8(Status.EXACT_FIT),
        }

    names = [
        "slope",
        "standard_error",
        "slope_lower",
        "slope_upper",
        "t",
        "p_value",
        "r_squared",
        "intercept",
    ]
    return Plan(dict.fromkeys(names, ()), lambda values: over_groups(time, values, on_group), 3)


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
        job = Job(classical.mann_kendall, {"series": len(values)}, inputs, footprint=6 * length)
        found = run(job, runtime)
        return found | {"sen_slope": sen_slopes(time, values, runtime)} if with_sen else found

    names = ["s", "variance", "z", "p_value", "tau"] + ["sen_slope"] * with_sen
    return Plan(dict.fromkeys(names, ()), compute, 3)


def sen_slopes(time: np.ndarray, values: np.ndarray, runtime: Runtime) -> np.ndarray:
    """NumPy selects a median several times faster than XLA sorts."""
    pairs = len(time) * (len(time) - 1) // 2
    if pairs > MAX_LISTED_PAIRS:
        return np.array([_sen_by_search(time, row) for row in values])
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

    return np.concatenate([*in_threads(medians, range(0, len(values), step), runtime.workers)])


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
