"""Sets gross outliers aside before an analysis, and reports them."""

from dataclasses import replace

import numpy as np

from trendscan.marginal import outliers
from trendscan.models.noise.ar1 import AR1
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job
from trendscan.runtime.options import Runtime
from trendscan.series.records import Records, Rules, over_records
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import choice
from trendscan.study.plan import Plan
from trendscan.sweeps import Axis

SCREENING_NOISE = AR1.at(outliers.RHOS)
SLOTS = Axis(("outlier",), (outliers.MOST,))
OUTPUTS: dict[str, tuple[Axis, ...]] = {
    "set_aside": (),
    "set_aside_time": (SLOTS,),
    "set_aside_value": (SLOTS,),
}
DTYPES: dict[str, type] = {
    "set_aside": np.int64,
    "set_aside_time": np.float64,
}


def sets_aside(rule: str) -> bool:
    return choice("outliers", rule, ("aside", "keep")) == "aside"


def nothing_aside(rows: int) -> Arrays:
    blank = {name: np.full((rows, outliers.MOST), np.nan) for name in OUTPUTS}
    return blank | {"set_aside": np.zeros(rows, np.int64)}


def screened(
    times: TimeAxis, values: np.ndarray, shortest: int, runtime: Runtime
) -> tuple[np.ndarray, Arrays]:
    """The rows with gaps in place of their outliers, and `OUTPUTS`."""
    time = times.values

    def on_records(records: Records) -> Arrays:
        counts, length = records.layout.counts - times.covariate_count, records.layout.length
        bars = Along("series", outliers.bars(counts, shortest - times.covariate_count), shared=True)
        inputs = {"record": records.input, "bars": bars, "noise": SCREENING_NOISE}
        job = Job(
            outliers.gross_outliers,
            {"series": records.size},
            inputs,
            {},
            4 * length * len(outliers.RHOS),
        )
        places = run(job, runtime)["places"]
        return {
            "columns": np.where(
                places < 0, len(time), np.take_along_axis(records.columns, places, 1)
            )
        }

    columns = np.sort(over_records(times, values, on_records, Rules.UNUSED)["columns"], 1)
    columns[:, 1:][np.diff(columns) == 0] = len(time)  # a value that was found twice
    columns.sort(1)
    rows, slots = np.nonzero(columns < len(time))
    found, places = nothing_aside(len(values)), (rows, columns[rows, slots])
    found["set_aside"] += (columns < len(time)).sum(1)
    found["set_aside_time"][rows, slots] = time[places[1]]
    found["set_aside_value"][rows, slots] = values[places]
    if len(rows):
        values = values.copy()
        values[places] = np.nan
    return values, found


def with_screening(plan: Plan, rule: str, times: TimeAxis, runtime: Runtime) -> Plan:
    if not sets_aside(rule):
        return plan

    def compute(values: np.ndarray, *rows: np.ndarray) -> Arrays:
        values, found = screened(times, values, plan.shortest, runtime)
        return plan.compute(values, *rows) | found

    return replace(
        plan, outputs=plan.outputs | OUTPUTS, compute=compute, dtypes=plan.dtypes | DTYPES
    )
