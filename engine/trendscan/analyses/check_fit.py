"""Is the best model a good one?"""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.compare.comparison import Comparison
from trendscan.analyses.compare.extras import CHANGE_NAMES
from trendscan.marginal.misfit import OVERSAMPLING, misfit
from trendscan.models.noise.ar1 import AR1
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Positions, assembled
from trendscan.runtime.options import RunOptions
from trendscan.series.batch import Batch
from trendscan.series.records import Records, records_of
from trendscan.study.parts import (
    DEFAULT_MODELS,
    Models,
    Noises,
    unswept_with_changes,
    with_stated_defaults,
)
from trendscan.study.plan import Plan
from trendscan.study.study import Study

REFITTED = AR1.at(np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]))
ALARM = 0.02  # for each of the two checks
OUTPUTS = ("fits", "outlier_p_value", "outlier_time", "cycle_p_value", "cycle_period")
DTYPES: dict[str, type] = {"fits": np.bool_, "outlier_time": np.float64}


def check_fit(
    y: Any,
    *,
    models: Models = DEFAULT_MODELS,
    noise: Noises = None,
    min_segment: int | None = None,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Look for a gross outlier or a cycle around the most probable model of `compare`.

    Returns:
        `fits`, which is False where either p-value is below 0.02; `outlier_p_value` with the
        `outlier_time` of the worst value; and `cycle_p_value` with the strongest `cycle_period`.
        The p-values allow for the search over times and periods.

    Example:
        >>> bool(check_fit(np.sin(np.arange(60.0))).fits)
        False
    """
    settings = {
        "models": models,
        "noise": noise,
        "min_segment": min_segment,
        "frequency": frequency,
    }
    batch = Batch(y, frequency)
    study = Study("check_fit", with_stated_defaults(settings), options, batch)
    extras = unswept_with_changes("check_fit", models, noise, min_segment)
    comparison = Comparison(
        batch.times, study.runtime, models, extras=extras, noise=noise, min_segment=min_segment
    )

    def compute(values: np.ndarray) -> Arrays:
        compared = comparison.compute(values)
        return check(comparison, values, compared) | {"status": compared["status"]}

    plan = Plan(dict.fromkeys(OUTPUTS, ()), compute, comparison.shortest, dtypes=DTYPES)
    return study.run(plan)


def check(comparison: Comparison, values: np.ndarray, compared: Arrays) -> Arrays:
    """`compared` holds the comparison of these rows, with any change points."""
    from scipy.special import betainc

    time, best = comparison.time, compared["probability"][:, 0].argmax(1)
    changes = np.zeros((len(values), len(CHANGE_NAMES)))
    for which, name in enumerate(CHANGE_NAMES[: comparison.extras.changes]):
        changes[:, which] = np.nan_to_num(compared[name][np.arange(len(best)), 0, best])

    def on_records(rows: Positions, records: Records) -> Arrays:
        inputs = {
            "record": records.input,
            "models": comparison.models,
            "best": Along("series", best[rows]),
            "changes": Along("series", changes[rows] - records.record.origin[:, None]),
            "noise": REFITTED,
        }
        count, length, _ = records.layout
        job = Job(misfit, {"series": records.size}, inputs, footprint=12 * OVERSAMPLING * length)
        raw = run(job, comparison.runtime)
        dof = np.maximum(count - 5, 1)
        outlier = count * betainc(dof / 2, 0.5, np.clip(1 - raw["outlier_share"], 0, 1))
        cycle = count * np.exp(-raw["cycle_deviance"] / 2 * np.maximum(count - 7, 0) / count)
        cycle *= np.sqrt(np.maximum(raw["cycle_deviance"] / 2, 1))  # peaks fall between frequencies
        columns = np.broadcast_to(records.columns, (records.size, length))
        return {
            "fits": np.minimum(outlier, cycle) >= ALARM,
            "outlier_p_value": np.minimum(outlier, 1),
            "outlier_time": time[columns[np.arange(records.size), raw["outlier_index"]]] * 1.0,
            "cycle_p_value": np.minimum(cycle, 1),
            "cycle_period": raw["cycle_period"],
        }

    return assembled(
        [(rows, on_records(rows, found)) for rows, found in records_of(time, values, mixed=True)],
        len(values),
    )
