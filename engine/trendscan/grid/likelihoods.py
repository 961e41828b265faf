"""Observation models for `track`.

Each argument is that parameter's grid: an increasing array, one number to hold the parameter
fixed, or None for a default from the data. A missing observation has likelihood 1.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan import special
from trendscan.errors import InputError
from trendscan.grid.priors import Beta, PowerLaw, Prior, Uniform
from trendscan.spec import (
    CORRELATION,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
    Given,
    Numbers,
    Spec,
    given,
    increasing,
    static,
)

MAX_CELLS = 2**24  # over all the grids
MOST_DOUBLINGS = 4  # of a default grid
COUNT = Domain("whole numbers, 0 or more", lambda x: np.isfinite(x) & (x >= 0) & (x == np.round(x)))
BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1))


class Spread(Protocol):
    """What default grids may ask of the data."""

    low: float
    high: float
    mean: float
    sd: float
    jump_sd: float  # from successive changes, and so blind to slow movement
    count: float  # of times, or of trials
    total: float  # of a series' values, on average
    noise: float  # the least scatter that the data or the likelihood's arguments suggest
    mean_error: float  # the standard error of a mean that stays still
    moving: bool  # whether parameters change at every step, which widens their posterior


class Parameter(NamedTuple):
    domain: Domain
    default_grid: Callable[[Spread], np.ndarray | None]  # None if it would be too large
    jeffreys: Prior | None


def _doublings(span: float, cells: int, step: float) -> int:
    """How often `cells` must double to cover `span` in steps of at most `step`."""
    return math.ceil(math.log2(span / (cells * step))) if span > cells * step > 0 else 0


def _even(low: float, high: float, cells: int, step: float, moving: bool) -> np.ndarray | None:
    """A sum over points two sd apart still gives a Normal's integral to 1.5%."""
    doublings = _doublings(high - low, cells, step)
    if doublings > MOST_DOUBLINGS and not moving:
        return None
    return np.linspace(low, high, cells * 2 ** min(doublings, MOST_DOUBLINGS) + 1)


def _locations(data: Spread) -> np.ndarray | None:
    low, high = data.low - data.sd, data.high + data.sd
    resolved = _doublings(high - low, 127, 2 * data.noise) <= MOST_DOUBLINGS
    return _even(low, high, 127, min(2 * data.mean_error, data.noise), data.moving and resolved)


def _scales(data: Spread) -> np.ndarray | None:
    noise, precision = min(data.sd, data.jump_sd), math.sqrt(2 / data.count)
    low, high = noise / 5, 2.5 * data.sd
    if _doublings(high - low, 63, noise * precision) <= 1:
        return _even(low, high, 63, noise * precision, data.moving)
    logarithms = _even(math.log(low), math.log(high), 63, precision, data.moving)
    return None if logarithms is None else np.exp(logarithms)


def _rates(data: Spread) -> np.ndarray | None:
    low = max(data.low, 0)
    low, high = max(low - 4 * math.sqrt(low), 0), data.high + 4 * math.sqrt(max(data.high, 0) + 1)
    step = math.sqrt(max(data.mean * data.count, 4)) / data.count
    return _even(low, high, 200, step, data.moving)


def _chances(data: Spread) -> np.ndarray | None:
    variance = data.total * (1 - data.total / data.count) if data.count > 200 else 0
    return _even(0, 1, 100, math.sqrt(max(variance, 4)) / data.count, data.moving)


def _memories(data: Spread) -> np.ndarray | None:
    return _even(-0.99, 0.99, 33, 1 / math.sqrt(data.count), data.moving)


CHANCE = Parameter(PROBABILITY, _chances, Beta(0.5, 0.5))
RATE = Parameter(NON_NEGATIVE, _rates, PowerLaw(-0.5))
LOCATION = Parameter(REAL, _locations, Uniform())
SCALE = Parameter(POSITIVE, _scales, PowerLaw(-2))  # the joint Jeffreys prior with a location
MEMORY = Parameter(CORRELATION, _memories, None)


def log_chance_of_counts(successes: Array, failures: Array, p: Array) -> Array:
    """The log probability of one sequence with these counts."""
    return _times_log(successes, jnp.log(p)) + _times_log(failures, jnp.log1p(-p))


def _times_log(count: Array, log_value: Array) -> Array:
    return jnp.where(count == 0, 0, count * log_value)


def _log_factorial(count: Array) -> Array:
    return jax.lax.lgamma(count + 1)


def _normal(value: Array, mean: Array, sd: Array) -> Array:
    return special.normal_log_density((value - mean) * (1 / sd)) - jnp.log(sd)


class Likelihood(Spec, ABC):
    """To add one: declare its grids as fields, list them in `PARAMETERS`, give `log_density`."""

    PARAMETERS: ClassVar[dict[str, Parameter]]
    VALUES: ClassVar[Domain] = REAL
    COMPANION: ClassVar[tuple[str, Domain] | None] = None  # a field with a value per observation

    def __post_init__(self) -> None:
        for name, parameter in self.PARAMETERS.items():
            if getattr(self, name) is not None:
                vars(self)[name] = _grid(self.named(name), getattr(self, name), parameter.domain)

    @property
    def is_conditional(self) -> bool:
        """Whether `log_density` uses its companion."""
        return self.COMPANION is not None or isinstance(self, AR1)

    def grids(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.PARAMETERS}

    def with_grids(self, grids: dict[str, Any]) -> "Likelihood":
        return self.replaced(**grids)

    @abstractmethod
    def log_density(self, value: Array, companion: Array) -> Array:
        """log p(value | parameters), where the grids broadcast against each other."""


def _grid(name: str, value: Any, domain: Domain) -> np.ndarray:
    return increasing(name, value, domain, 1, MAX_CELLS)


class Bernoulli(Likelihood):
    """Each value is 1 with chance `p`, and otherwise 0."""

    p: Given = given(default=None)
    PARAMETERS: ClassVar = {"p": CHANCE}
    VALUES: ClassVar = BINARY

    def log_density(self, value: Array, companion: Array) -> Array:
        return log_chance_of_counts(value, 1 - value, self.p)


class Binomial(Likelihood):
    """Successes in `trials`: one number, or one per observation."""

    p: Given = given(default=None)
    trials: Given = given(default=None)
    PARAMETERS: ClassVar = {"p": CHANCE}
    VALUES: ClassVar = COUNT
    COMPANION: ClassVar = ("trials", COUNT)

    def log_density(self, value: Array, companion: Array) -> Array:
        failures = companion - value
        ways = _log_factorial(companion) - _log_factorial(value) - _log_factorial(failures)
        return jnp.where(
            failures < 0, -jnp.inf, ways + log_chance_of_counts(value, failures, self.p)
        )


class Poisson(Likelihood):
    """Counts with mean `rate`."""

    rate: Given = given(default=None)
    PARAMETERS: ClassVar = {"rate": RATE}
    VALUES: ClassVar = COUNT

    def log_density(self, value: Array, companion: Array) -> Array:
        return _times_log(value, jnp.log(self.rate)) - self.rate - _log_factorial(value)


class Gaussian(Likelihood):
    """Normal values."""

    mean: Given = given(default=None)
    sd: Given = given(default=None)
    PARAMETERS: ClassVar = {"mean": LOCATION, "sd": SCALE}

    def log_density(self, value: Array, companion: Array) -> Array:
        return _normal(value, self.mean, self.sd)


class GaussianErrors(Likelihood):
    """Normal values with known standard `errors`, plus further scatter `sd` (none by default)."""

    mean: Given = given(default=None)
    errors: Given = given(default=None)
    sd: Given = given(default=0.0)
    PARAMETERS: ClassVar = {"mean": LOCATION, "sd": Parameter(NON_NEGATIVE, _scales, None)}
    COMPANION: ClassVar = ("errors", POSITIVE)

    def log_density(self, value: Array, companion: Array) -> Array:
        return _normal(value, self.mean, jnp.sqrt(companion**2 + self.sd**2))


class Laplace(Likelihood):
    """Density exp(-|value - mean| / scale) / (2 scale)."""

    mean: Given = given(default=None)
    scale: Given = given(default=None)
    PARAMETERS: ClassVar = {"mean": LOCATION, "scale": SCALE}

    def log_density(self, value: Array, companion: Array) -> Array:
        return -jnp.abs(value - self.mean) / self.scale - jnp.log(2 * self.scale)


class StudentT(Likelihood):
    """mean + scale * t, where t has `dof` degrees of freedom."""

    mean: Given = given(default=None)
    scale: Given = given(default=None)
    dof: Given = given(default=4.0)
    PARAMETERS: ClassVar = {
        "mean": LOCATION,
        "scale": SCALE,
        "dof": Parameter(POSITIVE, lambda _: np.geomspace(1, 64, 7), None),
    }

    def log_density(self, value: Array, companion: Array) -> Array:
        z = (value - self.mean) / self.scale
        return special.student_log_density(z, self.dof) - jnp.log(self.scale)


class AR1(Likelihood):
    """value = mean + rho (previous - mean) + Normal(0, sd).

    The first value, and the first after a gap, only condition the next. `mean` is by default
    held at the mean of the data.
    """

    rho: Given = given(default=None)
    sd: Given = given(default=None)
    mean: Given = given(default=None)
    PARAMETERS: ClassVar = {
        "rho": MEMORY,
        "sd": SCALE,
        "mean": Parameter(REAL, lambda data: np.array([data.mean]), Uniform()),
    }

    def log_density(self, value: Array, companion: Array) -> Array:
        return _normal(value, self.mean + self.rho * (companion - self.mean), self.sd)


class Custom(Likelihood):
    """Your own JAX log-density, `function(value, **parameters)`, with a grid for each parameter.

    Example:
        >>> Custom(lambda y, rate: jnp.log(rate) - rate * y, rate=[1, 2, 3]).grids()
        {'rate': array([1., 2., 3.])}
    """

    function: Callable[..., Array] = static()
    names: tuple[str, ...] = static()
    values: tuple[Numbers, ...]
    PARAMETERS: ClassVar = {}

    def __init__(self, function: Callable[..., Array], **grids: Any) -> None:
        if not callable(function) or not 1 <= len(grids) <= 3:
            raise InputError("Custom needs a function and one to three grids, given by name.")
        values = tuple(_grid(self.named(name), grid, REAL) for name, grid in grids.items())
        vars(self).update(function=function, names=tuple(grids), values=values)

    def arguments(self) -> dict[str, Any]:
        return {"function": self.function, **self.grids()}

    def grids(self) -> dict[str, Any]:
        return dict(zip(self.names, self.values, strict=True))

    def with_grids(self, grids: dict[str, Any]) -> Likelihood:
        return self.replaced(values=tuple(grids[name] for name in self.names))

    def log_density(self, value: Array, companion: Array) -> Array:
        return self.function(value, **self.grids())
