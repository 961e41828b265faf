"""The likelihood of a linear rate b: the constant model's marginal likelihood of y - b t.

At each node of rho that is proportional to (1 + ((b - estimate) / width)**2)**(-(n - 1) / 2).
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal import regression
from trendscan.marginal.comparison import Nodes, over_cases, over_chunks
from trendscan.marginal.noise import Record, metric_of
from trendscan.special import log_sum_exp, positive_log


def slope_curves(record: Record, nodes: Nodes, power: Array) -> dict[str, Array]:
    """Kernel: each node's `estimate`, `width` and `log_height` against no trend."""

    def one(record: Record, nodes: Nodes) -> dict[str, Array]:
        line = over_chunks(
            lambda decay: regression.fit_record(record, metric_of(record, decay)), nodes.decay
        )
        line, log_weight = jax.tree.map(jnp.ravel, (line, nodes.log_weight))
        floor = regression.EXACT_FIT * line.total
        rss = jnp.maximum(line.rss, floor)
        null = log_sum_exp(line.log_marginal(line.total, record.count, power) + log_weight)
        return {
            "estimate": line.slope,
            "width": jnp.sqrt(rss / line.spread),
            "log_height": line.log_marginal(rss, record.count, power) + log_weight - null,
            "exact": (line.rss <= floor).any(),
        }

    return over_cases(one, record, nodes)


def slope_likelihoods(
    curves: dict[str, Float[Array, "series node"]], exponent: Array, points: Float[Array, " cell"]
) -> dict[str, Array]:
    """Kernel: the log-likelihood ratio [series, cell] of each rate against 0."""
    estimate, width, log_height = (
        curves[n][..., None] for n in ("estimate", "width", "log_height")
    )
    terms = log_height - exponent[:, None, None] * positive_log(
        1 + ((points - estimate) * (1 / width)) ** 2
    )
    return {"log_likelihood": log_sum_exp(terms, 1)}
