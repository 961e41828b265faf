"""The slopes between all pairs of values, from which Sen (1968) takes a rate and its interval."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from trendscan.spec import Numbers
from trendscan.special import stored


def pair_changes(rows: Numbers) -> Numbers:
    """[row, pair], in NumPy or JAX.

    Pairing each value with the one `lag` later, wrapping round, lists every pair in a rectangle.
    """
    length, lags = rows.shape[1], rows.shape[1] // 2
    doubled = rows.__array_namespace__().concatenate([rows[:, 1:], rows[:, :lags]], 1)
    if isinstance(rows, np.ndarray):
        later = np.lib.stride_tricks.sliding_window_view(doubled, length, 1)
    else:
        later = doubled[:, np.arange(lags)[:, None] + np.arange(length)]
    return (later - rows[:, None]).reshape(len(rows), -1)[:, : length * (length - 1) // 2]


def middle_ranks(count: Numbers) -> Numbers:
    """Of the slopes of so many values, counted from 1: the middle two, or the middle one twice."""
    pairs = count * (count - 1) // 2
    return count.__array_namespace__().stack([(pairs + 1) // 2, pairs // 2 + 1], -1)


def _ranked(slopes: Array, ranks: Array) -> Array:
    """The mean of the slopes at two ranks that are equal or adjacent. NaN is no slope.

    Each round counts the slopes under a cut, and moves a bound onto the nearest. That needs no
    sorting, which XLA does slowly.
    """

    def around(cut: Array | float) -> tuple[Array, Array, Array]:
        return (
            (slopes <= cut).sum(dtype=ranks.dtype),
            jnp.where(slopes <= cut, slopes, -jnp.inf).max(),
            jnp.where(slopes > cut, slopes, jnp.inf).min(),
        )

    def narrow(state: tuple) -> tuple:
        turn, low, high, under_low, up_to_high = state
        share = (ranks.mean() - 0.5 - under_low) / (up_to_high - under_low)
        # Interpolation is quick near the answer, and halving keeps it from stalling before.
        cut = low + (high - low) * jnp.where(turn % 2 == 0, 0.5, share).astype(low.dtype)
        under, below, above = around(jnp.where(cut < high, cut, low))
        rises, falls = under < ranks[1], under >= ranks[0]
        return (
            turn + 1,
            jnp.where(rises, above, low),
            jnp.where(falls, below, high),
            jnp.where(rises, under, under_low),
            jnp.where(falls, under, up_to_high),
        )

    (none, _, least), (every, greatest, _) = around(-jnp.inf), around(jnp.inf)
    start = 0, least, greatest, none, every
    _, low, high, *_ = jax.lax.while_loop(lambda state: state[1] < state[2], narrow, start)
    return (low + high) / 2


def ranked_slopes(
    values: Float[Array, "series time"],
    time: Float[Array, "#series time"],
    ranks: Int[Array, "series wanted 2"],
) -> dict[str, Array]:
    """Kernel: `slopes` [series, wanted], each the mean of those at two ranks."""
    slopes = stored(pair_changes(values) / stored(pair_changes(time)))
    return {"slopes": jax.vmap(jax.vmap(_ranked, (None, 0)))(slopes, ranks)}
