"""Quantiles of mixtures of Student-t distributions."""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array

from trendscan.special import stored

TABLE_POINTS = 2048
MAX_NEWTON_STEPS = 80
NEAR = 1e-4  # of a tail probability


@lru_cache(1024)
def student_table(dof: int) -> np.ndarray:
    """The CDF at even steps of z / (|z| + 2)."""
    from scipy.special import stdtr

    squashed = np.linspace(-1, 1, TABLE_POINTS + 1) * (1 - 1e-6)
    return stdtr(dof, 2 * squashed / (1 - np.abs(squashed)))


class StudentMixture:
    """Components of width 0 sit at 0. `table` is for the degrees of freedom that all share."""

    def __init__(self, weight: Array, centre: Array, width: Array, table: Array) -> None:
        self.atom, self.weight = (
            jnp.where(width > 0, 0, weight).sum(),
            jnp.where(width > 0, weight, 0),
        )
        self.centre, self.width, self.sharpness = centre, width, jnp.where(width > 0, 1 / width, 0)
        self.pairs = stored(jax.lax.complex(table[:-1], table[1:]))  # one gather fetches both ends

    def cdf(self, x: Array) -> tuple[Array, Array]:
        """The probability below each of `x`, and the density there."""
        z = (x[:, None] - self.centre) * self.sharpness
        squash = 1 / (jnp.abs(z) + 2)
        place = (z * squash + 1) * (TABLE_POINTS / 2)
        cell = jnp.clip(place.astype(jnp.int32), 0, TABLE_POINTS - 1)
        both = stored(self.pairs.at[cell].get(mode="promise_in_bounds"))
        low, high = both.real, both.imag
        density = (high - low) * TABLE_POINTS * squash**2 * self.sharpness
        terms = stored((self.weight * (low + (place - cell) * (high - low)), self.weight * density))
        return terms[0].sum(1) + self.atom * (x > 0), terms[1].sum(1)


def quantiles(mixture: StudentMixture, levels: Array) -> Array:
    return quantiles_from(ndtri(levels), mixture, levels, False)[1]


def quantiles_from(
    guess: Array, mixture: StudentMixture, levels: Array, may_be_zero: bool
) -> tuple[Array, Array]:
    """By Newton's method: the quantiles in sds from the mean, like `guess`, and as they are.

    Only with `may_be_zero` can one fall on the components at 0.
    """
    weight, centre, width, atom, cdf = (
        mixture.weight,
        mixture.centre,
        mixture.width,
        mixture.atom,
        mixture.cdf,
    )
    reach = 4 / jnp.minimum(levels, 1 - levels) ** 0.25  # beyond any quantile with 4+ dof
    low, high = centre.min() - reach * width.max(), centre.max() + reach * width.max()
    at_zero = jnp.zeros(levels.shape, bool)
    if may_be_zero:
        below_zero = cdf(jnp.zeros(1, weight.dtype))[0]
        at_zero = (below_zero <= levels) & (levels <= below_zero + atom)
        low, high = jnp.where(levels > below_zero, 0, low), jnp.where(levels < below_zero, 0, high)
    mean = centre @ weight
    sd = jnp.sqrt(stored(width**2 + (centre - mean) ** 2) @ weight)
    # Newton's last step squares this error.
    tolerance = jnp.maximum(NEAR * jnp.minimum(levels, 1 - levels), 30 * jnp.finfo(mean).eps)

    def improve(state: tuple) -> tuple:
        x, low, high, done, turns = state
        value, density = cdf(x)
        low, high = jnp.where(value < levels, x, low), jnp.where(value < levels, high, x)
        newton, near = x + (levels - value) / density, jnp.abs(value - levels) < tolerance
        inside = (low < newton) & (newton < high)
        better = jnp.where(inside, newton, jnp.where(near, x, (low + high) / 2))
        return jnp.where(done, x, better), low, high, done | near, turns + 1

    def unfinished(state: tuple) -> Array:
        *_, done, turns = state
        return ~done.all() & (turns < MAX_NEWTON_STEPS)

    start = (jnp.clip(mean + guess * sd, low, high), low, high, at_zero, 0)
    found = jnp.where(at_zero, 0, jax.lax.while_loop(unfinished, improve, start)[0])
    return jnp.where(sd > 0, (found - mean) / sd, guess), found
