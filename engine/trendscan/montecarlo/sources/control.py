"""A source whose noise is the user's own series, such as a climate model's control run."""

from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from trendscan.errors import InputError
from trendscan.montecarlo.sources.source import Source, Timeline
from trendscan.runtime.job import Arrays
from trendscan.sampling import draws
from trendscan.series.batch import Batch
from trendscan.spec import REAL, Given, Numbers, swept

FEWEST_STRETCHES = 4  # of the longest length, below which power would be that of one sample


class Windows(draws.Process):
    """Replicates take the `runs` [run, time] in turn, each from one of its first `starts` times."""

    runs: Numbers
    time: Numbers
    starts: int

    def shocks(self, key: Array, length: int) -> Array:
        return draws.chance(key)

    def draw_shocks(self, key: Numbers, replicates: Array, length: int) -> Array:
        start = (super().draw_shocks(key, replicates, length) * self.starts).astype(int)
        places = jnp.minimum(start, self.starts - 1) + jnp.arange(length)[:, None]
        return jnp.asarray(self.runs).at[replicates % len(self.runs), places].get(mode="clip")

    def series(self, shocks: Array, setting: draws.Setting) -> Array:
        return shocks + setting["slope"] * self.time[:, None]


class Control(Source):
    """A line of `slope` a year, added to stretches of your own trendless series.

    Replicates take the series in turn, each from a random start. Nothing is detrended, so any drift
    counts as noise. Errors allow for there being few stretches that do not overlap.

    Args:
        y: One long series or a batch, evenly spaced and without gaps.
        slope: Per year.
        frequency: As in `compare`.

    Example:
        >>> Control(np.sin(np.arange(500.0)), slope=0.01).sample(n=30, replicates=4).shape
        (4, 30)
    """

    y: ArrayLike
    slope: Given = swept(REAL, default=0.0)
    frequency: str = "annual"

    def __post_init__(self) -> None:
        super().__post_init__()
        times = self.batch.times
        if (
            np.isnan(self.runs).any()
            or (np.abs(np.diff(times.values) / times.step - 1) > 0.1).any()
        ):
            raise InputError("Control's y has gaps or uneven times; give a complete stretch of it.")

    @cached_property
    def batch(self) -> Batch:
        return Batch(self.y, self.frequency)

    @cached_property
    def runs(self) -> np.ndarray:
        return self.batch.values()

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"y": self.batch.digest}

    def own_length(self) -> int:
        return self.runs.shape[1]

    def timeline(self, n: int) -> Timeline:
        return Timeline(self.batch.times.continued(n), np.ones(n, bool))

    def independent(self, lengths: np.ndarray) -> np.ndarray:
        """Every length starts where the longest has room to."""
        if lengths[-1] > self.longest_study():
            raise InputError(
                f"n is {lengths[-1]:,}, and Control's y holds {FEWEST_STRETCHES} stretches "
                f"only up to {self.longest_study():,}; give a shorter n, or more series."
            )
        return len(self.runs) * (1 + (self.own_length() - lengths[-1]) / lengths)

    def longest_study(self) -> int:
        return min(self.own_length(), self.runs.size // FEWEST_STRETCHES)

    def process(self, time: np.ndarray) -> draws.Process:
        if (n := len(np.unique(time))) > self.own_length():  # padding repeats the last time
            raise InputError(f"n is {n:,}, and Control's y has {self.own_length():,}; give less.")
        return Windows(self.runs, 1.0 * (time - time[0]), self.own_length() - n + 1)

    def null(self, settings: Arrays) -> Arrays:
        return {"slope": 0 * settings["slope"]}
