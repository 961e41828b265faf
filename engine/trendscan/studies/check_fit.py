"""Is the best model a good one?"""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.marginal.misfit import OVERSAMPLING, misfit
from trendscan.marginal.regression import MODELS
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.studies.compare import DEFAULT_MODELS, Comparison
from trendscan.studies.records import Group, groups_of, per_case
from trendscan.studies.series import Batch
from trendscan.studies.study import Plan, Study, assembled

ALARM = 0.02  # for each of the two checks
OUTPUTS = ("fits", "outlier_p_value", "outlier_time", "cycle_p_value", "cycle_period")
DTYPES: dict[str, type] = {"fits": np.bool_, "outlier_time": np.float64}


def check_fit(y: Any, *, frequency: str = "annual", **options: Unpack[RunOptions]) -> xr.Dataset:
    """Look for a gross outlier or a cycle around the most probable model of `compare`.

    Returns:
        `fits`, which is False where either p-value is below 0.02; `outlier_p_value` with the
        `outlier_time` of the worst value; and `cycle_p_value` with the strongest `cycle_period`.
        The p-values allow for the search over times and periods.

    Example:
        >>> bool(check_fit(np.sin(np.arange(60.0))).fits)
        False
    """
    batch = Batch(y, frequency)
    study = Study("check_fit", {"frequency": frequency}, options, batch)
    comparison = Comparison(batch.time, study.runtime, extras="change_point")

    def compute(values: np.ndarray) -> Arrays:
        compared = comparison.compute(values)
        return check(batch.time, values, compared, study.runtime) | {"status": compared["status"]}

    plan = Plan(dict.fromkeys(OUTPUTS, ()), compute, comparison.plan().shortest, dtypes=DTYPES)
    return study.run(plan)


def model_columns(time: np.ndarray, model: np.ndarray, knot: np.ndarray) -> np.ndarray:
    """Columns [series, 2, time] for each series' model, an index into `DEFAULT_MODELS`."""
    sloped, kind, _ = (
        np.array(part)[model, None] for part in zip(*map(MODELS.get, DEFAULT_MODELS), strict=True)
    )
    after = time - knot[:, None]
    change = np.select([kind == "hinge", kind == "step"], [np.maximum(after, 0), after >= 0])
    return np.stack([sloped * time, change], 1)


def check(time: np.ndarray, values: np.ndarray, compared: Arrays, runtime: Runtime) -> Arrays:
    """`compared` holds the default comparison of these rows, with its change points."""
    from scipy.special import betainc

    best = compared["probability"][:, 0].argmax(1)
    knots = compared["change_point"][np.arange(len(best)), 0, best]

    def on_group(rows: Any, group: Group) -> Arrays:
        columns = model_columns(
            np.asarray(group.record.time), best[rows], knots[rows] - group.origin
        )
        inputs = {"record": group.record_input(), "columns": per_case(columns[:, None])}
        job = Job(
            misfit, {"series": group.size}, inputs, footprint=12 * OVERSAMPLING * group.length
        )
        raw, count = run(job, runtime), group.counts
        dof = np.maximum(count - 5, 1)
        outlier = count * betainc(dof / 2, 0.5, np.clip(1 - raw["outlier_share"], 0, 1))
        cycle = count * np.exp(-raw["cycle_deviance"] / 2 * np.maximum(count - 7, 0) / count)
        cycle *= np.sqrt(np.maximum(raw["cycle_deviance"] / 2, 1))  # peaks fall between frequencies
        columns = np.broadcast_to(group.columns, (group.size, group.length))
        return {
            "fits": np.minimum(outlier, cycle) >= ALARM,
            "outlier_p_value": np.minimum(outlier, 1),
            "outlier_time": time[columns[np.arange(group.size), raw["outlier_index"]]] * 1.0,
            "cycle_p_value": np.minimum(cycle, 1),
            "cycle_period": raw["cycle_period"],
        }

    return assembled(
        [(rows, on_group(rows, g)) for rows, g in groups_of(time, values)], len(values)
    )
