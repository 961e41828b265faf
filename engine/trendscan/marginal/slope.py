"""The likelihood of a linear rate b: the constant model's marginal likelihood of y - b t.

At each node of the noise that is proportional to (1 + ((b - estimate) / width)**2)**(-(n - 1) / 2).
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.comparison import in_turns
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Record, over_cases
from trendscan.marginal.regression import EXACT_FIT, Regression
from trendscan.special import half_power, log_sum_exp, stored


def slope_curves(record: Record, nodes: Nodes, power: Array | float) -> dict[str, Array]:
    """Kernel: each node's `estimate`, `width` and `log_height` against no trend."""

    def curves(record: Record, nodes: Nodes) -> dict[str, Array]:
        regression = Regression(record, nodes.noise)
        level, line = regression.level, regression.line
        floored = line._replace(rss=jnp.maximum(line.rss, EXACT_FIT * level.rss))
        log_null, log_height = (
            fit.log_marginal(regression.log_det, regression.count, power) + nodes.log_weight
            for fit in (level, floored)
        )
        return {
            "estimate": line.coefficients[1],
            "width": jnp.sqrt(floored.rss / line.norms[1]),
            "log_height": log_height,
            "log_null": log_null,
            "exact": line.rss <= EXACT_FIT * level.rss,
        }

    def one(record: Record, nodes: Nodes) -> dict[str, Array]:
        found = in_turns(lambda some: curves(record, some), nodes)
        found["log_height"] -= log_sum_exp(found.pop("log_null"))
        return found | {"exact": found["exact"].any()}

    return over_cases(one, record, nodes)


def slope_likelihoods(
    curves: dict[str, Float[Array, "series node"]],
    exponent: Array,
    points: Float[Array, " cell"],
    most_halves: int,
) -> dict[str, Array]:
    """Kernel: the log-likelihood ratio [series, cell] of each rate against 0.

    Each `exponent` is up to so many whole halves, or else `most_halves` is 0.
    """
    estimate, width, log_height = (
        curves[n][..., None] for n in ("estimate", "width", "log_height")
    )
    exponent, peak = exponent[:, None, None], log_height.max(1, keepdims=True)
    # Folding each node's height into its base leaves only powers to add up.
    lowered = ((peak - log_height) / exponent).clip(max=math.log(jnp.finfo(peak).max) / 2)
    lowered, sharpness = stored((jnp.exp(lowered), 1 / width))
    base = stored(lowered * (1 + ((points - estimate) * sharpness) ** 2))
    least = base.min(1, keepdims=True).clip(max=jnp.finfo(peak).max)
    if most_halves:
        whole, odd = half_power(least / base, 2 * exponent, most_halves)
        total = stored(whole * jnp.sqrt(odd)).sum(1)
    else:
        total = stored((least / base) ** exponent).sum(1)
    return {"log_likelihood": jnp.log(total) + (peak - exponent * jnp.log(least))[:, 0]}
