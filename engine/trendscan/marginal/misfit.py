"""Two things that no model in the comparison allows: a gross outlier, and a cycle.

Both are measured against the best model's curve, with rho fitted again by maximum likelihood.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trendscan.marginal.comparison import over_cases
from trendscan.marginal.noise import Edges, Record, decay_of, edges_at, metric_of

DECAYS = decay_of(np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]))
OVERSAMPLING = 16


def _eliminate(gram: Float[Array, "column column node"], count: int) -> Array:
    """Sweep out the first `count` columns: the last column then holds coefficients, and rss."""
    sizes = jnp.einsum("iin->in", gram)

    def sweep(k: Array, gram: Array) -> Array:
        # A column that the model lacks, or that earlier ones span, is passed over.
        row = jnp.where(gram[k, k] > 1e-11 * sizes[k], gram[k] / gram[k, k], 0)
        return (gram - gram[:, k, None] * row).at[k].set(row)

    return jax.lax.fori_loop(0, count, sweep, gram)


def _point_sums(per_edge: Array, at_ends: float = 0) -> Array:
    padded = jnp.pad(per_edge, 1, constant_values=at_ends)
    return padded[1:] + padded[:-1]


def _times_precision(edges: Edges, x: Array) -> Array:
    """Qx."""
    return _point_sums(edges.mass, 0.5) * x - jnp.diff(jnp.pad(edges.stiffness * jnp.diff(x), 1))


def _spike_norms(edges: Edges, design: Float[Array, "column time"]) -> Float[Array, " time"]:
    """x'Qx for a spike at each time, less the part that `design` can mimic.

    That part is large at the record's ends, where a hinge bends to meet an outlier.
    """
    left = whole = _point_sums(edges.mass, 0.5) + _point_sums(edges.stiffness)
    for k in range(len(design)):
        pull = _times_precision(edges, design[k])
        norm = design[k] @ pull
        inverse = jnp.where(norm > 0, 1 / norm, 0)  # a column that the model lacks is all 0
        left -= pull**2 * inverse
        design -= jnp.outer(design @ pull * inverse, design[k])
    return jnp.maximum(left, 1e-6 * whole)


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


def misfit(record: Record, columns: Float[Array, "series 1 column time"]) -> dict[str, Array]:
    """Kernel: the worst outlier and the strongest cycle around a fit on `columns` and a level."""

    def one(record: Record, columns: Array) -> dict[str, Array]:
        decay = jnp.asarray(DECAYS, record.time.dtype)
        metric, real = metric_of(record, decay), jnp.arange(len(record.time)) < record.count

        def best_fit(design: Array) -> tuple[Array, Array, Array]:
            """The residual, the best node, and -2 log-likelihood there."""
            stacked = jnp.concatenate([design, record.values[None]])
            swept = _eliminate(
                metric.inner((stacked.T[:, :, None], stacked.T[:, None]))[0], len(design)
            )[:, -1]
            deviance = record.count * jnp.log(jnp.maximum(swept[-1], 1e-12)) + metric.log_det
            node = deviance.argmin()
            return real * (record.values - swept[:-1, node] @ design), node, deviance[node]

        design = jnp.concatenate([jnp.ones_like(record.time)[None], columns])
        residual, node, deviance = best_fit(design)

        edges = edges_at(
            jnp.where(real[1:], jnp.diff(record.time) / record.step, jnp.inf), decay[node]
        )
        against_neighbours = _times_precision(edges, residual)
        gain = against_neighbours**2 / _spike_norms(edges, real * design)

        def with_cycle(frequency: Array) -> Array:
            phase = frequency * record.time
            return best_fit(jnp.concatenate([design, jnp.stack([jnp.cos(phase), jnp.sin(phase)])]))[
                2
            ]

        frequencies = _strongest_frequencies(record, jnp.stack([residual, against_neighbours]))
        improvement = deviance - jax.vmap(with_cycle)(frequencies)
        # A hinge two values from an end explains a spike on either equally well. It was chosen
        # for the outer one, so that wins the tie.
        outwards = jnp.abs(2 * jnp.arange(len(gain)) / (record.count - 1) - 1)
        return {
            "outlier_share": gain.max() / jnp.maximum(residual @ against_neighbours, 1e-9),
            "outlier_index": (gain * (1 + 1e-3 * outwards)).argmax(),
            "cycle_deviance": improvement.max(),
            "cycle_period": 2 * math.pi / frequencies[improvement.argmax()],
        }

    return jax.tree.map(lambda a: a[:, 0], over_cases(one, record, columns))
