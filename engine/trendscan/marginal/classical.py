"""The tests that reviewers ask for. Both assume white noise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan import special
from trendscan.marginal import regression
from trendscan.marginal.comparison import over_cases
from trendscan.marginal.noise import NEGLIGIBLE, Record, metric_of
from trendscan.marginal.regression import Line

WHITE = -NEGLIGIBLE  # the decay of rho = 0


def slope_error(line: Line, count: Array) -> Array:
    return jnp.sqrt(line.rss / (line.spread * (count - 2)))


def least_squares(record: Record, origin: Array) -> dict[str, Array]:
    """Kernel: the ordinary least-squares line of each series, and its t test."""

    def one(record: Record, origin: Array) -> dict[str, Array]:
        line = regression.fit_record(
            record, metric_of(record, jnp.full(1, WHITE, record.time.dtype))
        )
        error = slope_error(line, record.count)
        return {
            "slope": line.slope,
            "standard_error": error,
            "t": line.slope / error,
            "r_squared": 1 - line.rss / line.total,
            "intercept": line.level - line.slope * (line.centre + origin),
        }

    return jax.tree.map(lambda a: a[:, 0, 0], over_cases(one, record, origin[:, None]))


def kendall_sums(values: Float[Array, "time series"]) -> tuple[Array, Array, Array]:
    """The count, Kendall's S and its variance under ties, for the record up to each time."""
    length = len(values)
    whole = jnp.int16 if length < 2**15 else jnp.int32

    def against_earlier(time: Array) -> tuple[Array, Array]:
        earlier = jnp.where((jnp.arange(length) < time)[:, None], values, jnp.nan)
        signs = (values[time] > earlier).astype(whole) - (values[time] < earlier)
        return signs.sum(0, whole), (values[time] == earlier).sum(0, whole)

    signs, equals = jax.tree.map(
        lambda a: a.astype(values.dtype), jax.lax.map(against_earlier, jnp.arange(length))
    )
    count, s, tied = (
        special.running_sum(a) for a in (1.0 - jnp.isnan(values), signs, equals * (equals + 2) / 3)
    )
    return count, s, count * (count - 1) * (2 * count + 5) / 18 - tied


def kendall_z(s: Array, variance: Array) -> Array:
    return jnp.where(s == 0, 0, (s - jnp.sign(s)) / jnp.sqrt(variance))


def mann_kendall(values: Float[Array, "series time"]) -> dict[str, Array]:
    """Kernel: the Mann-Kendall test of each series."""
    count, s, variance = (sums[-1] for sums in kendall_sums(values.T))
    z = kendall_z(s, variance)
    p_value = 2 * jnp.exp(special.normal_log_tail(jnp.abs(z)))
    return {
        "s": s,
        "variance": variance,
        "z": z,
        "p_value": p_value,
        "tau": 2 * s / (count * (count - 1)),
    }
