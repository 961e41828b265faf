"""The whole answer for a series: a verdict, and everything that a reviewer will ask for."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses import check_fit
from trendscan.analyses.compare.comparison import Comparison
from trendscan.analyses.compare.conclusion import log_trend_factor
from trendscan.analyses.least_squares import plan_least_squares
from trendscan.analyses.mann_kendall import plan_mann_kendall
from trendscan.analyses.upticks.analysis import UpticksAnalysis
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.runtime.threads import concurrently
from trendscan.series.batch import Batch
from trendscan.spec import FRACTION, choices, number
from trendscan.study.parts import DEFAULT_MODELS, DEFAULT_NOISE
from trendscan.study.plan import ENDS, Plan
from trendscan.study.study import Study
from trendscan.sweeps import Axis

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
    settings = {"extras": extras, "level": level, "frequency": frequency}
    study = Study("analyse", settings, options, batch)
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
    times, time = batch.times, batch.time
    extras = ("change_point", "rho", "rate", *(["fit"] if with_fit else []))
    at = time if with_fit else time[-1:]
    main = Comparison(times, runtime, extras=extras, level=level, at=at)
    # For one series, sharing the main program is quicker than compiling lighter ones.
    alike: dict[str, Any] = (
        {"extras": main.curves, "at": at, "like": DEFAULT_NOISE} if batch.alone else {}
    )
    default = SCALES == DEFAULT_SCALE
    others = [
        Comparison(times, runtime, scale=SCALES[~default], **alike),
        Comparison(times, runtime, rho=0, **alike),
    ]
    plans = {
        "upticks": UpticksAnalysis(times, runtime).plan(),
        "least_squares": plan_least_squares(time, runtime, level),
        "mann_kendall": plan_mann_kendall(time, runtime, True),
    }
    compared, models = main.plan(), Axis.over("model", DEFAULT_MODELS)
    single = ["log_trend_factor", "verdict_holds", "white_noise_log_trend_factor", "n", "sen_slope"]
    single += [name + end for name in ("change_point", "current_rate", "rho") for end in ENDS]
    single += [*check_fit.OUTPUTS, *(f"{test}_{name}" for test in plans for name in BORROWED[test])]
    outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(single, ())
    outputs |= {
        "log_bayes_factor": (models,),
        "probability": (models,),
        "swept_log_trend_factor": (Axis.over("scale", SCALES),),
    }
    if with_fit:
        outputs |= {
            name: compared.outputs[name]
            for name in (*CURVES, "change_point_posterior", "rho_posterior")
        }

    def compute(values: np.ndarray) -> Arrays:
        def with_check() -> Arrays:
            found = main.compute(values)
            return found | check_fit.check(main, values, found)

        calls: list[Callable[[], Arrays]] = [with_check]
        calls += [partial(one.compute, values) for one in others]
        calls += [partial(plan.compute, values) for plan in plans.values()]
        found, scaled, white, *tests = concurrently(calls)
        for test, answers in zip(plans, tests, strict=True):
            found |= {f"{test}_{name}": answers[name] for name in BORROWED[test]}
        factor, at_scales, in_white = (
            np.asarray(log_trend_factor(one["log_bayes_factor"], main.models))
            for one in (found, scaled, white)
        )
        across = np.insert(at_scales, int(default.argmax()), factor[:, 0], 1)
        changing = np.array([model.CHANGES > 0 for model in main.models])
        best = np.where(changing, found["log_bayes_factor"][:, 0], -np.inf).argmax(1)
        likelier = (np.arange(len(values)), 0, best)
        for end in ENDS:
            found[f"change_point{end}"] = found[f"change_point{end}"][likelier]
            found[f"current_rate{end}"] = found[f"rate{end}"][..., -1]
        return found | {
            "log_trend_factor": factor,
            "swept_log_trend_factor": across,
            "verdict_holds": (_side(across) == _side(factor)).all(1),
            "white_noise_log_trend_factor": in_white,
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
