"""A source whose noise comes from a function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.montecarlo.sources.source import Source
from trendscan.runtime.job import Arrays
from trendscan.runtime.programs import jax_settings
from trendscan.runtime.user_function import UserFunction
from trendscan.sampling import draws
from trendscan.spec import REAL, Given, Numbers, static, swept

PROBE_LENGTH = 37


class Generated(draws.Process):
    function: Callable[..., Array] = static()
    time: Numbers

    def shocks(self, key: Array, length: int) -> Array:
        return jnp.asarray(self.function(key, self.time), self.time.dtype)

    def series(self, shocks: Array, setting: draws.Setting) -> Array:
        return shocks + setting["slope"] * self.time[:, None]


class Custom(Source):
    """A line of `slope` a year, added to your own JAX `function(key, time)`.

    The function returns one trendless series, with a value for each time. For a generator that is
    not written in JAX, give `Control` an array of its series.

    Example:
        >>> walk = lambda key, time: jax.random.normal(key, time.shape).cumsum()
        >>> Custom(walk, slope=0.1).sample(n=30, replicates=4).shape
        (4, 30)
    """

    function: Callable[..., Any] = static()
    slope: Given = swept(REAL, default=0.0)

    def __post_init__(self) -> None:
        super().__post_init__()

        def probe() -> Array:
            found = jnp.asarray(self.function(jax.random.key(0), jnp.arange(1.0 * PROBE_LENGTH)))
            if found.shape != (PROBE_LENGTH,):
                raise ValueError(f"for {PROBE_LENGTH} times it returns shape {found.shape}")
            return found

        rule = "Custom's function must take (key, time), use JAX and return a value for each time"
        vars(self)["function"] = UserFunction.of(self.function, probe, rule)
        with jax_settings("float64"):
            keys, time = jax.random.split(jax.random.key(0), 16), jnp.arange(1.0 * PROBE_LENGTH)
            some = np.asarray(jax.vmap(self.function, (0, None))(keys, time))
        if not np.isfinite(some).all() or (some == some[0]).all():
            raise InputError(
                "Custom's function gives NaN, or the same series for every key; draw with "
                "jax.random from the key, or give Control an array of your series."
            )

    def process(self, time: np.ndarray) -> draws.Process:
        return Generated(self.function, time * 1.0)

    def null(self, settings: Arrays) -> Arrays:
        return {"slope": 0 * settings["slope"]}
