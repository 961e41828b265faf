"""The covariates' coefficients beside a line, with flat priors, and the noise integrated out."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.comparison import in_turns, line_posterior
from trendscan.marginal.covariates import BesideCovariates
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Record, over_cases
from trendscan.marginal.regression import Regression
from trendscan.marginal.student import StudentMixture, quantiles
from trendscan.special import log_sum_exp


def _at_nodes(record: Record, nodes: Nodes) -> tuple[Array, Array, Array]:
    regression = Regression(record, nodes.noise)
    line, covariates = regression.line, regression.whitening
    assert isinstance(covariates, BesideCovariates)
    null = regression.level.log_marginal(regression.log_det, regression.count) + nodes.log_weight
    log_weight, variance = line_posterior(regression, null)
    given = jnp.c_[regression.line_columns, record.real * record.values]
    *row, of_values = covariates.coefficients(given[..., None]).swapaxes(0, 1)
    leverage = sum(z**2 / norm for z, norm in zip(line.orthogonal(row), line.norms, strict=True))
    width = jnp.sqrt(variance * (covariates.coefficient_variances() + leverage))
    return log_weight, of_values - line.curve(row), width


def coefficients(record: Record, nodes: Nodes, table: Array, levels: Array) -> dict[str, Array]:
    """Kernel: each coefficient's `quantiles`, and the `log_evidence` up to a constant."""

    def one(record: Record, nodes: Nodes, table: Array) -> dict[str, Array]:
        log_weight, *each = in_turns(lambda some: _at_nodes(record, some), nodes)
        weight = jax.nn.softmax(log_weight)
        found = jax.lax.map(
            lambda a: quantiles(StudentMixture(weight, a[0], a[1], table), levels), each
        )
        return {"quantiles": found, "log_evidence": log_sum_exp(log_weight)}

    return over_cases(one, record, nodes, table)
