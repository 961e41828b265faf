"""The ordinary least-squares line."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.marginal import classical
from trendscan.marginal.regression import EXACT_FIT
from trendscan.models.noise.ar1 import white
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job
from trendscan.runtime.options import RunOptions, Runtime, client_for_chunks
from trendscan.series.batch import Batch
from trendscan.series.records import Records, Rules, over_records
from trendscan.series.status import Status
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import FRACTION, number
from trendscan.study.plan import Plan
from trendscan.study.study import Study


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
    batch = Batch(y, frequency, client=client_for_chunks(options))
    study = Study("least_squares", {"level": level, "frequency": frequency}, options, batch)
    return study.run(
        plan_least_squares(batch.time, study.runtime, number("level", level, FRACTION))
    )


def plan_least_squares(time: np.ndarray, runtime: Runtime, level: float) -> Plan:
    from scipy.special import stdtr, stdtrit

    def on_records(records: Records) -> Arrays:
        inputs, (counts, length, *_) = {"record": records.input, "noise": white()}, records.layout
        job = Job(classical.least_squares, {"series": records.size}, inputs, footprint=4 * length)
        found, dof, unit = run(job, runtime), counts - 2, np.asarray(records.record.unit)
        slope, error = found["slope"] * unit, found["standard_error"] * unit
        margin = error * stdtrit(dof, (1 + level) / 2)
        return found | {
            "slope": slope,
            "standard_error": error,
            "slope_lower": slope - margin,
            "slope_upper": slope + margin,
            "intercept": found["intercept"] * unit + np.asarray(records.record.level),
            "p_value": 2 * stdtr(dof, -np.abs(found["t"])),
            "status": (1 - found["r_squared"] <= EXACT_FIT) * np.int8(Status.EXACT_FIT),
        }

    names = ["slope", "standard_error", "slope_lower", "slope_upper", "t", "p_value"]
    outputs = dict.fromkeys((*names, "r_squared", "intercept"), ())
    return Plan(
        {**outputs},
        lambda values: over_records(TimeAxis(time), values, on_records, Rules.UNUSED),
        3,
    )
