"""The tests that reviewers ask for beside Mann-Kendall. Each is a detector too."""

from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.mann_kendall import OUTPUTS, require_few_pairs
from trendscan.analyses.sen import gaps_last, sen_slopes
from trendscan.errors import InputError
from trendscan.marginal import serial_tests
from trendscan.marginal.regression import EXACT_FIT
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime, client_for_chunks
from trendscan.series.batch import Batch
from trendscan.series.records import spacing_of
from trendscan.series.status import Status
from trendscan.spec import whole
from trendscan.study.plan import Plan
from trendscan.study.study import Study

SHORTEST = 5
MOST_SEASONS = 366


class Packed(NamedTuple):
    """Rows with their gaps moved to the end. `time` and `step` have one row where they can."""

    values: np.ndarray
    time: np.ndarray
    step: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, values: np.ndarray) -> "Packed":
        time, values = gaps_last(time[None], values)
        return cls(values, time, spacing_of(np.diff(time), (~np.isnan(time)).sum(1))[0])

    @property
    def steps(self) -> np.ndarray:
        return (self.time - self.time[:, :1]) / self.step[:, None] + 1

    def tested(self, test: str, runtime: Runtime, **more: np.ndarray) -> Arrays:
        length = padded_length(self.values.shape[1], len(self.values))
        given = {"values": self.values, "steps": self.steps}
        given = {name: pad(a, length, np.nan) for name, a in given.items()} | more
        inputs, axes = {"given": Along("series", given, True)}, {"series": len(self.values)}
        found = run(Job(by_rows, axes, inputs, {"test": test}, 12 * length), runtime)
        p_value = np.exp(found["log_p_value"]) if "log_p_value" in found else found["p_value"]
        status = np.where(np.isnan(p_value), Status.NO_VARIANCE, Status.OK)
        return found | {"p_value": p_value, "status": status}


def by_rows(given: dict[str, Any], test: str) -> dict[str, Any]:
    """Kernel: a test of arrays that start with the series."""
    return serial_tests.TESTS[test](**{name: array.T for name, array in given.items()})


def _run(
    name: str,
    y: Any,
    frequency: str,
    options: RunOptions,
    outputs: tuple[str, ...],
    compute: Callable[[Packed, Runtime], Arrays],
) -> xr.Dataset:
    batch = Batch(y, frequency, client=client_for_chunks(options))
    study = Study(name, {"frequency": frequency}, options, batch)
    require_few_pairs(len(batch.time))
    plan = Plan(
        dict.fromkeys(outputs, ()),
        lambda values: compute(Packed.of(batch.time, values), study.runtime),
        SHORTEST,
        dtypes={"change_point": np.float64},
    )
    return study.run(plan)


def hamed_rao(y: Any, *, frequency: str = "annual", **options: Unpack[RunOptions]) -> xr.Dataset:
    """Mann-Kendall with Hamed and Rao's (1998) variance, which allows for memory in the ranks.

    Returns:
        `mann_kendall`'s outputs, with `sen_slope`. They are NaN where the variance is negative.

    Example:
        >>> import trendscan as ts
        >>> round(float(hamed_rao(ts.load("nile")).p_value), 4)
        0.0048
    """

    def compute(packed: Packed, runtime: Runtime) -> Arrays:
        slope = sen_slopes(packed.steps, packed.values, runtime)[:, 0]
        found = packed.tested("hamed_rao", runtime, slope=slope)
        return found | {"sen_slope": slope / packed.step}

    return _run("hamed_rao", y, frequency, options, (*OUTPUTS, "sen_slope"), compute)


def prewhitened(y: Any, *, frequency: str = "annual", **options: Unpack[RunOptions]) -> xr.Dataset:
    """Mann-Kendall on each value less the lag-one correlation times the last (von Storch 1995).

    A trend raises that correlation, so part of the trend goes too.

    Returns:
        `mann_kendall`'s outputs, and the correlation `rho`.
    """

    def compute(packed: Packed, runtime: Runtime) -> Arrays:
        return packed.tested("prewhitened", runtime)

    return _run("prewhitened", y, frequency, options, (*OUTPUTS, "rho"), compute)


def pettitt(y: Any, *, frequency: str = "annual", **options: Unpack[RunOptions]) -> xr.Dataset:
    """Pettitt's (1979) rank test for one shift in level. It assumes white noise.

    Returns:
        The statistic `k`, its approximate `p_value`, and the first time at the new level.

    Example:
        >>> import trendscan as ts
        >>> int(pettitt(ts.load("nile")).change_point)
        1899
    """

    def compute(packed: Packed, runtime: Runtime) -> Arrays:
        found = packed.tested("pettitt", runtime)
        return found | {"change_point": np.take_along_axis(packed.time, found["place"][:, None], 1)}

    return _run("pettitt", y, frequency, options, ("k", "p_value", "change_point"), compute)


def gls(y: Any, *, frequency: str = "annual", **options: Unpack[RunOptions]) -> xr.Dataset:
    """The line in AR(1) noise with an estimated `rho`, by iterated Cochrane-Orcutt, and its t test.

    Returns:
        `slope` per year with its `standard_error`; `t`, `p_value` and `rho`.
    """

    def compute(packed: Packed, runtime: Runtime) -> Arrays:
        centred = packed.values - packed.values[:, :1]
        unit = np.nanmax(np.abs(centred), 1)
        found = packed._replace(values=centred / unit[:, None]).tested("gls", runtime)
        found["status"][np.abs(found["t"]) > EXACT_FIT**-0.5] = Status.EXACT_FIT
        return found | {n: found[n] * unit / packed.step for n in ("slope", "standard_error")}

    outputs = ("slope", "standard_error", "t", "p_value", "rho")
    return _run("gls", y, frequency, options, outputs, compute)


def seasonal_mann_kendall(
    y: Any, period: int | None = None, **options: Unpack[RunOptions]
) -> xr.Dataset:
    """Mann-Kendall within each season, added up. It assumes that all values are independent.

    Args:
        y: One series or a batch, such as of monthly values. Nothing is averaged.
        period: The steps in a cycle. With dates it may be left out, and is those in a year.
        **options: See `RunOptions`.

    Returns:
        `mann_kendall`'s outputs.
    """
    batch = Batch(y, None, client=client_for_chunks(options))
    study = Study("seasonal_mann_kendall", {"period": period}, options, batch)
    if period is None and not (batch.times.is_calendar and batch.times.step < 1):
        raise InputError("period is missing, and y has no dates within years; give it, such as 12.")
    step = batch.times.step
    seasons = whole("period", round(1 / step) if period is None else period, 2, MOST_SEASONS)
    slots = np.round((batch.time - batch.time[0]) / (1 / seasons if period is None else step))
    if not np.diff(slots).all() or slots[-1] > 100 * len(slots):
        raise InputError(
            f"y's times do not fall one to each of {seasons} seasons; average it into months first."
        )
    cycles = int(slots[-1]) // seasons + 1
    require_few_pairs(cycles)

    def compute(values: np.ndarray) -> Arrays:
        length = padded_length(cycles, len(values) * seasons)
        table = np.full((len(values), length * seasons), np.nan)
        table[:, slots.astype(int)] = values
        inputs = {"values": Along("series", table.reshape(len(values), length, seasons))}
        kernel, floats = serial_tests.seasonal_mann_kendall, 6 * length * seasons
        found = run(Job(kernel, {"series": len(values)}, inputs, {}, floats), study.runtime)
        return found | {"status": np.where(found["variance"] > 0, 0, Status.NO_VARIANCE)}

    return study.run(Plan(dict.fromkeys(OUTPUTS, ()), compute, SHORTEST))
