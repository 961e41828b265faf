"""Priors on a grid.

A prior gives each cell the probability between its edges, as a logarithm that is exact in both
tails, and is normalised over the grid. Every argument but a `Table`'s masses and a `Mixture`'s
parts may be a list, which makes a sweep.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trendscan import special
from trendscan.errors import InputError
from trendscan.spec import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Domain,
    Given,
    Spec,
    given,
    numbers,
    swept,
)

BETA_SHAPE = Domain("a number above 0, up to 1e9", lambda x: (x > 0) & (x <= 1e9))


class Prior(Spec, ABC):
    @abstractmethod
    def log_weights(self, edges: Array) -> Array:
        """Log mass of each cell, up to a constant."""

    def log_mass(self, edges: Float[Array, " edge"]) -> Float[Array, " edge-1"]:
        """Normalised log mass of each cell; NaN if the prior has none on this grid."""
        weights = self.log_weights(edges)
        return weights - special.log_sum_exp(weights)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Up to a constant, in NumPy. It broadcasts against the prior's arguments."""
        raise InputError(
            f"{type(self).__name__} has no density, which this prior needs; give a Normal, a "
            "Cauchy, a Beta, a Uniform or a PowerLaw."
        )

    def quantile(self, chance: Array) -> Array:
        raise InputError(
            f"an effect cannot be drawn from {type(self).__name__}; give a Normal, a Cauchy, or a "
            "Uniform with both its ends."
        )

    def jumps(self) -> np.ndarray:
        """Where the density is not continuous."""
        return np.empty(0)

    def extents(self) -> list[tuple[Any, Any]]:
        """Where the prior has structure, as (centre, scale) pairs that a grid should resolve."""
        raise InputError(f"{type(self).__name__} has no scale of its own here; give grid= too.")

    def table_size(self) -> int | None:
        """The number of cells that the prior insists on, if any."""
        return None


class Uniform(Prior):
    """Equal mass on every cell of an even grid, or between `low` and `high` where given."""

    low: Given = swept(REAL, default=None)
    high: Given = swept(REAL, default=None)

    def log_weights(self, edges: Array) -> Array:
        return jnp.log(jnp.diff(jnp.clip(edges, self.low, self.high)))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.clip(x, self.low, self.high) == x, 0, -np.inf)

    def quantile(self, chance: Array) -> Array:
        if self.low is None or self.high is None:
            return super().quantile(chance)
        return self.low + (self.high - self.low) * chance

    def jumps(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *map(np.ravel, self.hyperparameters().values())])

    def extents(self) -> list[tuple[Any, Any]]:
        if self.low is None or self.high is None:
            raise InputError("Uniform has no bounds here; give it low and high, or give grid=.")
        return [(end, np.abs(self.high - self.low) / 1e3) for end in (self.low, self.high)]


class Normal(Prior):
    """A Normal distribution, truncated to the grid."""

    mean: Given = swept(REAL)
    sd: Given = swept(POSITIVE)

    def log_weights(self, edges: Array) -> Array:
        centre, half = _standardised(edges, self.mean, self.sd)
        return special.log_symmetric_mass(
            centre, half, special.normal_log_tail, special.normal_log_density
        )

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.square((x - self.mean) / self.sd) / -2

    def quantile(self, chance: Array) -> Array:
        return self.mean + self.sd * jax.scipy.special.ndtri(chance)

    def extents(self) -> list[tuple[Any, Any]]:
        return [(self.mean, self.sd)]


class Cauchy(Prior):
    """A Cauchy distribution, truncated to the grid."""

    centre: Given = swept(REAL)
    scale: Given = swept(POSITIVE)

    def log_weights(self, edges: Array) -> Array:
        centre, half = _standardised(edges, self.centre, self.scale)
        return jnp.log(jnp.arctan2(2 * half, 1 + (centre - half) * (centre + half)))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return -np.log1p(np.square((x - self.centre) / self.scale))

    def quantile(self, chance: Array) -> Array:
        return self.centre + self.scale * jnp.tan(jnp.pi * (chance - 0.5))

    def extents(self) -> list[tuple[Any, Any]]:
        return [(self.centre, self.scale)]


class Beta(Prior):
    """A Beta distribution on [0, 1]."""

    a: Given = swept(BETA_SHAPE)
    b: Given = swept(BETA_SHAPE)

    def log_weights(self, edges: Array) -> Array:
        return special.beta_log_masses(jnp.clip(edges, 0, 1), self.a, self.b)

    @np.errstate(divide="ignore", invalid="ignore")
    def log_density(self, x: np.ndarray) -> np.ndarray:
        inside = (self.a - 1) * np.log(x) + (self.b - 1) * np.log1p(-x)
        return np.where((x > 0) & (x < 1), inside, -np.inf)

    def jumps(self) -> np.ndarray:
        return np.array([0.0, 1.0])

    def extents(self) -> list[tuple[Any, Any]]:
        total = self.a + self.b
        return [(self.a / total, np.sqrt(self.a * self.b / (total + 1)) / total)]


class Jeffreys(Prior):
    """The likelihood's Jeffreys prior, as cell masses, so that it is finite at 0 and 1."""

    def log_weights(self, edges: Array) -> Array:
        raise InputError("Jeffreys depends on a likelihood: give it alone to upticks or track.")


class PowerLaw(Prior):
    """A density proportional to x**exponent on x > 0."""

    exponent: Given = swept(REAL)

    def log_weights(self, edges: Array) -> Array:
        power = self.exponent + 1
        # Where the density cannot be integrated down to 0, the first cell stops short of it.
        edges = jnp.where(edges > 0, edges, jnp.where(power > 0, 0, edges[1] / 4))
        low, high = jnp.log(edges[:-1]) * power, jnp.log(edges[1:]) * power
        mass = special.log_difference(jnp.maximum(low, high), jnp.minimum(low, high))
        return jnp.where(power == 0, jnp.log(jnp.diff(jnp.log(edges))), mass)

    @np.errstate(divide="ignore", invalid="ignore")
    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.where(x > 0, self.exponent * np.log(x), -np.inf)


class Table(Prior):
    """A mass for each cell, in any units. With several axes, a joint prior for `track`."""

    masses: Given = given()

    def __post_init__(self) -> None:
        masses = vars(self)["masses"] = numbers(self.named("masses"), self.masses, NON_NEGATIVE)
        if masses.ndim == 0 or not masses.any():
            raise InputError("Table's masses need one value per cell, and some above 0.")

    def log_weights(self, edges: Array) -> Array:
        if self.masses.size != len(edges) - 1:
            raise InputError(
                f"Table has {self.masses.size} masses, and the grid {len(edges) - 1} cells; "
                "give one mass per cell."
            )
        return jnp.log(self.masses).ravel()

    def table_size(self) -> int:
        return self.masses.size


class Mixture(Prior):
    """A weighted sum of priors, each normalised on the grid. Weights are equal by default."""

    parts: Sequence[Prior]
    weights: Given = given(default=None)

    def __post_init__(self) -> None:
        parts = tuple(self.parts) if isinstance(self.parts, list | tuple) else ()
        if not parts or not all(isinstance(part, Prior) for part in parts):
            raise InputError(f"Mixture's parts are {self.parts!r}; give a list of priors.")
        if any(np.ndim(value) for part in parts for value in part.hyperparameters().values()):
            raise InputError("Mixture's parts cannot be swept; give a dict of mixtures instead.")
        stated = np.ones(len(parts)) if self.weights is None else self.weights
        weights = numbers(self.named("weights"), stated, NON_NEGATIVE)
        if weights.shape != (len(parts),) or not weights.any():
            raise InputError(f"Mixture's weights are {stated!r}; give one per part, not all 0.")
        vars(self).update(parts=parts, weights=weights)

    def log_weights(self, edges: Array) -> Array:
        masses = jnp.stack([part.log_mass(edges) for part in self.parts])
        return special.log_sum_exp(masses + jnp.log(self.weights)[:, None], 0)

    def extents(self) -> list[tuple[Any, Any]]:
        return [extent for part in self.parts for extent in part.extents()]

    def table_size(self) -> int | None:
        return next(filter(None, (part.table_size() for part in self.parts)), None)


def _standardised(edges: Array, centre: Array, scale: Array) -> tuple[Array, Array]:
    return ((edges[1:] + edges[:-1]) / 2 - centre) / scale, jnp.diff(edges) / (2 * scale)


def log_masses(prior: Prior, values: dict[str, Array], edges: Array) -> dict[str, Array]:
    """Kernel: the log mass [prior, cell] for each setting of the prior's hyperparameters."""
    if not values:
        return {"log_mass": prior.log_mass(edges)[None]}
    return {"log_mass": jax.vmap(lambda one: prior.replaced(**one).log_mass(edges))(values)}
