"""The tests that reviewers ask for. Both assume white noise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan import special
from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Record, over_series
from trendscan.marginal.regression import Fit, Regression
from trendscan.spec import Numbers

PACKED = 2**15


def slope_error(line: Fit, count: Numbers) -> Array:
    return jnp.sqrt(line.rss / (line.norms[1] * (count - 2)))


def least_squares(record: Record, noise: Noise) -> dict[str, Array]:
    """Kernel: each series' line in a noise of one node, and its t test."""

    def one(record: Record) -> dict[str, Array]:
        regression = Regression(record, noise)
        line = regression.line
        slope, error = line.coefficients[1], slope_error(line, record.count)
        return {
            "slope": slope,
            "standard_error": error,
            "t": slope / error,
            "r_squared": 1 - line.rss / regression.level.rss,
            "intercept": line.curve([1.0, jnp.asarray(-record.origin)]),
        }

    return jax.tree.map(lambda a: a[:, 0], over_series(one, record))


def kendall_sums(values: Float[Array, "time series"]) -> tuple[Array, Array, Array]:
    """The count, Kendall's S and its variance under ties, for the record up to each time."""
    length, seen = len(values), 1.0 - jnp.isnan(values)

    def among_earlier(if_lower: int, if_equal: int) -> Array:
        def scores(time: Array) -> Array:
            score = jnp.where(values == values[time], jnp.int32(if_equal), 0)
            score = jnp.where(values > values[time], if_lower, score)
            return jnp.where((jnp.arange(length) > time)[:, None], score, 0)

        return special.summed(scores, length)

    if length < PACKED:  # one number holds both counts, which takes one pass
        counts = jnp.divmod(among_earlier(PACKED, 1), PACKED)
    else:
        counts = among_earlier(1, 0), among_earlier(0, 1)
    lower, equals = (a.astype(values.dtype) for a in counts)
    count = special.running_sum(seen)
    s = special.running_sum(2 * lower + equals - seen * (count - 1))
    tied = special.running_sum(equals * (equals + 2) / 3)
    return count, s, count * (count - 1) * (2 * count + 5) / 18 - tied


def kendall_z(s: Array, variance: Array) -> Array:
    return jnp.where(s == 0, 0, (s - jnp.sign(s)) / jnp.sqrt(variance))


def kendall_test(s: Array, variance: Array, pairs: Array) -> dict[str, Array]:
    z = kendall_z(s, variance)
    p_value = 2 * jnp.exp(special.normal_log_tail(jnp.abs(z)))
    return {"s": s, "variance": variance, "z": z, "p_value": p_value, "tau": s / pairs}


def mann_kendall(values: Float[Array, "series time"]) -> dict[str, Array]:
    """Kernel: the Mann-Kendall test of each series."""
    count, s, variance = (sums[-1] for sums in kendall_sums(values.T))
    return kendall_test(s, variance, count * (count - 1) / 2)
