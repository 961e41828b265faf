"""The whole answer for a series: a verdict, and everything that a reviewer will ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses import check_fit
from trendscan.analyses.batch_answers import Sample, batch_answers
from trendscan.analyses.compare.comparison import Comparison
from trendscan.analyses.compare.conclusion import log_trend_factor
from trendscan.analyses.least_squares import plan_least_squares
from trendscan.analyses.mann_kendall import plan_mann_kendall
from trendscan.analyses.upticks.analysis import UpticksAnalysis
from trendscan.analyses.verdicts import VERDICTS, side
from trendscan.errors import InputError
from trendscan.marginal.noise import Noise
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.models.noise.white import White
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.runtime.threads import concurrently
from trendscan.series.batch import Batch
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import FRACTION, choices, number
from trendscan.study import outliers as screening
from trendscan.study import parts
from trendscan.study.adjustments import adjusted_values
from trendscan.study.coefficients import fitted_coefficients
from trendscan.study.plan import ENDS, Plan
from trendscan.study.study import Study
from trendscan.study.variables import attrs_of
from trendscan.sweeps import Axis

SCALES = np.array([0.1, DEFAULT_SCALE, 2 * DEFAULT_SCALE, 4 * DEFAULT_SCALE])
CURVES: tuple[str, ...] = ("fit", "fit_lower", "fit_upper", "rate", "rate_lower", "rate_upper")
CURVES += ("change_point_posterior", "rho_posterior")
BORROWED = {
    "upticks": ("n", "ups", "prob_above", "prob_below"),
    "least_squares": ("slope", "slope_lower", "slope_upper", "p_value"),
    "mann_kendall": ("z", "p_value"),
}


def analyse(
    y: Any,
    extras: str | Sequence[str] = (),
    *,
    models: parts.Models = parts.DEFAULT_MODELS,
    noise: Noise | None = None,
    min_segment: int | None = None,
    outliers: str = "aside",
    covariates: Any = None,
    lag: Any = 0,
    errors: Any = None,
    ensemble: str | bool | None = None,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Run the default comparison with its checks, the up-tick test and the classical tests.

    The `verdict` is "trend" where the Bayes factor of the changing models together against the
    constant one passes 3, "no trend" below 1/3, and otherwise "inconclusive".

    Args:
        y: One series or a batch.
        extras: "fit" adds the curve, its rate and the change point's posterior at every time.
        level: The probability inside intervals.
        **options: See `RunOptions`. The other arguments are `compare`'s, without sweeps
            but for the `lag` of one series.

    Returns:
        For each series: the whole record's linear `trend` a year; the `verdict`, its
        `log_trend_factor`, and whether the `verdict_holds` across prior scales and in slower
        noise; each model's `probability`; the `best_model`; the `change_point` of the likelier of
        hinge and step, `rate_before` and `rate_after` a hinge, a `step_size`, `current_rate` and
        `rho`, all with intervals; the values `set_aside`, and the `kept_verdict` with them kept;
        the white-noise Bayes factor; `check_fit`'s outputs; and the other tests' results under
        their names. For a batch, `false_discovery_share` is the expected share of trendless series
        among those with the verdict "trend", allowing for the noise that they share;
        `field_p_value` tests whether any series has a trend; and `regional_trend`,
        `regional_verdict` and `regional_log_trend_factor` are `pool`'s answer, where there is one.

    Example:
        >>> import trendscan as ts
        >>> result = analyse(ts.load("nile"))
        >>> result.verdict.item(), result.best_model.item(), int(result.change_point)
        ('trend', 'step', 1899)
    """
    model = parts.with_stated_defaults(
        {"models": models, "noise": noise, "min_segment": min_segment}
    )
    settings = model | {"outliers": outliers, "extras": extras, "level": level}
    settings |= {"covariates": covariates, "lag": lag, "errors": errors, "ensemble": ensemble}
    study = Study.of("analyse", y, settings | {"frequency": frequency}, options)
    with_fit = bool(choices("extras", extras, ["fit"]))
    level, aside = number("level", level, FRACTION), screening.sets_aside(outliers)
    assert study.batch is not None and study.adjustments is not None
    is_network = len(study.batch.axis.dims) > bool(study.ensemble)
    if is_network and study.adjustments.lags.dims:
        raise InputError("lag is a sweep, and y is a batch; give one lag, or use compare.")
    samples: list[Sample] = []

    def run(batch: Batch) -> xr.Dataset:
        sample = Sample(batch) if is_network and not samples else None
        samples.extend([sample] if sample else [])

        def planner(times: TimeAxis) -> Plan:
            checked = _Checked(times, study.runtime, model, aside, level, with_fit, batch.alone)
            return checked.plan(sample)

        return study.run_adjusted(planner, batch, settings)

    result = study.over_ensemble(run, level)
    named = _verdicts(result)
    if is_network:
        client = None if study.ensemble else study.batch.client
        of_batch = batch_answers(samples[0], result, model["noise"], level, study.runtime, client)
        named |= {name: xr.Variable((), np.array(value)) for name, value in of_batch.items()}
    for name, variable in named.items():
        variable.attrs = attrs_of(name, result.attrs)
    return result.assign(named)[[*named, *result.data_vars]]


def _verdicts(result: xr.Dataset) -> dict[str, xr.Variable]:
    """In operations that leave a lazy result lazy."""
    factor = result.log_trend_factor.variable

    def worded(words: np.ndarray, number: xr.Variable) -> xr.Variable:
        words = np.append(words, "")
        number = number.where(factor.notnull(), -1)
        return xr.apply_ufunc(words.take, number, dask="parallelized", output_dtypes=[words.dtype])

    tried = [result.swept_log_trend_factor, result.get("slower_noise_log_trend_factor", factor)]
    sides = [side(xr.as_variable(one)) == side(factor) for one in tried]
    return {
        "verdict": worded(VERDICTS, side(factor) + 1),
        "kept_verdict": worded(VERDICTS, side(result.kept_log_trend_factor.variable) + 1),
        "best_model": worded(
            result.model.values, result.probability.variable.argmax("model", skipna=False)
        ),
        "verdict_holds": (sides[0].all("scale") & sides[1] & factor.notnull()).transpose(
            *factor.dims
        ),
    }


class _Checked:
    """The main comparison, the others that check its verdict, and the classical tests."""

    def __init__(
        self,
        times: TimeAxis,
        runtime: Runtime,
        model: dict[str, Any],
        aside: bool,
        level: float,
        with_fit: bool,
        alone: bool,
    ) -> None:
        self.time, self.runtime, self.aside, self.with_fit = times.values, runtime, aside, with_fit
        self.times, noise = times, model["noise"]
        extras = ["trend", "rate", *parts.unswept_with_changes("analyse", **model)]
        sized = any(one.EFFECTS for one in parts.chosen_models(model["models"]))
        optional = {"fit": with_fit, "rho": noise.free() or noise.priors(), "change_size": sized}
        extras += [name for name, is_wanted in optional.items() if is_wanted]
        main: dict[str, Any] = {
            "level": level,
            "at": self.time if with_fit else self.time[-1:],
            "outliers": "keep",
        }
        self.main = Comparison(times, runtime, extras=extras, **model | main)
        self.main.require_a_trend()
        alike: dict[str, Any] = model | {"like": self.main}
        self.again = Comparison(times, runtime, **(alike if alone else model))
        white: dict[str, Any] = alike | {"noise": noise.white_alike() or White()}
        self.checks = {
            "scaled": Comparison(times, runtime, scale=SCALES[SCALES != DEFAULT_SCALE], **alike),
            "white_noise": Comparison(times, runtime, **white),
        }
        if slower := noise.slower():
            alike["noise"] = slower
            self.checks["slower_noise"] = Comparison(times, runtime, **alike)
        self.tests = {
            "upticks": UpticksAnalysis(TimeAxis(times.values, times.is_calendar), runtime).plan(),
            "least_squares": plan_least_squares(self.time, runtime, level),
            "mann_kendall": plan_mann_kendall(self.time, runtime, ("sen",), level),
        }

    def plan(self, sample: Sample | None) -> Plan:
        compared, extras = self.main.plan(), self.main.extras
        with_ends = ["trend", "current_rate", *extras.effects]
        with_ends += [name for name in ("change_point", "rho") if name in extras.names]
        factors = ["kept", *(name for name in self.checks if name != "scaled")]
        single = [name + end for name in with_ends for end in ENDS]
        single += ["log_trend_factor", *(f"{n}_log_trend_factor" for n in factors)]
        single += ["n", "sen_slope", *check_fit.OUTPUTS]
        single += [f"{test}_{name}" for test in self.tests for name in BORROWED[test]]
        outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(single, ())
        outputs |= {name: compared.outputs[name] for name in ("log_bayes_factor", "probability")}
        outputs |= {"swept_log_trend_factor": (Axis.over("scale", SCALES),)} | screening.OUTPUTS
        if self.with_fit:
            outputs |= {name: compared.outputs[name] for name in CURVES if name in compared.outputs}
        dtypes = compared.dtypes | check_fit.DTYPES | screening.DTYPES
        dtypes |= dict.fromkeys(("n", "upticks_n", "upticks_ups"), np.int64)
        compute, kept = partial(self.compute, sample), sample.parts if sample else []
        return Plan(outputs, compute, compared.shortest, dtypes=dtypes, with_rows=True, kept=kept)

    def _factors(self, found: Arrays) -> np.ndarray:
        return np.asarray(log_trend_factor(found["log_bayes_factor"], self.main.models))

    def _described(self, values: np.ndarray) -> Arrays:
        found, rows = self.main.compute(values), np.arange(len(values))
        found |= check_fit.check(self.main, values, found)
        changing = np.array([model.CHANGES > 0 for model in self.main.models])
        likeliest = np.where(changing, found["log_bayes_factor"][:, 0], -np.inf).argmax(1)
        last = -1 - np.isnan(values[:, ::-1]).argmin(1) if self.with_fit else 0
        for end in ENDS:
            found[f"current_rate{end}"] = found[f"rate{end}"][rows, 0, last]
            if changing.any():
                found[f"change_point{end}"] = found[f"change_point{end}"][rows, 0, likeliest]
        return found | ({"rho": found["rho_mean"]} if "rho_mean" in found else {})

    def compute(self, sample: Sample | None, given: np.ndarray, rows: np.ndarray) -> Arrays:
        values, aside = given, screening.nothing_aside(len(given))
        if self.aside:
            values, aside = screening.screened(self.times, given, self.main.shortest, self.runtime)
        adjusted = values
        if self.times.covariates is not None:
            plain = replace(self.times, errors=None)
            fit = fitted_coefficients(plain, values, parts.NoiseSweep(White()), 0.5, self.runtime)
            adjusted = adjusted_values(self.times, values, fit["coefficient"])[:, 0]
        if sample:
            sample.add(rows, adjusted)
        calls: dict[str, Callable[[], Arrays]] = {"main": partial(self._described, values)}
        calls |= {name: partial(one.compute, values) for name, one in self.checks.items()}
        calls |= {name: partial(plan.compute, adjusted) for name, plan in self.tests.items()}
        if (changed := aside["set_aside"] > 0).any():
            calls["kept"] = partial(self.again.compute, given[changed])
        answers = dict(zip(calls, concurrently(calls.values()), strict=True))
        found, factor = answers["main"] | aside, self._factors(answers["main"])
        for test in self.tests:
            found |= {f"{test}_{name}": answers[test][name] for name in BORROWED[test]}
        factors = {name: self._factors(answers[name]) for name in self.checks}
        across = np.insert(
            factors.pop("scaled"), list(SCALES).index(DEFAULT_SCALE), factor[:, 0], 1
        )
        factors["kept"] = factor.copy()
        if changed.any():
            factors["kept"][changed] = self._factors(answers["kept"])
        found |= {f"{name}_log_trend_factor": one for name, one in factors.items()}
        return found | {
            "log_trend_factor": factor,
            "swept_log_trend_factor": across,
            "n": np.count_nonzero(~np.isnan(values), 1),
            "sen_slope": answers["mann_kendall"]["sen_slope"],
        }
