"""The likelihood of a linear rate b: the constant model's marginal likelihood of y - b t.

At each node of the noise that is proportional to (1 + ((b - estimate) / width)**2)**(-(n - 1) / 2).
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.comparison import in_turns
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Record, over_cases
from trendscan.marginal.regression import EXACT_FIT, Regression
from trendscan.special import log_sum_exp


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
    curves: dict[str, Float[Array, "series node"]], exponent: Array, points: Float[Array, " cell"]
) -> dict[str, Array]:
    """Kernel: the log-likelihood ratio [series, cell] of each rate against 0."""
    estimate, width, log_height = (
        curves[n][..., None] for n in ("estimate", "width", "log_height")
    )
    terms = log_height - exponent[:, None, None] * jnp.log(
        1 + ((points - estimate) * (1 / width)) ** 2
    )
    return {"log_likelihood": log_sum_exp(terms, 1)}
