"""What no model in the comparison allows: a gross outlier, a cycle, and several changes.

Each is measured against the best model's curve, with the noise fitted again by maximum likelihood.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Record, over_series
from trendscan.marginal.regression import Fit, Regression
from trendscan.marginal.trend import Landmarks, TrendModel

OVERSAMPLING = 16
SHORTEST_SEGMENT = 5  # as in the models, so that one change never counts as a further one
# A smooth curve's broadest bends are refitted freely, each from this many values. The noise's
# memory takes up the finer ones.
VALUES_FOR_BENDS = (0, 0, 100, 150)


def _strongest_frequencies(record: Record, signals: Array) -> Array:
    """Each signal's periodogram peak, in radians per unit of time, on the real time axis."""
    bins, start = 4 * len(record.time), record.time[0]
    span = record.time[record.count - 1] - start
    width = span / (4 * (record.count - 1))
    place = jnp.round((record.time - start) / width).astype(int)
    gridded = jnp.zeros((len(signals), bins), signals.dtype).at[:, place].add(signals)
    size = bins * OVERSAMPLING // 4
    power = jnp.abs(jnp.fft.rfft(gridded, size))
    frequency = 2 * math.pi * jnp.arange(power.shape[1]) / (size * width)
    allowed = (frequency * span >= 2 * math.pi) & (frequency * record.step <= math.pi)
    return frequency[jnp.where(allowed, power, 0).argmax(1)]


def _columns(record: Record, models: tuple[TrendModel, ...], best: Array, changes: Array) -> Array:
    """The best model's columns [column, time], with zeros for any more that another has."""
    each = []
    for model in models:
        landmarks = Landmarks.of(record)._replace(changes=tuple(changes[: model.CHANGES]))
        bends = model.random_columns(jnp.asarray(record.time), landmarks)
        broadest = [b * (record.count >= n) for b, n in zip(bends, VALUES_FOR_BENDS, strict=False)]
        each.append([*model.columns(record.time, landmarks), *broadest])
    most = max(1, *map(len, each))
    return jnp.stack([jnp.stack(own + [0 * record.time] * (most - len(own))) for own in each])[best]


def _further_steps(regression: Regression, fit: Fit, columns: list[Array]) -> Array:
    """The deviance of the best step that can be added, and then of the next best."""
    record, fold = regression.record, regression.fold
    place = jnp.minimum(fold.outer, fold.inner).ravel() + 1
    allowed = jnp.minimum(place, record.count - place) >= SHORTEST_SEGMENT
    first = regression.misfit(regression.with_steps(fit, columns)).min(1)
    best = place[jnp.where(allowed, first, jnp.inf).argmin()]
    columns = [*columns, 1.0 * (jnp.arange(len(record.time)) >= best)]
    stepped = regression.fit([column[:, None] for column in columns])
    second = regression.misfit(regression.with_steps(stepped, columns)).min(1)
    second = jnp.where(allowed & (jnp.abs(place - best) >= SHORTEST_SEGMENT), second, jnp.inf)
    least = [regression.misfit(fit).min(), regression.misfit(stepped).min(), second.min()]
    gains = -regression.count * jnp.diff(jnp.log(jnp.stack(least)))
    return jnp.where(allowed.any(), jnp.maximum(gains, 0), 0)


def misfit(
    record: Record, models: tuple[TrendModel, ...], best: Array, changes: Array, noise: Noise
) -> dict[str, Array]:
    """Kernel: the worst outlier and the strongest cycle around each series' `best` model."""

    def one(record: Record, best: Array, changes: Array) -> dict[str, Array]:
        regression, columns = Regression(record, noise), _columns(record, models, best, changes)
        own_fit = regression.fit(list(columns[..., None]))
        misfits = regression.misfit(own_fit)[0]
        likeliest = Regression(record, jax.tree.map(lambda a: a[misfits.argmin(), None], noise))
        fit = likeliest.fit(list(columns[..., None]))
        residual = record.real * (regression.adjusted - fit.curve([1.0, *columns])[0])
        spiked = likeliest.with_spikes(fit, list(columns))
        gain = record.real * (fit.rss - spiked.rss)[:, 0]
        against_neighbours = likeliest.whitening.solve(residual[:, None, None])[0][:, 0, 0]

        frequencies = _strongest_frequencies(record, jnp.stack([residual, against_neighbours]))
        phase = record.time[:, None] * frequencies
        cycled = regression.fit([*columns[..., None], jnp.cos(phase), jnp.sin(phase)])
        improvement = regression.count * jnp.log(misfits.min() / regression.misfit(cycled).min(1))
        # A hinge two values from an end explains a spike on either equally well. It was chosen
        # for the outer one, so that wins the tie.
        outwards = jnp.abs(2 * jnp.arange(len(gain)) / (record.count - 1) - 1)
        return {
            "outlier_share": gain.max() / jnp.maximum(fit.rss[0, 0], 1e-9),
            "outlier_index": (gain * (1 + 1e-3 * outwards)).argmax(),
            "cycle_deviance": improvement.max(),
            "cycle_period": 2 * math.pi / frequencies[improvement.argmax()],
            "step_deviances": _further_steps(regression, own_fit, list(columns)),
        }

    return over_series(one, record, best, changes)
