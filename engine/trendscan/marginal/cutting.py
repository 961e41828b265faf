"""The likeliest cutting of a record into so many segments, by the recursion's greatest terms."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.noise import NEGLIGIBLE
from trendscan.marginal.segments import OWN_DOF, Lanes, Sums
from trendscan.special import stored


def best_cutting(
    lanes: Lanes, precision: Float[Array, "series rho"], changes: Array, own: bool, counts: int
) -> dict[str, Array]:
    """Kernel: the `starts` of the likeliest cutting with so many `changes`, at each series' first
    rho; and its segments' posteriors at each rho. The lanes' fields start [series, rho].

    Segments are listed from the last, and end with repeats of the first.
    """

    def one(lanes: Lanes, precision: Array, changes: Array) -> dict[str, Array]:
        first = Sums(jax.tree.map(lambda a: a[:1], lanes), precision[None, :1], own)
        length = len(first.time)

        def log_segments(last: Array) -> Array:
            size = last + 1.0 - jnp.arange(length)
            found = jnp.logaddexp(*first.log_shapes(first.segment(slice(None), last), size))
            found += (first.log_dets - first.log_dets[last]) / 2
            return jnp.where(
                (size >= lanes.min_segment[0]) & (last < lanes.count[0]), found[:, 0], NEGLIGIBLE
            )

        def extend(best: Array, last: Array) -> tuple[Array, None]:
            longer = (best[:-1, :-1] + stored(log_segments(last))[:, None]).max(0)
            return best.at[last + 1, 1:].set(longer), None

        best = jnp.full((length + 1, counts + 1), NEGLIGIBLE).at[0, 0].set(0)
        best, _ = jax.lax.scan(extend, best, jnp.arange(length))

        def back(stop: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
            start = (best[:-1, jnp.maximum(changes - number, 0)] + log_segments(stop - 1)).argmax()
            return jnp.where(number < changes, start, stop), (start, stop)

        starts, stops = jax.lax.scan(back, lanes.count[0], jnp.arange(counts))[1]
        every = Sums(lanes, precision[None], own)
        segment, size = every.segment(starts, stops - 1), 1.0 * (stops - starts)
        level, line = every.log_shapes(segment, size)
        variance = 1 / precision + 0 * level
        if own:
            variance = (OWN_DOF * variance + segment.line_rss) / (OWN_DOF + size[:, None] - 2)
        slope, slope_variance = segment.slope, variance / segment.slope_precision
        is_line = jax.nn.sigmoid(line - level)
        return {
            "starts": starts,
            "is_line": is_line,
            "variance": variance,
            "rate": slope,
            "rate_variance": slope_variance,
            "level": segment.level - is_line * segment.lean * slope,
            "level_variance": variance / segment.level_precision
            + is_line * segment.lean**2 * slope_variance,
        }

    return jax.vmap(one)(lanes, precision, changes)
