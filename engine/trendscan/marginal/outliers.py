"""Gross outliers: single values that stand far apart from their neighbours.

A spike is added to a line in AR(1) noise, at the time and the rho that make the record likeliest
(Fox 1972). The value is then put between its neighbours and the search is repeated, so that one
outlier cannot mask another. All up to the last spike whose t passes its bar are outliers (Rosner
1983). Only a value that jumps out and back is tried, which spares a step or a steep curve.
Where the other values are skewed, as annual maxima are, the bar is higher on their long side.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Record, centred, over_series
from trendscan.marginal.regression import EXACT_FIT, Regression

MOST = 3
RHOS = np.array([0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.9, 0.98])
FALSE_ALARM = 0.005  # for each record and search, in white noise of known rho
SKEW_ERRORS, SKEW_RISE = 1.3, 6  # each unit of skewness beyond so many errors adds so many bars
LEAST_T = 4  # below which a value is not gross, however short the list that it heads


def bars(counts: np.ndarray, shortest: int) -> np.ndarray:
    """[series, search]: the t to pass. A tenth of a record may go, while `shortest` remain."""
    from scipy.special import stdtrit

    left = counts[:, None] - np.arange(MOST)
    allowed = (left > shortest) & (np.arange(MOST) < np.maximum(counts[:, None] // 10, 1))
    bar = -stdtrit(np.maximum(left - 3, 1), FALSE_ALARM / (2 * np.maximum(left, 1)))
    return np.where(allowed, np.maximum(bar, LEAST_T), np.inf)


def _jumps(values: Array, count: Array) -> tuple[Array, Array]:
    """How far each value is from its neighbours' mean, and whether it jumps out and back."""
    place, last = jnp.arange(len(values)), count - 1
    before, after = values - jnp.roll(values, 1), values - jnp.roll(values, -1)
    inner = (before * after > 0) & (
        2 * jnp.minimum(abs(before), abs(after)) >= jnp.maximum(abs(before), abs(after))
    )
    # An end has one neighbour, and must leave it much faster than the record was moving.
    jump = jnp.where(place == 0, after, before)
    previous = jnp.where(place == 0, jnp.roll(after, -1), jnp.roll(before, 1))
    at_end = (place == 0) | (place == last)
    apart = jnp.where(at_end, jump * (jump - 1.5 * previous) > 0, inner & (place < last))
    return jnp.where(at_end, jump, (before + after) / 2), apart


def _skewness(record: Record, values: Array) -> Array:
    """Of the shocks about a line, taken forwards and backwards in time alike."""
    time, real = record.real * record.time, record.real
    rest = real * (values - real @ values / record.count - time * (time @ values) / (time @ time))
    pairs = real[1:] * jnp.stack([rest[1:], rest[:-1]])
    shocks = pairs - rest[1:] @ rest[:-1] / (rest @ rest) * pairs[::-1]
    square, cube = ((shocks**power).sum() / (2 * record.count - 2) for power in (2, 3))
    return jnp.where(square > EXACT_FIT, cube / square**1.5, 0)


def _search(record: Record, bars: Array, noise: Noise) -> Array:
    errors = None
    if record.errors is not None and record.typical_error is not None:
        errors = record.errors * (record.typical_error / record.unit)
        record = record._replace(errors=None, typical_error=None)

    def worst(values: Array, number: Array) -> tuple[Array, tuple]:
        regression = Regression(record._replace(values=values), noise)
        spiked = regression.with_spikes(regression.line, [jnp.asarray(record.time)])
        jumps, apart = _jumps(regression.detrended, jnp.asarray(record.count))
        if errors is not None:  # a value that was said to be uncertain may lie far out
            apart &= jnp.abs(jumps) > LEAST_T * errors
        misfit = jnp.where(apart[:, None], regression.misfit(spiked), jnp.inf)
        node = misfit.min(0).argmin()
        place = misfit[:, node].argmin()
        rss = jnp.maximum(spiked.rss[place, node], EXACT_FIT * regression.level.rss[node])
        t = jnp.sqrt((regression.line.rss[node] / rss - 1) * (regression.count - 3 - number))
        signed = apart[place] * t * jnp.sign(jumps[place])
        return values.at[place].add(-jumps[place]), (place, signed)

    values = jnp.asarray(record.values)
    rest, (places, t) = jax.lax.scan(worst, values, jnp.arange(MOST))
    skew = jnp.sign(t) * _skewness(record, rest) - SKEW_ERRORS * jnp.sqrt(6 / record.count)
    passed = jnp.abs(t) > bars * (1 + SKEW_RISE * jnp.maximum(skew, 0))
    gross = jnp.cumsum(passed[::-1])[::-1] > 0
    # Where most values repeat the one before, as in rare counts, the others are the record.
    gross &= 2 * (record.real[1:] & (values[1:] != values[:-1])).sum() >= record.count
    return jnp.where(gross, places, -1)


def gross_outliers(
    record: Record, bars: Float[Array, "#series search"], noise: Noise
) -> dict[str, Array]:
    """Kernel: each record's outliers' `places`, or -1. The noise has `RHOS` as its nodes."""
    return {"places": over_series(partial(_search, noise=noise), record, bars)}


def without(record: Record, places: Array) -> Record:
    """A batch of records with the same times, less the values at these places."""
    order = jnp.arange(record.values.shape[1])
    gone = (order[:, None] == places[:, None]).any(2)
    count = record.count - gone.sum(1)
    kept = jnp.take_along_axis(
        jnp.argsort(gone, 1, stable=True), jnp.minimum(order, count[:, None] - 1), 1
    )
    time, shift = centred(jnp.asarray(record.time[0])[kept], count)
    gaps = jnp.where(order[1:] < count[:, None], jnp.diff(time), jnp.nan)
    shorter = Record(
        time,
        record.values,
        count,
        jnp.nanmedian(gaps, 1),
        record.origin + shift,
        record.level,
        record.unit,
    )
    return shorter.with_values(jnp.take_along_axis(jnp.asarray(record.values), kept, 1))
