"""The likeliest cutting of a record into so many segments, by the recursion's greatest terms."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.noise import NEGLIGIBLE
from trendscan.marginal.segments import Lanes, Sums
from trendscan.special import quick_exp, stored


def best_cutting(
    lanes: Lanes, precision: Float[Array, " series"], changes: Array, own: bool, counts: int
) -> dict[str, Array]:
    """Kernel: the `starts` and `stops` of the likeliest cutting with so many `changes`.

    Segments are listed from the last, and end with repeats of the first.
    """

    def one(lane: Lanes, precision: Array, changes: Array) -> dict[str, Array]:
        starts, stops = _likeliest(Sums(lane, precision[None], own), changes, counts)
        return {"starts": starts, "stops": stops}

    return jax.vmap(one)(lanes, precision, changes)


def _likeliest(sums: Sums, changes: Array, counts: int) -> tuple[Array, Array]:
    """Where the segments start and stop."""
    length, lane = len(sums.time), sums.lane

    def log_segments(last: Array) -> Array:
        size = last + 1.0 - jnp.arange(length)
        segment = sums.segment(slice(None), last)
        level, line = (sums.log_fit(rss, size)[0] for rss in segment[:2])
        either = segment.line_factor + segment.level_factor * quick_exp(level - line)
        found = line + jnp.log(either) + (sums.log_dets - sums.log_dets[last]) / 2
        return jnp.where((size >= lane.min_segment) & (last < lane.count), found, NEGLIGIBLE)

    def extend(best: Array, last: Array) -> tuple[Array, None]:
        longer = stored(best[:-1, :-1] + stored(log_segments(last))).max(1)
        return jax.lax.dynamic_update_slice(best, longer[:, None], (1, last + 1)), None

    best = jnp.full((counts + 1, length + 1), NEGLIGIBLE).at[0, 0].set(0)
    best, _ = jax.lax.scan(extend, best, jnp.arange(length))

    def back(stop: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        start = (best[jnp.maximum(changes - number, 0), :-1] + log_segments(stop - 1)).argmax()
        return jnp.where(number < changes, start, stop), (start, stop)

    return jax.lax.scan(back, lane.count, jnp.arange(counts))[1]
