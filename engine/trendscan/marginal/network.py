"""A network of stations that share a year effect.

    y[i, t] = level[i] + shared[t] + (effects . properties[i] + slope[i]) t + noise[i, t]

The levels and effects have flat priors, the slopes are Normal(0, spread**2), and the noise is AR(1)
with one variance. Integrating a station's level and slope out leaves a quadratic form in `shared`
and the effects, so the stations add up to one matrix over pairs of times. `shared` is then a line
plus a noise of its own, and one eigendecomposition for each of that noise's nodes serves all its
variances. Everything is in units of the stations' noise.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.noise import NEGLIGIBLE, Noise
from trendscan.marginal.record import Record, over_series
from trendscan.spec import Numbers
from trendscan.special import each_matrix, log_sum_exp

TABLE_STEP = 0.02


class Stations(NamedTuple):
    """Each station's products in its noise, once its level is out.

    Attributes:
        diagonal: Of Q; and `beside`, its entries between each value and the one before.
        of_level: Q1, over the square root of 1'Q1.
    """

    diagonal: Array
    beside: Array
    of_level: Array
    of_time: Array
    of_values: Array
    time_norm: Array
    time_on_values: Array
    values_norm: Array


def station_products(record: Record, noise: Noise) -> dict[str, Array]:
    """Kernel: the fields of `Stations`, on each record's own values, in an AR(1) of one node."""

    def one(record: Record) -> dict[str, Array]:
        whitening, real = noise.whitening(record.lags), record.real
        given = real[:, None] * jnp.c_[real, record.time, record.values * record.unit]
        solved = whitening.solve(given[..., None])[0][..., 0]
        of_level = solved[:, 0] * jax.lax.rsqrt(solved[:, 0].sum())
        solved -= jnp.outer(of_level, of_level @ given)
        lag_one = jnp.where(record.lags > 0, noise.correlation(record.lags), 0)
        return Stations(
            real * whitening.spike_norms()[:, 0],
            -lag_one / (1 - lag_one**2),
            of_level,
            solved[:, 1],
            solved[:, 2],
            given[:, 1] @ solved[:, 1],
            given[:, 1] @ solved[:, 2],
            given[:, 2] @ solved[:, 2],
        )._asdict()

    return over_series(one, record)


class Changes(NamedTuple):
    """The candidates of a step and of a hinge, and a table of the Zellner-Siow Bayes factor.

    Attributes:
        columns: [direction, model, candidate].
        log_chances: [model, candidate].
        table: [model, entry]: ln BF less z**2 / 2, at even steps of ln(1 + z**2).
    """

    columns: Numbers
    log_chances: Numbers
    table: Numbers


def tabled_log_factor(table: Numbers, squared: Numbers) -> Numbers:
    """In NumPy or JAX."""
    xp = squared.__array_namespace__()
    place = xp.minimum(xp.log1p(squared) / TABLE_STEP, len(table) - 1.001)
    entry = place.astype(int)
    return squared / 2 + table[entry] + (place - entry) * (table[entry + 1] - table[entry])


def regional_fits(
    noise: Noise,
    lags: Float[Array, "time time"],
    root: Float[Array, "direction time"],
    given: Float[Array, "direction 2"],
    changes: Changes,
    variances: Float[Array, " variance"],
) -> dict[str, Array]:
    """Kernel: [node, variance] of the shared noise, the line's fit and the changes' ln BF.

    `root` takes the shared values to independent directions of unit variance, and `given` holds the
    time and their estimates in those directions.
    """

    def one(node: Noise) -> dict[str, Array]:
        correlation = jnp.where(lags > 0, node.correlation(lags), 1)
        sizes, rotation = each_matrix(jnp.linalg.eigh, (root @ correlation @ root.T)[None])
        time, values = (rotation[0].T @ given).T
        totals = 1 + variances[:, None] * jnp.maximum(sizes[0], 0)
        weights = 1 / totals
        norm, on_values, energy = (weights @ a for a in (time**2, time * values, values**2))
        estimate = on_values / norm
        misfit = jnp.log(totals).sum(1) + energy - estimate * on_values + jnp.log(norm)
        steps, ramps = jnp.tensordot(rotation[0].T, changes.columns, 1).swapaxes(0, 1)
        of_steps = ((weights * values) @ steps) ** 2 / (weights @ steps**2)
        on_time = (weights * time) @ ramps
        gain = ((weights * values) @ ramps - estimate[:, None] * on_time) ** 2
        of_ramps = (estimate * on_values)[:, None] + gain / (
            weights @ ramps**2 - on_time**2 / norm[:, None]
        )
        log_factors = [
            log_sum_exp(
                tabled_log_factor(table, jnp.where(chances > NEGLIGIBLE, squared, 0)) + chances, 1
            )
            for squared, chances, table in zip((of_steps, of_ramps), *changes[1:], strict=True)
        ]
        return {
            "estimate": estimate,
            "variance": 1 / norm,
            "log_weight": -misfit / 2,
            "log_factors": jnp.stack(log_factors, 1),
            "lag_one": node.correlation(jnp.ones(())),
        }

    return jax.lax.map(one, noise)
