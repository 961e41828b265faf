"""Two ways to hold probabilities on a grid, behind one interface.

`Logarithmic` is exact whatever the data. `Scaled` holds plain masses times a common factor and
is many times faster under a transition, but loses cells below the smallest float. The scan and
the transitions are written once, for either.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from trendscan.special import finite_peak, log_sum_exp, stored


class Belief(NamedTuple):
    """Unnormalised: in plain terms, each cell's value is `mass` times exp(`log_scale`)."""

    mass: Array
    log_scale: Array


@dataclass(frozen=True)
class Arithmetic(ABC):
    """With `batched`, a last axis of series follows the grid's, which a CPU vectorises best."""

    batched: bool = False

    def grid_axes(self, mass: Array) -> tuple[int, ...]:
        return tuple(range(mass.ndim - self.batched))

    def belief(self, log_mass: Array) -> Belief:
        """Encode log masses relative to the largest."""
        log_mass, axes = stored(log_mass), self.grid_axes(log_mass)
        peak = finite_peak(log_mass, axes)
        return Belief(stored(self.encode(log_mass - peak)), peak.squeeze(axes))

    def log_total(self, belief: Belief) -> Array:
        return self.log(self.total(belief.mass)) + belief.log_scale

    @abstractmethod
    def encode(self, log_mass: Array) -> Array: ...

    @abstractmethod
    def log(self, mass: Array) -> Array: ...

    @abstractmethod
    def plain(self, mass: Array) -> Array: ...

    @abstractmethod
    def relative(self, mass: Array) -> Array:
        """Plain masses times a common factor, which keeps them within the floats' range."""

    @abstractmethod
    def plus(self, first: Array, second: Array) -> Array: ...

    @abstractmethod
    def times(self, first: Array, second: Array) -> Array: ...

    @abstractmethod
    def total(self, mass: Array) -> Array: ...

    @abstractmethod
    def blend(self, weights: Sequence[ArrayLike], masses: Sequence[Array]) -> Array:
        """The sum of masses times plain weights."""

    @abstractmethod
    def transform(self, matrix: Array, mass: Array, axis: int) -> Array:
        """A plain matrix times the masses along one axis."""

    @abstractmethod
    def rescaled(self, belief: Belief) -> Belief:
        """The same belief, with masses of order 1."""


@dataclass(frozen=True)
class Logarithmic(Arithmetic):
    """Masses are logarithms."""

    def encode(self, log_mass: Array) -> Array:
        return log_mass

    def log(self, mass: Array) -> Array:
        return mass

    def plain(self, mass: Array) -> Array:
        return jnp.exp(mass)

    def relative(self, mass: Array) -> Array:
        return jnp.exp(self.belief(mass).mass)

    def plus(self, first: Array, second: Array) -> Array:
        return jnp.logaddexp(first, second)

    def times(self, first: Array, second: Array) -> Array:
        return first + second

    def total(self, mass: Array) -> Array:
        return log_sum_exp(mass, self.grid_axes(mass))

    def blend(self, weights: Sequence[ArrayLike], masses: Sequence[Array]) -> Array:
        terms = [jnp.log(weight) + mass for weight, mass in zip(weights, masses, strict=True)]
        return log_sum_exp(jnp.stack(jnp.broadcast_arrays(*terms)), 0)

    def transform(self, matrix: Array, mass: Array, axis: int) -> Array:
        terms = jnp.moveaxis(mass, axis, -1)[..., None, :] + jnp.log(matrix)
        return jnp.moveaxis(log_sum_exp(terms, -1), -1, axis)

    def rescaled(self, belief: Belief) -> Belief:
        mass, peak = self.belief(belief.mass)
        return Belief(mass, belief.log_scale + peak)


@dataclass(frozen=True)
class Scaled(Arithmetic):
    """Masses are plain numbers.

    `slack` is added to every cell at every step. Answers come from 0, which can only lose
    mass. A second pass with a slack above all that underflow could lose bounds them from the
    other side, and so proves them right or sends them to `Logarithmic`.
    """

    slack: ArrayLike = 0.0

    def encode(self, log_mass: Array) -> Array:
        return jnp.exp(log_mass) + self.slack

    def log(self, mass: Array) -> Array:
        return jnp.log(mass)

    def plain(self, mass: Array) -> Array:
        return mass

    def relative(self, mass: Array) -> Array:
        return mass

    def plus(self, first: Array, second: Array) -> Array:
        return first + second

    def times(self, first: Array, second: Array) -> Array:
        return first * second + self.slack

    def total(self, mass: Array) -> Array:
        return stored(mass).sum(self.grid_axes(mass))

    def blend(self, weights: Sequence[ArrayLike], masses: Sequence[Array]) -> Array:
        return reduce(jnp.add, [mass * w for w, mass in zip(weights, masses, strict=True)])

    def transform(self, matrix: Array, mass: Array, axis: int) -> Array:
        if mass.size == len(matrix):  # XLA's batched matrix-vector product is not vectorised
            return (matrix * mass.ravel()).sum(1).reshape(mass.shape)
        return jnp.moveaxis(jnp.tensordot(matrix, mass, (1, axis)), 0, axis)

    def rescaled(self, belief: Belief) -> Belief:
        total = self.total(belief.mass)
        inverse = 1 / jnp.where(total > 0, total, 1)  # a belief that is all lost stays 0, not NaN
        return Belief(belief.mass * inverse, belief.log_scale + jnp.log(total))
