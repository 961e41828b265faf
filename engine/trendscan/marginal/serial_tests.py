"""Classical tests that allow for memory or seasons, or look for a shift.

Each takes records without their gaps, as [time, series], followed by NaN. `steps` are their times,
counted in median gaps from 1.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan import special
from trendscan.marginal.classical import kendall_sums, kendall_test
from trendscan.marginal.pair_slopes import middle_ranks, ranked_slopes
from trendscan.special import stored

SIGNIFICANT_Z = 1.959963984540054  # for a correlation of ranks to count, at the 5% level
GLS_ROUNDS, GLS_MOST_RHO = 200, 0.999


def _counts(values: Array) -> Array:
    return (~jnp.isnan(values)).sum(0)


def _centred(values: Array) -> Array:
    return jnp.nan_to_num(values - jnp.nanmean(values, 0))


def _centred_ranks(values: Array) -> Array:
    """Ties share their ranks, and padding gets 0."""

    def signs(time: Array) -> Array:
        return jnp.where(
            values > values[time], 1, jnp.where(values < values[time], jnp.int32(-1), 0)
        )

    return special.summed(signs, len(values)).astype(values.dtype) / 2


def _kendall(values: Array, inflation: Array | float = 1) -> dict[str, Array]:
    count, s, variance = (sums[-1] for sums in kendall_sums(values))
    return kendall_test(s, variance * inflation, count * (count - 1) / 2)


def hamed_rao(
    values: Float[Array, "time series"], steps: Array, slope: Array | None = None
) -> dict[str, Array]:
    """Mann-Kendall, with a variance for the memory of the ranks about Sen's `slope`."""
    count = _counts(values)
    if slope is None:
        ranks = jnp.asarray(middle_ranks(count))[:, None]
        slope = ranked_slopes(values.T, steps.T, ranks)["slopes"][:, 0]
    # The pair that gives Sen's slope may tie but for rounding, which must be alike on any device.
    rest = stored(values - stored(steps * slope))
    rounding = 100 * jnp.finfo(values.dtype).eps * jnp.nanmax(jnp.abs(values), 0)
    ranks = _centred_ranks(rest) * (jnp.nanmax(rest, 0) - jnp.nanmin(rest, 0) > rounding)
    spectrum = jnp.abs(jnp.fft.rfft(ranks.T, size := 2 * len(ranks))) ** 2
    sums, count = jnp.fft.irfft(spectrum, size)[:, : len(ranks)].T, count.astype(values.dtype)
    correlations = sums[1:] / sums[0]
    pairs = jnp.maximum(count - jnp.arange(1, len(ranks))[:, None], 0)
    counted = jnp.where(jnp.abs(correlations) > SIGNIFICANT_Z / jnp.sqrt(count), correlations, 0)
    weights = pairs * (pairs - 1) * (pairs - 2) / (count * (count - 1) * (count - 2))
    inflation = 1 + 2 * (weights * counted).sum(0)
    return _kendall(values, jnp.where(inflation > 0, inflation, jnp.nan))


def prewhitened(values: Float[Array, "time series"], steps: Array) -> dict[str, Array]:
    """Mann-Kendall on each value less `rho` times the one before."""
    centred = _centred(values)
    rho = (centred[1:] * centred[:-1]).sum(0) / (centred**2).sum(0)
    return _kendall(stored(values[1:] - stored(rho * values[:-1]))) | {"rho": rho}


def pettitt(values: Float[Array, "time series"], steps: Array) -> dict[str, Array]:
    """The largest rank sum `k` on one side of a cut, and the `place` just after the cut."""
    sums = jnp.abs(2 * special.running_sum(_centred_ranks(values)))
    k, count = sums.max(0), _counts(values).astype(values.dtype)
    log_p = jnp.minimum(jnp.log(2) - 6 * k**2 / (count**3 + count**2), 0)
    return {"k": k, "place": sums.argmax(0) + 1, "log_p_value": log_p}


def gls(values: Float[Array, "time series"], steps: Array) -> dict[str, Array]:
    """Cochrane and Orcutt's line, iterated with the Yule-Walker `rho` of its residuals.

    Each value is paired with the one before, across any gap, and keeps its own time.
    """
    time, count = _centred(steps + 0 * values), _counts(values)
    paired = ~jnp.isnan(values[1:])
    values, pairs = _centred(values), paired.sum(0).astype(values.dtype)
    tilt = (time * values).sum(0) / (time**2).sum(0)
    both = jnp.stack([time, values - tilt * time])
    now, before = paired * both[:, 1:], paired * both[:, :-1]

    def products(a: Array, b: Array) -> Array:
        return (a[:, None] * b).sum(2)

    def of_residuals(sums: Array, slope: Array) -> Array:
        return sums[1, 1] - slope * (sums[0, 1] + sums[1, 0]) + slope**2 * sums[0, 0]

    squares, lagged = products(both, both) / count, products(now, before) / pairs
    now, before = (paired * (a - a.sum(1, keepdims=True) / pairs) for a in (now, before))
    own, earlier, crossed = products(now, now), products(before, before), products(now, before)

    def whitened(rho: Array) -> Array:
        return own - rho * (crossed + crossed.swapaxes(0, 1)) + rho**2 * earlier

    def improve(_: Array, fit: tuple[Array, Array]) -> tuple[Array, Array]:
        rho = of_residuals(lagged, fit[0]) / of_residuals(squares, fit[0])
        sums = whitened(rho := jnp.nan_to_num(rho).clip(-GLS_MOST_RHO, GLS_MOST_RHO))
        return sums[0, 1] / sums[0, 0], rho

    slope, rho = jax.lax.fori_loop(0, GLS_ROUNDS, improve, (0 * tilt, 0 * tilt))
    sums, dof = whitened(rho), jnp.where(pairs > 2, pairs - 2, jnp.nan)
    error = jnp.sqrt(jnp.maximum(of_residuals(sums, slope), 0) / (dof * sums[0, 0]))
    t = (slope + tilt) / error
    log_p = jnp.log(2) + special.student_log_tail(jnp.minimum(jnp.abs(t), 1e15), dof)
    return {
        "slope": slope + tilt,
        "standard_error": error,
        "t": t,
        "rho": rho,
        "log_p_value": log_p,
    }


TESTS: dict[str, Callable[..., dict[str, Array]]] = {
    test.__name__: test for test in (hamed_rao, prewhitened, pettitt, gls)
}


def seasonal_sums(values: Float[Array, "cycle season series"]) -> tuple[Array, Array, Array]:
    """Each season's S, its variance and its number of pairs, up to each cycle."""
    sums = kendall_sums(values.reshape(len(values), -1))
    count, s, variance = (one.reshape(values.shape) for one in sums)
    return s, variance, count * (count - 1) / 2


def seasonal_mann_kendall(values: Float[Array, "series cycle season"]) -> dict[str, Array]:
    """Kernel: the test of Hirsch, Slack and Smith (1982), which adds up those of the seasons."""
    return kendall_test(*(sums[-1].sum(0) for sums in seasonal_sums(jnp.moveaxis(values, 0, -1))))
