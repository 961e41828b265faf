"""Have the parameters moved?"""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.track.grids import checked_likelihood, companion_of, with_default_grids
from trendscan.analyses.track.motion import Motion
from trendscan.analyses.track.passes import Passes, log_sum
from trendscan.analyses.track.priors import joint_priors
from trendscan.analyses.track.state import Past
from trendscan.errors import InputError
from trendscan.grid.lane import Data
from trendscan.grid.likelihoods import AR1, BINARY, COUNT, SCALE, Binomial, Likelihood
from trendscan.grid.priors import Uniform
from trendscan.grid.transitions import ChangePoint, Static, Transition
from trendscan.runtime.job import Arrays, assembled
from trendscan.runtime.options import RunOptions, client_for_chunks
from trendscan.runtime.threads import concurrently
from trendscan.series.batch import Batch
from trendscan.series.status import Status
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Domain, choices, interval_ends, numbers
from trendscan.study.plan import Plan
from trendscan.study.study import Study
from trendscan.sweeps import Axis, Zip, cross

PATHS = ("filtered", "smoothed", "predictive")
EXTRAS = (*PATHS, "posterior", "best", "state")
STATIC, UNIFORM = Static(), Uniform()


def track(
    y: Any,
    likelihood: Likelihood,
    transition: Transition = STATIC,
    prior: Any = UNIFORM,
    extras: str | Sequence[str] = (),
    *,
    state: xr.Dataset | None = None,
    outcomes: Any = None,
    level: float = 0.95,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Evidence and posteriors for parameters that move on a grid (after Mark et al. 2018).

    p(cell[t] | y[:t+1]) is proportional to p(y[t] | cell[t]) times the transition of
    p(cell[t-1] | y[:t]). Values are never averaged, and a gap skips only the likelihood.

    Args:
        y: One series or a batch.
        likelihood: From `ts.likelihoods`. Its arguments are the grids.
        transition: From `ts.transitions`. Lists among its arguments form a hyperparameter grid,
            whose points are equally likely.
        prior: A prior, for one parameter; a dict of priors by parameter; a joint `Table`;
            `Jeffreys()`; or a dict of any of these under names of your own.
        extras: Any of "posterior" (over the hyperparameter grid); "filtered", "smoothed" and
            "predictive" (averaged over it); "best" (hyperparameters by gradient); and "state".
        state: An earlier result with the extra "state", which `y` continues.
        outcomes: The values at which to give predictive densities.
        level: The probability inside intervals.
        **options: See `RunOptions`.

    Returns:
        `log_evidence` for each series, setting and prior; `status`; and `edge_mass`, the share of
        probability in the grid's outermost cells. Widen the grid if that is large.

    Example:
        >>> import trendscan as ts
        >>> walk = ts.transitions.RandomWalk("rate", width=[0, 2])
        >>> counts = ts.likelihoods.Poisson(rate=np.linspace(0, 30, 151))
        >>> track([2, 3, 6, 9, 15], counts, walk).log_evidence.values.round(1)
        array([-19. , -15.4])
    """
    likelihood = checked_likelihood(likelihood)
    settings: dict[str, Any] = {
        "likelihood": likelihood,
        "transition": transition,
        "prior": prior,
        "extras": extras,
    }
    if state is not None:
        settings["state"] = Past.digest(state)
    batch = Batch(
        y,
        None,
        clock=(0, 1) if state is None else Past.next_times(state),
        client=client_for_chunks(options),
    )
    study = Study("track", {**settings, "outcomes": outcomes, "level": level}, options, batch)
    extras = choices("extras", extras, EXTRAS)
    past = None if state is None else Past(state, study, extras)
    likelihood, levels = past.likelihood(likelihood) if past else likelihood, interval_ends(level)
    analysis = _Tracking(study, likelihood, transition, prior, past, extras, outcomes, levels)
    result = study.run(analysis.plan())
    zipped = {k: v for k, v in analysis.motion.axis.coords.items() if k not in result.coords}
    return result.assign_coords(zipped)


class _Tracking:
    def __init__(
        self,
        study: Study,
        likelihood: Any,
        transition: Any,
        prior: Any,
        past: Past | None,
        extras: tuple[str, ...],
        outcomes: Any,
        levels: np.ndarray,
    ) -> None:
        assert study.batch is not None
        self.study, self.batch, self.past = study, study.batch, past
        self.companion = companion_of(likelihood, self.batch)
        if likelihood.COMPANION:
            name, domain = likelihood.COMPANION
            self.companion_rule = (likelihood.named(name), domain)
            likelihood = likelihood.replaced(**{name: None})
        self.infers_scale = any(
            grid is None and likelihood.PARAMETERS[name] is SCALE
            for name, grid in likelihood.grids().items()
        )
        self.likelihood = with_default_grids(likelihood, self.batch, self.companion, transition)
        self.grids = self.likelihood.grids()
        self.time = np.append(past.time, self.batch.time) if past else self.batch.time
        self.motion = Motion.of(transition, self.grids, self.time)
        self.every_time = any(
            isinstance(n, ChangePoint) and n.at is None for n in transition.nodes()
        )
        self.priors, log_prior = joint_priors(prior, self.likelihood, study.runtime)
        series = self.batch.axis.size
        if past and past.result.log_state.size != series * self.motion.axis.size * log_prior.size:
            raise InputError("state holds only part of its sweep; give the whole result.")
        self.origin = past.origin if past else self.time[0].item()
        self.step = past.step if past else TimeAxis(self.time).step
        self.passes = Passes(
            self.likelihood, log_prior, self.motion, self.time, self.origin, series, study.runtime
        )
        self.extras, self.levels = extras, levels
        self.zip = Zip.of(self.batch.axis, self.motion.axis)
        self.is_zipped = self.zip.rest.dims != self.motion.axis.dims and not past
        self.free = [name for name, grid in self.grids.items() if len(grid) > 1]
        self.outcomes = self._outcomes(outcomes) if "predictive" in extras else None
        nodes = enumerate(self.motion.transition.nodes())
        self.tuned = [f"best_{self.motion.names[n, k]}" for n, node in nodes for k in node.TUNABLE]

    def plan(self) -> Plan:
        extras = self.extras
        settings, priors, times = self.motion.axis, self.priors, Axis.over("time", self.batch.time)
        if extras and (zipped := {*settings.given} & {*self.batch.axis.dims}):
            raise InputError(
                f"transition shares the dimension {zipped.pop()!r} with y, and extras average over "
                "the transition's sweep; leave out extras, or track those series one by one."
            )
        settings = self.zip.rest if self.is_zipped else settings
        if "state" in extras and (zipped := {*priors.given} & {*self.batch.axis.dims}):
            raise InputError(f"prior shares {zipped.pop()!r} with y; rename it to keep a state.")
        grids = {name: Axis.over(f"{name}_grid", grid) for name, grid in self.grids.items()}
        outputs: dict[str, tuple[Axis, ...]] = {"log_evidence": (settings, priors), "edge_mass": ()}
        if "posterior" in extras:
            outputs |= {"transition_posterior": (settings, priors), "mean_log_evidence": (priors,)}
        for kind in (kind for kind in PATHS[:2] if kind in extras):
            for name in self.free:
                outputs[f"{kind}_{name}_posterior"] = (priors, times, grids[name])
                outputs |= {
                    f"{kind}_{name}_{s}": (priors, times) for s in ("mean", "sd", "lower", "upper")
                }
        if self.outcomes is not None:
            outputs["log_predictive"] = (priors, times)
            outputs["predictive"] = (priors, times, Axis.over("outcome", self.outcomes))
        if "best" in extras:
            if not self.tuned:
                raise InputError(
                    "extras has 'best', but the transition has no width, scale or hazard."
                )
            outputs |= dict.fromkeys((*self.tuned, "best_log_evidence"), (priors,))
        if "state" in extras:
            if self.every_time:
                raise InputError("extras has 'state', so ChangePoint needs its times; give at=.")
            outputs |= {"log_state": (settings, priors, cross(*grids.values())), "last_value": ()}
            clock: tuple[Any, ...] = (self.origin, self.time[-1].item(), self.step)
            self.study.attrs |= dict(zip(Past.CLOCK, clock, strict=True))
        # A state lets a series begin with gaps, so nothing is then too short.
        whole = not (self.past or "state" in extras)
        return Plan(outputs, self.compute, int(whole), whole and self.infers_scale, with_rows=True)

    def _outcomes(self, given: Any) -> np.ndarray:
        if given is not None:
            return numbers("outcomes", given, self.likelihood.VALUES).ravel()
        if self.likelihood.VALUES is BINARY:
            return np.array([0.0, 1.0])
        values = self.batch.values()
        low, high = (
            np.fmin.reduce(values, None, initial=np.inf),
            np.fmax.reduce(values, None, initial=-np.inf),
        )
        if not low <= high:
            raise InputError("y has no values to suggest outcomes; give outcomes=.")
        if self.likelihood.VALUES is COUNT:
            margin = 6 * math.sqrt(high + 1) + (high - low) / 2
            return np.unique(np.linspace(max(low - margin, 0), high + margin, 512).round())
        margin = (high - low) / 2 or 1
        return np.linspace(low - margin, high + margin, 129)

    def _data(self, values: np.ndarray, rows: np.ndarray) -> Data:
        _check_values(
            f"y, under a {type(self.likelihood).__name__} likelihood,",
            values,
            self.likelihood.VALUES,
        )
        companion = np.zeros_like(values)
        if self.companion is not None:
            companion += self.companion[rows % len(self.companion)]
            _check_values(
                self.companion_rule[0], companion[~np.isnan(values)], self.companion_rule[1], True
            )
            if isinstance(self.likelihood, Binomial) and (over := values > companion).any():
                raise InputError(
                    f"y holds {values[over][0]:g} successes in {companion[over][0]:g} trials; "
                    "give no more successes than trials."
                )
        elif isinstance(self.likelihood, AR1):
            first = self.past.last_value[rows] if self.past else np.full((len(values), 1), np.nan)
            waits = np.diff(self.time if self.past else np.append(self.time[0], self.time))
            companion = np.where(waits <= 1.5 * self.step, np.c_[first, values[:, :-1]], np.nan)
        if self.past:  # a gap at the state's time, so that the first wait is crossed
            values, companion = (np.c_[np.full(len(a), np.nan), a] for a in (values, companion))
        return Data(values, companion)

    def _own_evidence(self, data: Data, rows: np.ndarray) -> Arrays:
        """Each series under only the transitions that are zipped with it."""

        def at(place: int) -> tuple[np.ndarray, Arrays]:
            own, passes = np.flatnonzero(places == place), copy.copy(self.passes)
            transition = self.motion.take(self.zip.settings[place])
            passes.motion = self.motion._replace(axis=self.zip.rest, transition=transition)
            return own, passes.evidence(Data(*(part[own] for part in data)))

        places = self.zip.places[rows]
        return assembled([*concurrently(partial(at, one) for one in np.unique(places))], len(rows))

    def compute(self, values: np.ndarray, rows: np.ndarray) -> Arrays:
        data, passes, start = self._data(values, rows), self.passes, None
        if self.past:
            shape = (-1, self.motion.axis.size, self.priors.size, passes.cells)
            start = self.past.result.log_state.values.reshape(shape)[rows]
        if self.past or "state" in self.extras:
            found = passes.states(data, start) | {"last_value": values[:, -1]}
        else:
            found = self._own_evidence(data, rows) if self.is_zipped else passes.evidence(data)
        log_evidence = found["log_evidence"]
        if np.isnan(log_evidence).any():
            raise InputError(
                "the likelihood is NaN or infinite for some value of y; give grids on which it is "
                "defined, and a log density of -inf for what is impossible."
            )
        found["status"] = np.isneginf(log_evidence.min((1, 2))) * np.int8(Status.IMPOSSIBLE)
        if "posterior" in self.extras:
            total = log_sum(log_evidence, 1)
            found["mean_log_evidence"] = total - math.log(self.motion.axis.size)
            with np.errstate(invalid="ignore"):
                found["transition_posterior"] = np.exp(log_evidence - total[:, None])
        if wanted := tuple(kind for kind in PATHS if kind in self.extras):
            paths = passes.paths(data, start, self.outcomes, wanted)
            del paths["shortfall"]
            found |= self._summaries(
                {name: a[:, :, bool(self.past) :] for name, a in paths.items()}
            )
        if "best" in self.extras:
            best, found["best_log_evidence"] = passes.climb(data, log_evidence)
            found |= dict(zip(self.tuned, best, strict=True))
        return found

    def _summaries(self, paths: Arrays) -> Arrays:
        with np.errstate(invalid="ignore"):
            found = {"log_predictive": paths["filtered"] - paths["predictive"]}
        if "predictive" in self.extras:
            found["predictive"] = paths["predictive density"]
        for kind in (kind for kind in PATHS[:2] if kind in self.extras):
            for name in self.free:
                mass, grid, label = paths[f"{kind} {name}"], self.grids[name], f"{kind}_{name}"
                mean, cumulative = mass @ grid, mass.cumsum(-1)
                found |= {f"{label}_posterior": mass, f"{label}_mean": mean}
                found[f"{label}_sd"] = np.sqrt((mass * (grid - mean[..., None]) ** 2).sum(-1))
                for end, level in zip(("lower", "upper"), self.levels, strict=True):
                    found[f"{label}_{end}"] = grid[(cumulative >= level).argmax(-1)] + 0 * mean
        return found


def _check_values(name: str, values: np.ndarray, domain: Domain, needed: bool = False) -> None:
    wrong = ~domain.holds(values) & (needed | ~np.isnan(values))
    if wrong.any():
        raise InputError(f"{name} holds {values[wrong][0]:g}; give {domain.description}.")
