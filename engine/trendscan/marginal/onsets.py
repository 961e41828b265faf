"""The products of a step and of a ramp at every candidate time, in one pass.

A step is 1 on one side of a time, and a ramp is a running sum of steps, so running sums give their
products with any vector. A column on the long side of its time nearly repeats the level or the
line, and cancels. So the record is folded: each candidate takes the column on its short side,
which spans the same model, and one scan runs inwards from both ends.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.record import Record
from trendscan.special import time_scan


class Fold:
    """Candidates that alternate between a record's ends, going inwards.

    Attributes:
        outer: [depth, end]: the innermost point of each candidate's step.
        inner: The next point inwards, where its ramp reaches 0.
        width: The time between those two.
    """

    def __init__(self, record: Record) -> None:
        self.record, depth = record, jnp.arange(len(record.time) // 2 + 1)
        points = jnp.stack([depth, jnp.maximum(record.count - 1 - depth, 0)], 1)
        self.outer, self.inner = points[:-1], points[1:]
        self.width = jnp.abs(jnp.diff(jnp.asarray(record.time)[points], axis=0))
        self.late = jnp.arange(self.outer.size) % 2 == 1

    def columns(self) -> tuple[Array, Array]:
        """The steps and the ramps, as [time, candidate]."""
        time = jnp.asarray(self.record.time)
        place, outer = jnp.arange(len(time))[:, None], self.outer.ravel()
        inside = jnp.where(self.late, place >= outer, place <= outer) & self.record.real[:, None]
        ramps = inside * jnp.abs(time[:, None] - time[self.inner.ravel()])
        return inside.astype(time.dtype), ramps

    def products(self, vectors: Array) -> tuple[Array, Array]:
        """Of the steps and the ramps with `vectors` [time, ...], as [candidate, ...]."""

        def inwards(sums: tuple, point: tuple) -> tuple[tuple, tuple]:
            step = sums[0] + point[0]
            return ((step, sums[1] + point[1] * step),) * 2

        folded = vectors.at[self.outer].get(mode="promise_in_bounds")
        widths = self.width.reshape(self.width.shape + (1,) * (vectors.ndim - 1))
        _, (steps, ramps) = time_scan(inwards, (jnp.zeros_like(folded[0]),) * 2, (folded, widths))
        return jax.lax.collapse(steps, 0, 2), jax.lax.collapse(ramps, 0, 2)


class Products(NamedTuple):
    """Of each candidate's column, as [candidate, node]."""

    on_level: Array
    on_time: Array
    on_detrended: Array
    norm: Array
