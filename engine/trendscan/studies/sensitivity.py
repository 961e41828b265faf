"""Does the answer depend on my prior?"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import xarray as xr

from trendscan.errors import ImproperPrior, InputError, brief
from trendscan.grid.priors import Cauchy, Normal
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import RunOptions
from trendscan.spec import Domain, choice, number, numbers
from trendscan.studies.bootstrap import Bootstrap
from trendscan.studies.questions import PLAIN, QUESTIONS, Powers, Question
from trendscan.studies.replicates import Resampled
from trendscan.studies.series import one_record
from trendscan.studies.sources import Source, checked_draws
from trendscan.studies.status import refusal, screen
from trendscan.studies.study import Study
from trendscan.studies.sweeps import Axis

POWER = Domain("a power from 0.8 to 2", lambda x: (x >= 0.8) & (x <= 2))
COMPONENTS = ("prior", "likelihood")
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
    frequency: str = "annual",
    **settings: Any,
) -> xr.Dataset:
    """Sweep priors over one series and its bootstrap replicates, and see where the answer flips.

    Args:
        y: One series.
        analysis: "upticks" (the default), "slope", "compare" or "evidence".
        prior: The priors to sweep; for "compare", sweep `scale` or `rho` instead. By default a
            wide sweep that suits the analysis.
        bootstrap: The source of replicates; by default `Bootstrap(y)`.
        replicates: How many; 0 for none. Only their summaries are held.
        seed: Fixes the replicates.
        threshold: What counts as reaching the conclusion: a probability for "upticks" (0.95),
            and otherwise a Bayes factor (3).
        powers: The powers to which prior and likelihood are each raised (Kallioinen et al. 2024).
            A prior that a power makes improper gets NaN there.
        frequency: As in `compare`.
        **settings: The analysis's own arguments, and `RunOptions`. The `direction` of "upticks"
            is by default the one that the data lean to.

    Returns:
        For each prior: the `conclusion` (`attrs["conclusion"]` says what it is); whether it is
        `reached`, `flips` at a neighbour, or is the `most_sceptical` that is reached; the
        prior predictive tail probability `conflict`; `power_scaled` conclusions; and over the
        replicates, the `share` that reach it with its `share_error`, `replicate_mean` and
        `replicate_sd`. Over all the priors: `conclusion_min` and `conclusion_max`.

    Example:
        >>> import trendscan as ts
        >>> priors = ts.priors.Normal(mean=[0.5, 0.6], sd=0.05)
        >>> sensitivity(ts.load("hadcrut5"), prior=priors, replicates=0).reached.values
        array([False,  True])
    """
    if analysis is None:
        analysis = "upticks"
        _refuse_rate_priors(prior)
    kind = QUESTIONS[choice("analysis", analysis, QUESTIONS)]
    options = {name: settings.pop(name) for name in RunOptions.__annotations__ if name in settings}
    given = {
        name: value for name, value in {**settings, "prior": prior}.items() if value is not None
    }
    for name in given:
        choice(f"an argument of the {analysis} analysis", name, kind.SETTINGS)
    time, values, batch = one_record("y", y, frequency)
    _require_usable(values, 2)
    given = kind.defaults(time, values, given) | given
    default, domain = kind.THRESHOLD
    threshold = number("threshold", default if threshold is None else threshold, domain)
    raised = numbers("powers", powers, POWER).ravel() if np.size(powers) else np.empty(0)
    if resampled := not (np.ndim(replicates) == 0 and replicates == 0):
        replicates, seed = checked_draws(replicates, seed)
        bootstrap = _checked(Bootstrap(y, frequency=frequency) if bootstrap is None else bootstrap)
    recorded = {"of": analysis, **given, "bootstrap": bootstrap, "replicates": replicates}
    recorded |= {"threshold": threshold, "powers": powers, "frequency": frequency}
    study = Study("sensitivity", recorded, cast(RunOptions, options), batch, seed)

    def ask(time: np.ndarray, powers: Powers = PLAIN) -> Question:
        return kind(time, study.runtime, powers, **given)

    question = ask(time)
    _require_usable(values, question.shortest)
    bar, axis = question.bar(threshold), question.axis
    study.attrs |= {"conclusion": question.meaning, "bar": bar}
    found = _on_the_data(question, values, bar)
    if resampled and bootstrap is not None:
        n = bootstrap.own_length() or len(time)
        times, observed = bootstrap.timeline(n)
        on_replicates = question if np.array_equal(times, time) else ask(times)
        if observed.sum() < on_replicates.shortest:
            raise InputError(UNUSABLE)
        tally = on_replicates.tally(Resampled(bootstrap, n, replicates, seed, bar, study.runtime))
        found |= _over_replicates(tally, replicates)
    outputs: dict[str, tuple[Axis, ...]] = {
        name: (axis,) if array.ndim else () for name, array in found.items()
    }

    def power_scaled(pair: Powers) -> np.ndarray:
        try:
            return ask(time, pair).conclude(values[None])[0]
        except ImproperPrior:
            return np.full_like(found["conclusion"], np.nan)

    if len(raised):
        pairs = [(power, 1.0) for power in raised] + [(1.0, power) for power in raised]
        found["power_scaled"] = np.array([power_scaled(pair) for pair in pairs])
        scalings = Axis.over("component", COMPONENTS), Axis.over("power", raised)
        outputs["power_scaled"] = (*scalings, axis)
    return study.label(outputs, found)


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


def _checked(bootstrap: Any) -> Source:
    if not isinstance(bootstrap, Source):
        raise InputError(
            f"bootstrap is {brief(bootstrap)}; give a source such as ts.simulate.Bootstrap(y)."
        )
    if dims := bootstrap.sweep().axis.dims:
        raise InputError(f"bootstrap is swept over {dims[0]}; give it single values.")
    return bootstrap


def _flips(reached: np.ndarray) -> np.ndarray:
    """Mark the priors whose answer differs from a neighbour's along any dimension."""
    flips = np.zeros_like(reached)
    for axis in range(reached.ndim):
        differs = np.moveaxis(np.diff(reached, axis=axis), axis, 0)
        marks = np.moveaxis(flips, axis, 0)  # a view
        marks[1:] |= differs
        marks[:-1] |= differs
    return flips


def _on_the_data(question: Question, values: np.ndarray, bar: float) -> Arrays:
    conclusion, standing = question.conclude(values[None])[0], question.standing(values)
    reached = conclusion > bar
    convinced = np.flatnonzero(reached)
    by_openness = convinced[np.argsort(standing.openness[convinced], kind="stable")]
    most_sceptical = np.zeros_like(reached)
    most_sceptical[by_openness[:1]] = True
    return {
        "conclusion": conclusion,
        "reached": reached,
        "flips": _flips(reached.reshape(question.axis.shape)).ravel(),
        "most_sceptical": most_sceptical,
        "conflict": standing.conflict,
        "conclusion_min": np.array(np.fmin.reduce(conclusion)),
        "conclusion_max": np.array(np.fmax.reduce(conclusion)),
    }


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
