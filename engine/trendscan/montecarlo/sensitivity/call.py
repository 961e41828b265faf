"""Does the answer depend on my prior?"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import xarray as xr

from trendscan.analyses.compare.comparison import Comparison
from trendscan.analyses.evidence.analysis import Evidence
from trendscan.analyses.slope.analysis import Slope
from trendscan.analyses.upticks.analysis import UpticksAnalysis
from trendscan.errors import ImproperPrior, InputError, brief
from trendscan.grid.priors import Cauchy, Normal
from trendscan.models.trends import MODELS
from trendscan.montecarlo.sensitivity.replicates import Observed, Replicates, tallied
from trendscan.montecarlo.sources.bootstrap import Bootstrap
from trendscan.montecarlo.sources.source import Source, Timeline, checked_draws
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.series.batch import one_record
from trendscan.series.status import COLLINEAR, UNDEFINED_NOISE, refusal, screen
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Domain, choice, number, numbers
from trendscan.study.adjustments import Adjustments, adjusted_values
from trendscan.study.analysis import PLAIN, Analysis, Powers
from trendscan.study.coefficients import fitted_coefficients
from trendscan.study.outliers import OUTPUTS, screened, sets_aside
from trendscan.study.parts import NoiseSweep
from trendscan.study.study import Study
from trendscan.sweeps import Axis

POWER = Domain("a power from 0.8 to 2", lambda x: (x >= 0.8) & (x <= 2))
COMPONENTS = ("prior", "likelihood")
ANALYSES: dict[str, type[Analysis]] = {
    "upticks": UpticksAnalysis,
    "slope": Slope,
    "compare": Comparison,
    "evidence": Evidence,
}
UNUSABLE = "no replicate of bootstrap can be analysed: each is constant or too short."


def sensitivity(
    y: Any,
    analysis: str | None = None,
    prior: Any = None,
    bootstrap: Source | None = None,
    replicates: int = 2000,
    seed: int = 0,
    *,
    threshold: float | None = None,
    powers: Sequence[float] = (0.8, 1.25),
    covariates: Any = None,
    lag: Any = 0,
    errors: Any = None,
    frequency: str = "annual",
    **settings: Any,
) -> xr.Dataset:
    """Sweep priors over one series and its bootstrap replicates, and see where the answer flips.

    Args:
        y: One series.
        analysis: "upticks" (the default), "slope", "compare" or "evidence".
        prior: The priors to sweep; for "compare", sweep `scale`, `noise`, `rho`, `change_prior`
            or the odds in `models` instead. By default a wide sweep that suits the analysis.
        bootstrap: The source of replicates; by default `Bootstrap(y)`.
        replicates: How many; 0 for none. Only their summaries are held.
        seed: Fixes the replicates.
        threshold: What counts as reaching the conclusion: a probability for "upticks" (0.95),
            and otherwise a Bayes factor (3).
        powers: The powers to which prior and likelihood are each raised (Kallioinen et al. 2024).
            A prior that a power makes improper gets NaN there.
        covariates: As in `compare`, for "compare" and "slope"; and so are one `lag`, and `errors`.
            The default replicates are drawn from y less its covariates' part.
        frequency: As in `compare`.
        **settings: The analysis's own arguments, and `RunOptions`. The `direction` of "upticks"
            is by default the one that the data lean to. "compare" and "slope" take `noise`, and
            set y's gross outliers aside before any replicate is drawn from it.

    Returns:
        For each prior: the `conclusion` (`attrs["conclusion"]` says what it is); whether it is
        `reached`, `flips` at a neighbour, or is the `most_sceptical` that is reached; the
        prior predictive tail probability `conflict`; `power_scaled` conclusions; and over the
        replicates, the `share` that reach it with its `share_error`, `replicate_mean` and
        `replicate_sd`. Over all the priors: `conclusion_min`, `conclusion_max`, and the
        `influence` of each swept `choice`. "slope" adds its "bounds".

    Example:
        >>> import trendscan as ts
        >>> priors = ts.priors.Normal(mean=[0.5, 0.6], sd=0.05)
        >>> sensitivity(ts.load("hadcrut5"), prior=priors, replicates=0).reached.values
        array([False,  True])
    """
    if analysis is None:
        analysis = "upticks"
        _refuse_rate_priors(prior)
    kind = ANALYSES[choice("analysis", analysis, ANALYSES)]
    options = {name: settings.pop(name) for name in RunOptions.__annotations__ if name in settings}
    given = {
        name: value for name, value in {**settings, "prior": prior}.items() if value is not None
    }
    for name in given:
        choice(f"an argument of the {analysis} analysis", name, kind.SETTINGS)
    times, values, batch = one_record("y", y, frequency)
    adjustments = Adjustments(batch, covariates, lag, errors)
    if adjusted := covariates is not None or errors is not None:
        times, values = _adjusted(adjustments, kind)
    _require_usable(values, 2)
    given = kind.completed(kind.default_sweep(times, values, given) | given)
    default, domain = kind.THRESHOLD
    threshold = number("threshold", default if threshold is None else threshold, domain)
    raised = numbers("powers", powers, POWER).ravel() if np.size(powers) else np.empty(0)
    aside: Arrays = {}
    if sets_aside(given.get("outliers", "keep")):
        shortest = kind(times, Runtime(), **given).plan().shortest
        (values,), aside = screened(times, values[None], shortest, Runtime())
    if adjusted or (aside and aside["set_aside"].any()):  # or outliers would be drawn again
        y = xr.DataArray(_less_covariates(times, values, given), {"time": times.values})
    if resampled := not (np.ndim(replicates) == 0 and replicates == 0):
        replicates, seed = checked_draws(replicates, seed)
        if bootstrap is None:
            stated = None if times.errors is None else y.copy(data=times.errors)
            bootstrap = Bootstrap(y, frequency=frequency, errors=stated)
        _check_source(bootstrap)
    recorded = {"of": analysis, **given, "bootstrap": bootstrap, "replicates": replicates}
    recorded |= {"threshold": threshold, "powers": powers, "frequency": frequency}
    recorded |= adjustments.settings
    study = Study("sensitivity", recorded, cast(RunOptions, options), adjustments.batch, seed)

    def made(times: TimeAxis, powers: Powers = PLAIN) -> Analysis:
        return kind(times, study.runtime, powers=powers, **given)

    main = made(times)
    _require_usable(values, main.plan().shortest)
    bar, axis, observed = main.bar(threshold), main.axis, Observed(times, values)
    study.attrs |= {"conclusion": main.meaning, "bar": bar}
    on_data = tallied(main, observed, bar, study.runtime)
    if not on_data["used"].any() and analysis == "upticks":
        raise InputError("y is too short: it never has two values in a row that differ.")
    if "noise" in given and (np.isnan(on_data["mean"]) | (on_data["used"] == 0)).all():
        raise InputError(UNDEFINED_NOISE)
    found = _on_the_data(main, values, on_data["mean"].astype(study.runtime.dtype), bar)
    if resampled and bootstrap is not None:
        drawn = bootstrap.timeline(bootstrap.own_length() or len(times))
        own = _times_of_replicates(times, drawn)
        alike = main if own is times else made(own)
        if drawn.observed.sum() < alike.plan().shortest:
            raise InputError(UNUSABLE)
        rows = Replicates(bootstrap, own, replicates, seed, study.runtime)
        found |= _over_replicates(tallied(alike, rows, bar, study.runtime), replicates)
    outputs: dict[str, tuple[Axis, ...]] = {
        name: (axis,) if array.ndim else () for name, array in found.items()
    }
    if influences := _influences(found["conclusion"], axis):
        found["influence"] = np.array([*influences.values()], study.runtime.dtype)
        outputs["influence"] = (Axis.over("choice", [*influences]),)

    def power_scaled(pair: Powers) -> np.ndarray:
        try:
            return tallied(made(times, pair), observed, bar, study.runtime)["mean"]
        except ImproperPrior:
            return np.full_like(found["conclusion"], np.nan)

    if len(raised):
        pairs = [(power, 1.0) for power in raised] + [(1.0, power) for power in raised]
        found["power_scaled"] = np.array(
            [power_scaled(pair) for pair in pairs], study.runtime.dtype
        )
        scalings = Axis.over("component", COMPONENTS), Axis.over("power", raised)
        outputs["power_scaled"] = (*scalings, axis)
    return study.label(outputs | {name: OUTPUTS[name] for name in aside}, found | aside)


def _refuse_rate_priors(prior: Any) -> None:
    """A sceptic's prior on the rate would pass for one that expects falls, and never be moved."""
    given = prior.values() if isinstance(prior, dict) else [prior]
    centres = [one.extents()[0][0] for one in given if isinstance(one, Normal | Cauchy)]
    if any(np.all(np.abs(np.asarray(centre) - 0.5) > 0.45) for centre in centres):
        raise InputError(
            "prior is centred far from 0.5, but the default analysis puts it on the chance of a "
            "rise; give analysis='slope' for a prior on the rate, or 'upticks' to confirm."
        )


def _require_usable(values: np.ndarray, shortest: int) -> None:
    if message := refusal(screen(values[None], shortest, must_vary=True)[0], shortest):
        raise InputError(message)


def _check_source(bootstrap: Any) -> None:
    if not isinstance(bootstrap, Source):
        raise InputError(
            f"bootstrap is {brief(bootstrap)}; give a source such as ts.simulate.Bootstrap(y)."
        )
    if dims := bootstrap.sweep().axis.dims:
        raise InputError(f"bootstrap is swept over {dims[0]}; give it single values.")


def _adjusted(adjustments: Adjustments, kind: type[Analysis]) -> tuple[TimeAxis, np.ndarray]:
    if "noise" not in kind.SETTINGS:
        raise InputError("covariates and errors need analysis='compare' or 'slope'; choose one.")
    if adjustments.lags.dims:
        raise InputError("lag is a sweep; give one lag here, and sweep it in analyse or compare.")
    values = adjustments.batch.values()
    _require_usable(
        values[0],
        MODELS["linear"].shortest() + adjustments.axes(adjustments.batch)[0].covariate_count,
    )
    if adjustments.covariates and adjustments.collinear(values).any():
        raise InputError(COLLINEAR)
    return adjustments.axes(adjustments.batch)[0], values[0]


def _less_covariates(times: TimeAxis, values: np.ndarray, given: dict[str, Any]) -> np.ndarray:
    """A replicate needs none of their part, since no conclusion depends on their coefficients."""
    if times.covariates is None:
        return values
    noises = NoiseSweep(given["noise"], given["rho"])
    fit = fitted_coefficients(times, values[None], noises, 0.5, Runtime())
    return adjusted_values(times, values[None], fit["coefficient"])[0, 0]


def _times_of_replicates(times: TimeAxis, drawn: Timeline) -> TimeAxis:
    if np.array_equal(drawn.time, times.values):
        return times
    place = np.searchsorted(times.values, drawn.time - 1e-9).clip(max=len(times) - 1)
    known = [None if a is None else a[place] for a in (times.covariates, times.errors)]
    elsewhere = drawn.observed & (np.abs(times.values[place] - drawn.time) > 1e-6)
    if elsewhere.any() and any(a is not None for a in known):
        raise InputError(
            "bootstrap has times at which the covariates or errors are not known; leave it out, "
            "or give a source on y's own times."
        )
    return TimeAxis(drawn.time, times.is_calendar, *known)


def _flips(reached: np.ndarray) -> np.ndarray:
    """Mark the priors whose answer differs from a neighbour's along any dimension."""
    flips = np.zeros_like(reached)
    for axis in range(reached.ndim):
        differs = np.moveaxis(np.diff(reached, axis=axis), axis, 0)
        marks = np.moveaxis(flips, axis, 0)  # a view
        marks[1:] |= differs
        marks[:-1] |= differs
    return flips


def _on_the_data(
    analysis: Analysis, values: np.ndarray, conclusion: np.ndarray, bar: float
) -> Arrays:
    standing, reached = analysis.standing(values), conclusion > bar
    convinced = np.flatnonzero(reached & ~np.isnan(standing.expectation))
    by_expectation = convinced[np.lexsort((conclusion[convinced], standing.expectation[convinced]))]
    most_sceptical = np.zeros_like(reached)
    most_sceptical[by_expectation[:1]] = True
    return {
        "conclusion": conclusion,
        "reached": reached,
        "flips": _flips(reached.reshape(analysis.axis.shape)).ravel(),
        "most_sceptical": most_sceptical,
        "conflict": standing.conflict,
        "conclusion_min": np.array(np.fmin.reduce(conclusion)),
        "conclusion_max": np.array(np.fmax.reduce(conclusion)),
    } | analysis.bounds(values)


def _influences(conclusion: np.ndarray, axis: Axis) -> dict[str, float]:
    """The conclusion's range along each dimension, averaged over the others; largest first."""
    finite = np.ma.masked_invalid(conclusion.reshape(axis.shape))
    ranges = {
        dim: float(np.ma.filled(np.ma.mean(finite.ptp(number)), np.nan))
        for number, dim in enumerate(axis.dims)
    }
    return dict(sorted(ranges.items(), key=lambda item: -item[1]))


def _over_replicates(tally: Arrays, replicates: int) -> Arrays:
    """A replicate that cannot be analysed does not reach the bar."""
    if not tally["used"].any():
        raise InputError(UNUSABLE)
    share = tally["reached"] / replicates
    return {
        "share": share,
        "share_error": np.sqrt(share * (1 - share) / replicates),
        "replicate_mean": tally["mean"].astype(float),
        "replicate_sd": np.sqrt(tally["squares"] / tally["used"]),
    }
