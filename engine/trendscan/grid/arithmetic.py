"""Two ways to hold probabilities on a grid, behind one interface.

`Logarithmic` is exact whatever the data. `Scaled` holds plain masses times a common factor and
is many times faster under a transition, but loses cells below the smallest float. The scan and
the transitions are written once, for either.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from trendscan.special import finite_peak, log_sum_exp


class Belief(NamedTuple):
    """Unnormalised: in plain terms, each cell's value is `mass` times exp(`log_scale`)."""

    mass: Float[Array, "*grid"]
    log_scale: Float[Array, ""]


class Logarithmic:
    """Masses are logarithms."""

    def encode(self, log_mass: Array) -> Array:
        return log_mass

    def log(self, mass: Array) -> Array:
        return mass

    def plain(self, mass: Array) -> Array:
        return jnp.exp(mass)

    def times(self, first: Array, second: Array) -> Array:
        return first + second

    def total(self, mass: Array) -> Array:
        return log_sum_exp(mass)

    def blend(self, weights: Sequence[ArrayLike], masses: Sequence[Array]) -> Array:
        terms = [jnp.log(weight) + mass for weight, mass in zip(weights, masses, strict=True)]
        return log_sum_exp(jnp.stack(jnp.broadcast_arrays(*terms)), 0)

    def transform(self, matrix: Array, mass: Array, axis: int) -> Array:
        terms = jnp.moveaxis(mass, axis, -1)[..., None, :] + jnp.log(matrix)
        return jnp.moveaxis(log_sum_exp(terms, -1), -1, axis)

    def rescaled(self, belief: Belief) -> Belief:
        peak = finite_peak(belief.mass).reshape(())
        return Belief(belief.mass - peak, belief.log_scale + peak)

    def absorb(self, belief: Belief, log_likelihood: Array) -> Belief:
        return Belief(belief.mass + log_likelihood, belief.log_scale)


class Scaled(NamedTuple):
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

    def times(self, first: Array, second: Array) -> Array:
        return first * second

    def total(self, mass: Array) -> Array:
        return mass.sum()

    def blend(self, weights: Sequence[ArrayLike], masses: Sequence[Array]) -> Array:
        return reduce(jnp.add, [w * mass for w, mass in zip(weights, masses, strict=True)])

    def transform(self, matrix: Array, mass: Array, axis: int) -> Array:
        return jnp.moveaxis(jnp.tensordot(matrix, mass, (1, axis)), 0, axis)

    def rescaled(self, belief: Belief) -> Belief:
        total = belief.mass.sum()
        return Belief(belief.mass * (1 / total), belief.log_scale + jnp.log(total))

    def absorb(self, belief: Belief, log_likelihood: Array) -> Belief:
        peak = finite_peak(log_likelihood).reshape(())
        mass = belief.mass * jnp.exp(log_likelihood - peak) + self.slack
        return Belief(mass, belief.log_scale + peak)


Arithmetic = Logarithmic | Scaled
