"""Mann-Kendall and Sen's slope, on the real time axis."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.sen import sen_slopes
from trendscan.errors import InputError
from trendscan.marginal import classical
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime, client_for_chunks
from trendscan.series.batch import Batch
from trendscan.spec import FRACTION, choices, number
from trendscan.study.plan import ENDS, Plan
from trendscan.study.study import Study

MAX_KENDALL_LENGTH = 200_000
OUTPUTS = ("s", "variance", "z", "p_value", "tau")


def mann_kendall(
    y: Any,
    extras: str | Sequence[str] = (),
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The two-sided Mann-Kendall test, with ties allowed for. It assumes white noise.

    Args:
        y: One series or a batch, of up to 200,000 times.
        extras: "sen" adds `sen_slope`, the median of the slopes between all pairs, per year.
            "interval" adds that with its confidence interval (Sen 1968).
        level: The interval's confidence.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        Kendall's `s`, its `variance`, `z`, `p_value`, `tau` (tau-a) and `status`.

    Example:
        >>> result = mann_kendall([1, 3, 2, 5], extras="sen")
        >>> int(result.s), round(float(result.sen_slope), 4)
        (4, 1.1667)
    """
    batch = Batch(y, frequency, client=client_for_chunks(options))
    settings = {"extras": extras, "level": level, "frequency": frequency}
    study, level = Study("mann_kendall", settings, options, batch), number("level", level, FRACTION)
    wanted = choices("extras", extras, ["sen", "interval"])
    return study.run(plan_mann_kendall(batch.time, study.runtime, wanted, level))


def require_few_pairs(times: int) -> None:
    if times > MAX_KENDALL_LENGTH:
        raise InputError(
            f"y has {times:,} times, and Mann-Kendall compares every pair of up to "
            f"{MAX_KENDALL_LENGTH:,}; average y into longer periods, or use compare alone."
        )


def plan_mann_kendall(
    time: np.ndarray, runtime: Runtime, extras: tuple[str, ...], level: float
) -> Plan:
    from scipy.special import ndtri

    require_few_pairs(len(time))
    ends = ENDS if "interval" in extras else ENDS[: len(extras)]

    def compute(values: np.ndarray) -> Arrays:
        length, axes = padded_length(len(time), len(values)), {"series": len(values)}
        inputs = {"values": Along("series", pad(values, length, np.nan))}
        job = Job(classical.mann_kendall, axes, inputs, footprint=6 * length, passes=length / 6)
        found = run(job, runtime)
        if not extras:
            return found
        margin = ndtri(0.5 + level / 2) * np.sqrt(found["variance"]) if len(ends) > 1 else None
        slopes = sen_slopes(time[None], values, runtime, margin)
        return found | {f"sen_slope{end}": slopes[:, n] for n, end in enumerate(ends)}

    return Plan(dict.fromkeys([*OUTPUTS, *(f"sen_slope{end}" for end in ends)], ()), compute, 3)
