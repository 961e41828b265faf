"""The whole answer for a series: a verdict, and everything that a reviewer will ask for."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.execute import concurrently
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.spec import FRACTION, choices, number
from trendscan.studies import check_fit, classical
from trendscan.studies.compare import DEFAULT_MODELS, ENDS, Comparison, log_trend_factor
from trendscan.studies.series import Batch
from trendscan.studies.study import Plan, Study
from trendscan.studies.sweeps import Axis, Sweep
from trendscan.studies.upticks import UpticksAnalysis

CONVINCING = math.log(3)
SCALES = np.array([0.1, DEFAULT_SCALE, 2 * DEFAULT_SCALE, 4 * DEFAULT_SCALE])
VERDICTS = np.array(["no trend", "inconclusive", "trend"])
CURVES = ("fit", "fit_lower", "fit_upper", "rate", "rate_lower", "rate_upper")
BORROWED = {
    "upticks": ("n", "ups", "prob_above", "prob_below"),
    "least_squares": ("slope", "slope_lower", "slope_upper", "p_value"),
    "mann_kendall": ("z", "p_value"),
}


def analyse(
    y: Any,
    extras: str | Sequence[str] = (),
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Run the default comparison with its checks, the up-tick test and the classical tests.

    The `verdict` is "trend" where the Bayes factor of the three changing models together against
    the constant one passes 3, "no trend" below 1/3, and otherwise "inconclusive".

    Args:
        y: One series or a batch.
        extras: "fit" adds the curve, its rate and the change point's posterior at every time.
        level: The probability inside intervals.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        For each series: `verdict`, `log_trend_factor`, and whether the `verdict_holds` across
        prior scales; each model's `probability`; the `best_model`; the `change_point` of the
        likelier of hinge and step, `current_rate` and `rho`, with intervals; the white-noise
        Bayes factor; `check_fit`'s outputs; and the other tests' results under their names.
        For a batch, `false_discovery_share` is the expected share of trendless series among
        those with the verdict "trend".

    Example:
        >>> import trendscan as ts
        >>> result = analyse(ts.load("nile"))
        >>> result.verdict.item(), result.best_model.item(), int(result.change_point)
        ('trend', 'step', 1899)
    """
    batch = Batch(y, frequency)
    study = Study(
        "analyse", {"extras": extras, "level": level, "frequency": frequency}, options, batch
    )
    with_fit = bool(choices("extras", extras, ["fit"]))
    result = study.run(_plan(batch, study.runtime, number("level", level, FRACTION), with_fit))
    factor = result.log_trend_factor.variable
    unknown = np.isnan(factor.values)
    models = np.array(DEFAULT_MODELS)[result.probability.values.argmax(-1)]
    worded = {"verdict": VERDICTS[_side(factor.values) + 1], "best_model": models}
    named = {name: (factor.dims, np.where(unknown, "", words)) for name, words in worded.items()}
    if not batch.alone:
        named["false_discovery_share"] = ((), false_discovery_share(factor.values[~unknown]))
    return result.assign(named)[[*named, *result.data_vars]]


def _side(log_factor: np.ndarray) -> np.ndarray:
    return (log_factor > CONVINCING).astype(int) - (log_factor < -CONVINCING)


def false_discovery_share(log_factors: np.ndarray) -> Any:
    """The mean posterior probability of no trend among flagged series; 0 if none is flagged.

    The share of trendless series is learnt from the batch, under a Beta(2, 2) prior, by EM.
    """
    factors, share = np.exp(np.clip(log_factors, -300, 300)), 0.5
    for _ in range(1000):
        trendless = share / (share + (1 - share) * factors)
        share, before = (trendless.sum() + 1) / (len(factors) + 2), share
        if abs(share - before) < 1e-9:
            break
    flagged = log_factors > CONVINCING
    return trendless[flagged].sum() / max(flagged.sum(), 1)


def _plan(batch: Batch, runtime: Runtime, level: float, with_fit: bool) -> Plan:
    time = batch.time
    main = Comparison(
        time, runtime, extras=("change_point", "rho", "rate", *["fit"] * with_fit), level=level
    )
    main.at = time if with_fit else time[-1:]
    # One job holds the other scales, and in the default's place, white noise.
    others, default = Comparison(time, runtime), SCALES == DEFAULT_SCALE
    others.sweep = Sweep(
        Axis.over("scale", SCALES), {"scale": SCALES, "rho": np.where(default, 0, np.nan)}
    )
    if batch.alone:  # sharing the main job's program is then quicker than compiling a lighter one
        others.curves, others.at = main.curves, main.at
    plans = {
        "upticks": UpticksAnalysis(time, runtime).plan(),
        "least_squares": classical.plan_least_squares(time, runtime, level),
        "mann_kendall": classical.plan_mann_kendall(time, runtime, True),
    }
    compared, models = main.plan(), Axis.over("model", DEFAULT_MODELS)
    single = ["log_trend_factor", "verdict_holds", "white_noise_log_trend_factor", "n", "sen_slope"]
    single += [name + end for name in ("change_point", "current_rate", "rho") for end in ENDS]
    single += [*check_fit.OUTPUTS, *(f"{test}_{name}" for test in plans for name in BORROWED[test])]
    outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(single, ())
    outputs |= {
        "log_bayes_factor": (models,),
        "probability": (models,),
        "swept_log_trend_factor": (others.sweep.axis,),
    }
    if with_fit:
        outputs |= {
            name: compared.outputs[name]
            for name in (*CURVES, "change_point_posterior", "rho_posterior")
        }

    def compute(values: np.ndarray) -> Arrays:
        def with_check() -> Arrays:
            found = main.compute(values)
            return found | check_fit.check(time, values, found, runtime)

        calls = [
            partial(compute, values)
            for compute in (others.compute, *(p.compute for p in plans.values()))
        ]
        found, swept, *tests = concurrently([with_check, *calls])
        for test, answers in zip(plans, tests, strict=True):
            found |= {f"{test}_{name}": answers[name] for name in BORROWED[test]}
        factor = log_trend_factor(found["log_bayes_factor"], DEFAULT_MODELS)
        factors = log_trend_factor(swept["log_bayes_factor"], DEFAULT_MODELS)
        across = np.where(default, factor, factors)
        likelier = (np.arange(len(values)), 0, 2 + found["log_bayes_factor"][:, 0, 2:].argmax(1))
        for end in ENDS:
            found[f"change_point{end}"] = found[f"change_point{end}"][likelier]
            found[f"current_rate{end}"] = found[f"rate{end}"][..., -1]
        return found | {
            "log_trend_factor": factor,
            "swept_log_trend_factor": across,
            "verdict_holds": (_side(across) == _side(factor)).all(1),
            "white_noise_log_trend_factor": factors[:, default],
            "rho": found["rho_mean"],
            "n": np.count_nonzero(~np.isnan(values), 1),
            "sen_slope": tests[-1]["sen_slope"],
        }

    dtypes = (
        compared.dtypes
        | check_fit.DTYPES
        | dict.fromkeys(("n", "upticks_n", "upticks_ups"), np.int64)
    )
    return Plan(outputs, compute, compared.shortest, dtypes=dtypes | {"verdict_holds": np.bool_})
