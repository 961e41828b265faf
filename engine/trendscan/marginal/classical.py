"""The tests that reviewers ask for. Both assume white noise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan import special
from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Record, over_series
from trendscan.marginal.regression import Fit, Regression
from trendscan.spec import Numbers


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
    length = len(values)
    whole = jnp.int16 if length < 2**15 else jnp.int32

    def against_earlier(time: Array) -> tuple[Array, Array]:
        earlier = jnp.where((jnp.arange(length) < time)[:, None], values, jnp.nan)
        signs = (values[time] > earlier).astype(whole) - (values[time] < earlier)
        return signs.sum(0, whole), (values[time] == earlier).sum(0, whole)

    sums = special.each(against_earlier, jnp.arange(length))
    signs, equals = (a.astype(values.dtype) for a in sums)
    count, s, tied = (
        special.running_sum(a) for a in (1.0 - jnp.isnan(values), signs, equals * (equals + 2) / 3)
    )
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
