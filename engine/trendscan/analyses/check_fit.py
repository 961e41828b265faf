"""Is the best model a good one?"""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.compare.comparison import Comparison
from trendscan.analyses.compare.extras import CHANGE_NAMES
from trendscan.marginal.misfit import OVERSAMPLING, misfit
from trendscan.marginal.noise import Nodes
from trendscan.marginal.stated_errors import with_errors
from trendscan.models.noise.ar1 import AR1
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Positions, assembled
from trendscan.runtime.options import RunOptions, client_for_chunks
from trendscan.series.batch import Batch
from trendscan.series.records import Records, Rules, records_of
from trendscan.study.parts import (
    DEFAULT_MODELS,
    Models,
    Noises,
    unswept_with_changes,
    with_stated_defaults,
)
from trendscan.study.plan import Plan
from trendscan.study.study import Study

RHOS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
REFITTED = AR1.at(RHOS)
ALARM = 0.02  # for an outlier, and for a cycle
CHANGES_ALARM = 0.01
CHANGES_INFLATION = 1.5  # of a step's deviance, from a short record's rho or a slow part beside it
OUTPUTS = (
    "fits",
    "outlier_p_value",
    "outlier_time",
    "cycle_p_value",
    "cycle_period",
    "changes_p_value",
)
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
    """Look for a gross outlier, a cycle or more changes around the best model of `compare`.

    Returns:
        `outlier_p_value` with the `outlier_time` of the worst value; `cycle_p_value` with the
        strongest `cycle_period`; `changes_p_value`, against one change being enough; and `fits`,
        which is False where one of the first two is below 0.02, or the third below 0.01. The
        p-values allow for the search over times and periods.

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
    batch = Batch(y, frequency, client=client_for_chunks(options))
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
            "noise": with_errors(Nodes(REFITTED, 0 * RHOS), records.layout.log_ratios).noise,
        }
        count, length = records.layout.counts, records.layout.length
        job = Job(misfit, {"series": records.size}, inputs, footprint=12 * OVERSAMPLING * length)
        raw = run(job, comparison.runtime)
        dof = np.maximum(count + records.layout.extra_count - 5, 1)
        outlier = count * betainc(dof / 2, 0.5, np.clip(1 - raw["outlier_share"], 0, 1))
        cycle = count * np.exp(-raw["cycle_deviance"] / 2 * np.maximum(count - 7, 0) / count)
        cycle *= np.sqrt(np.maximum(raw["cycle_deviance"] / 2, 1))  # peaks fall between frequencies
        has_one = np.array([model.CHANGES > 0 for model in comparison.models])[best[rows]]
        changes_p = _several_changes(raw["step_deviances"], has_one, count)
        columns = np.broadcast_to(records.columns, (records.size, length))
        return {
            "fits": (np.minimum(outlier, cycle) >= ALARM) & (changes_p >= CHANGES_ALARM),
            "changes_p_value": changes_p,
            "outlier_p_value": np.minimum(outlier, 1),
            "outlier_time": time[columns[np.arange(records.size), raw["outlier_index"]]] * 1.0,
            "cycle_p_value": np.minimum(cycle, 1),
            "cycle_period": raw["cycle_period"],
        }

    return assembled(
        [
            (rows, on_records(rows, found))
            for rows, found in records_of(comparison.times, values, Rules.UNUSED)
        ],
        len(values),
    )


def _several_changes(deviances: np.ndarray, has_one: np.ndarray, count: np.ndarray) -> np.ndarray:
    """A cautious p-value for a second change, from the deviances of one and then another step."""
    from scipy.special import chdtrc

    first, second = deviances.T / CHANGES_INFLATION
    one_more = count * chdtrc(1, np.where(has_one, first, second))
    # Half of a rise and a fall explains little without the other half.
    two_more = count**2 / 2 * chdtrc(2, first + second)
    two_more = np.where(has_one | (second > first / 4), two_more, 1)
    return np.minimum(np.minimum(one_more, two_more), 1)
