"""A detector from a function."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.record import Prefixes
from trendscan.montecarlo.detectors.detector import Detector, Setup
from trendscan.runtime.user_function import UserFunction
from trendscan.spec import (
    REAL,
    Given,
    static,
    swept,
)
from trendscan.study.analysis import Statistic


class UserStatistic(Statistic):
    """A user's function, which sees each length as a whole record."""

    function: Callable[..., Array] = static()
    counts: tuple[int, ...] = static()

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        each = jax.vmap(self.function, (None, 1))
        found = [each(prefixes.time[:count], values[:count]) for count in self.counts]
        return jnp.stack(found).astype(values.dtype)


class Custom(Detector):
    """Your own JAX `function(time, values)` exceeds `threshold`.

    It sees one record without its gaps, and returns one number, or True for a detection.
    """

    function: Callable[..., Any] = static()
    threshold: Given = swept(REAL, default=0.0)
    SHORTEST: ClassVar = 2

    def checked(self, counts: np.ndarray) -> "Custom":
        """This detector, with its function tried on records of these lengths."""

        def probe() -> list:
            found = [self.function(jnp.zeros(n), jnp.ones(n)) for n in np.unique(counts)]
            if shapes := [jnp.shape(one) for one in map(jnp.asarray, found) if one.ndim]:
                raise ValueError(f"it returns shape {shapes[0]}")
            return [one * 1.0 for one in found]

        rule = "Custom's function must take (time, values), use jax.numpy and return one number"
        return self.replaced(function=UserFunction.of(self.function, probe, rule))

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return UserStatistic(self.function, tuple(map(int, setup.layout.counts)))

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return given["threshold"]
