"""A comparison's swept settings, and which of them can share one likelihood."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from trendscan.errors import InputError
from trendscan.grid.priors import Normal, Prior
from trendscan.marginal.change_prior import ChangePrior
from trendscan.marginal.noise import Noise
from trendscan.marginal.trend import MIN_SEGMENT, TrendModel
from trendscan.runtime.job import Arrays
from trendscan.spec import POSITIVE, sweepable
from trendscan.study.noise_priors import UnderPriors
from trendscan.study.parts import chosen_models
from trendscan.sweeps import Axis, Family, Sweep

FARTHEST = 5  # sd from the record, beyond which a prior on a change's time is a mistake


def models_and_odds(given: Any) -> tuple[tuple[TrendModel, ...], Sweep]:
    """A dict gives each model its prior odds, which are named such as `linear_odds`."""
    if not isinstance(given, Mapping):
        return chosen_models(given), Sweep.of({})
    models = chosen_models(list(given))
    if len(models) < len(given):
        raise InputError("models names one model twice; give each its odds once.")
    odds = {
        f"{model.name}_odds": sweepable(f"the odds of {model.name}", value, POSITIVE)
        for model, value in zip(models, given.values(), strict=True)
    }
    return models, Sweep.of(odds)


def change_priors(given: Any, time: np.ndarray) -> tuple[Axis, ChangePrior | None]:
    """Their sweep, and their densities [prior, time]."""
    if given is None:
        return Axis(), None
    family, tables = Family.of("change_prior", given, Prior), []
    for prior, sweep in family.members:
        columns = {name: values[:, None] for name, values in sweep.values.items()}
        tables.append(prior.filled(columns).log_density(time[None] * 1.0))
        if isinstance(prior, Normal):  # such as one on a place in the record, not on a year
            outside = np.maximum(time[0] - columns["mean"], columns["mean"] - time[-1])
            tables[-1] = np.where(outside > FARTHEST * columns["sd"], -np.inf, tables[-1])
    table, inner = np.concatenate(tables), slice(MIN_SEGMENT - 1, 1 - MIN_SEGMENT)
    if len(time) >= 2 * MIN_SEGMENT and np.isneginf(table[:, inner]).all(1).any():
        raise InputError(
            f"change_prior has no mass well inside y's times, {time[0]:g} to {time[-1]:g}; give "
            f"a prior on those, such as Normal({time.mean():.0f}, {np.ptp(time) / 10:.2g})."
        )
    return family.axis, ChangePrior((time[1:] + time[:-1]) / 2, table - table.max(1, keepdims=True))


class Settings(NamedTuple):
    """Each array starts with the settings.

    Attributes:
        noise: Its arguments may have one row for all.
        given: The scale, `min_segment` and the models' own arguments.
        log_odds: [setting, model], unless the models are equally likely.
        change: Each setting's place among the change priors, if there are any.
    """

    noise: Noise
    given: Arrays
    log_odds: np.ndarray | None = None
    change: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.given["scale"])

    def shared(self) -> tuple["Settings", np.ndarray, np.ndarray]:
        """The settings whose likelihoods differ, in a noise that has each distinct prior; and for
        each setting, which of those it has, and which prior."""
        noise = self.noise.given if isinstance(self.noise, UnderPriors) else self.noise
        priors, plain = noise.priors(), noise.replaced(**dict.fromkeys(noise.priors()))
        (plain, given), which = distinct((plain, self.given), self.size)
        priors, which_prior = distinct(priors, self.size)
        noise = UnderPriors(plain.replaced(**priors)) if priors else plain
        return Settings(noise, given), which, which_prior


def distinct(tree: Any, size: int) -> tuple[Any, np.ndarray]:
    """The distinct rows of arrays [size or 1, ...], and which of them each row is."""
    columns = [a.reshape(size, -1) for a in jax.tree.leaves(tree) if len(a) > 1 and np.ptp(a)]
    first, which = np.zeros(1, np.intp), np.zeros(size, np.intp)
    if columns:
        _, first, which = np.unique(np.hstack(columns), True, True, axis=0)
    return jax.tree.map(lambda a: a[first] if len(a) > 1 else a, tree), which.ravel()
