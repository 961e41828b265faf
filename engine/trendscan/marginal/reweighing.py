"""Many priors on the noise and on the change point, for one likelihood.

A marginal likelihood is linear in each of them. So the nodes and candidates are scored once, and
every prior is one more weighted sum.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.change_prior import ChangePrior
from trendscan.marginal.comparison import Hypotheses, Scores, score
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Record, over_cases
from trendscan.spec import Numbers, Spec, static
from trendscan.special import finite_peak, log_sum_exp, stored


class Weights(Spec):
    """Attributes:
    of_nodes: [turn, noise prior, node], as logarithms, which add to the nodes' own.
    broad: Whether no weight is so small that its product with a likelihood could be lost.
    of_changes: With densities [change prior, time].
    """

    of_nodes: Numbers
    broad: bool = static()
    of_changes: ChangePrior | None


def reweighed(record: Record, hypotheses: Hypotheses, weights: Weights) -> dict[str, Array]:
    """Kernel: `compare_models`, as [series, setting, noise prior, change prior]."""
    changes = weights.of_changes
    count = 1 if changes is None else len(changes.log_density)

    def one(record: Record, hypotheses: Hypotheses) -> dict[str, Array]:
        def turn(current: tuple[Nodes, Array]) -> tuple[Array, Array, Array]:
            nodes, log_weight = current

            def over_nodes(terms: Array) -> Array:
                if not weights.broad:
                    return log_sum_exp(terms + log_weight, 1)[:, None]
                peak = finite_peak(terms)
                return (jnp.log(jnp.exp(log_weight) @ stored(jnp.exp(terms - peak))) + peak)[
                    :, None
                ]

            def of_model(scores: Scores) -> Array:
                if changes is None or not scores.candidates.changes:
                    total = over_nodes(jnp.log(scores.shares.sum(0)) + scores.log_scale)
                    return total.repeat(count, 1)
                peak = finite_peak(terms := scores.log_scale + log_weight, 1)
                each = jnp.exp(terms - peak) @ scores.shares.T * scores.candidates.admissible.sum()
                log_chances = changes.log_chances(record, scores.candidates)
                return log_sum_exp(jnp.log(each)[:, None] + log_chances, 2) + peak

            scored = score(record, hypotheses, nodes)
            of_models = jnp.stack([of_model(scores) for scores in scored.scores], 2)
            exact = jnp.stack([scores.exact for scores in scored.scores])
            return of_models, over_nodes(scored.log_null), exact

        turns = hypotheses.nodes, weights.of_nodes
        if len(weights.of_nodes) == 1:
            of_models, log_null, exact = turn(jax.tree.map(lambda a: a[0], turns))
        else:
            of_models, log_null, exact = jax.lax.map(turn, turns)
            of_models, log_null = log_sum_exp(of_models, 0), log_sum_exp(log_null, 0)
        return {
            "log_bayes_factor": of_models - log_null[..., None],
            "log_null": log_null.repeat(count, 1),
            "exact": jnp.full(of_models.shape[:2], exact.any()),
        }

    return over_cases(one, record, hypotheses)
