"""Each model's marginal likelihood at each node of the noise.

The level has a flat prior, the variance 1/variance, and the other coefficients the Zellner-Siow
prior, so that a model's likelihood is the constant one's times a function of its R**2.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal import zellner
from trendscan.marginal.change_prior import ChangePrior
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import ERROR_DOF, Record, over_cases
from trendscan.marginal.regression import EXACT_FIT, Regression
from trendscan.marginal.trend import Candidates, TrendModel
from trendscan.spec import Numbers
from trendscan.special import log_sum_exp, quick_exp, stored


class Hypotheses(NamedTuple):
    """What a record is scored under.

    Attributes:
        nodes: [turn, node]: they are worked through a few at a time, to bound memory.
        factors: The prior on the coefficients, by their number.
        scale: That prior's scale.
        power: On the likelihood.
        log_odds: [model], unless the models are equally likely.
        change_prior: Unless the candidates are equally likely.
    """

    models: tuple[TrendModel, ...]
    nodes: Nodes
    factors: dict[int, zellner.Factor]
    scale: Numbers
    power: Numbers
    min_segment: Numbers
    log_odds: Numbers | None = None
    change_prior: ChangePrior | None = None

    def with_odds(self, terms: Array) -> Array:
        """Log terms [model, node], times their models' odds."""
        return terms if self.log_odds is None else terms + self.log_odds[:, None]


class Scores(NamedTuple):
    """p(y, candidate, node | model) is `shares` [candidate, node] times exp(`log_scale`)."""

    shares: Array
    log_scale: Array
    candidates: Candidates
    exact: Array


class Scored(NamedTuple):
    """One turn's nodes. `log_null` is the constant model's ln p(y, node)."""

    regression: Regression
    log_null: Array
    scores: list[Scores]


class Marginals(NamedTuple):
    """ln p(y, node | model), up to a shared constant, and whether any model fits exactly.

    `line` holds the log weight, centre and width of a linear rate's Student-t under a flat prior.
    """

    of_models: Array  # [model, node]
    of_null: Array  # [node]
    exact: Array
    line: tuple[Array, Array, Array]


def score(record: Record, hypotheses: Hypotheses, nodes: Nodes) -> Scored:
    regression = Regression(record, nodes.noise)
    level, longest = regression.level, len(record.time) + ERROR_DOF * (record.errors is not None)
    null = (
        level.log_marginal(regression.log_det, regression.count, hypotheses.power)
        + nodes.log_weight
    )

    def score_model(model: TrendModel) -> Scores:
        candidates = model.candidates(regression, hypotheses.min_segment)
        fit, admissible = candidates.fit, candidates.admissible
        if not (columns := len(fit.norms) - 1):
            return Scores(jnp.ones_like(null)[None], null, candidates, jnp.array(False))
        if (wander := candidates.wander) is not None:  # each amplitude is another noise
            own, log_det = fit.level_alone(), regression.log_det + wander.log_det
            exponent, multiplier = zellner.factor_parts(
                hypotheses.factors[columns], fit.rss / own.rss, columns
            )
            own = own._replace(rss=jnp.maximum(own.rss, EXACT_FIT * level.rss))
            exponent += own.log_marginal(log_det, regression.count, hypotheses.power)
            shift = (exponent := stored(exponent)).max(0)
            shares = (
                quick_exp(exponent - shift) * multiplier * admissible[:, None] / len(admissible)
            )
            return Scores(stored(shares), shift + nodes.log_weight, candidates, jnp.array(False))
        odds = None
        if hypotheses.change_prior is not None and candidates.changes:
            chances = jnp.exp(hypotheses.change_prior.log_chances(record, candidates))
            # A candidate that is ruled out must not set the scale of the others' shares.
            admissible &= (chances > 0) | ~chances.any()
            odds = (chances * admissible.sum())[:, None]
        share = jnp.clip(fit.rss * (1 / level.rss), EXACT_FIT, 1)
        unexplained = stored(jnp.where(admissible[:, None], share, 1))
        shares, shift = zellner.candidate_factors(
            hypotheses.factors[columns], unexplained, admissible, columns, longest
        )
        shares = shares if odds is None else odds * shares
        return Scores(shares, null + shift, candidates, (unexplained.min(0) <= EXACT_FIT).any())

    return Scored(regression, null, [score_model(model) for model in hypotheses.models])


def in_turns(function: Callable[[Nodes], Any], nodes: Nodes) -> Any:
    """Join outputs whose last axis is `node`, without a loop where there is one turn."""
    if len(nodes.log_weight) == 1:
        return function(jax.tree.map(lambda a: a[0], nodes))
    found = jax.lax.map(function, nodes)
    return jax.tree.map(lambda a: jax.lax.collapse(jnp.moveaxis(a, 0, -2), a.ndim - 2), found)


def line_posterior(regression: Regression, log_null: Array) -> tuple[Array, Array]:
    """Under a flat prior on a line's rate: each node's log weight, and the noise's variance."""
    line, total, dof = regression.line, regression.level.rss, regression.count - 2
    rss = jnp.maximum(line.rss, EXACT_FIT * total)
    return log_null + (jnp.log(total / line.norms[1]) - dof * jnp.log(rss / total)) / 2, rss / dof


def marginals_of(scored: Scored) -> Marginals:
    terms = [jnp.log(one.shares.sum(0)) + one.log_scale for one in scored.scores]
    exact, line = jnp.stack([one.exact for one in scored.scores]), scored.regression.line
    log_weight, variance = line_posterior(scored.regression, scored.log_null)
    rate = log_weight, line.coefficients[1], jnp.sqrt(variance / line.norms[1])
    return Marginals(jnp.stack(terms), scored.log_null, exact, rate)


def totals(marginals: Marginals) -> dict[str, Array]:
    log_null = log_sum_exp(marginals.of_null)
    return {
        "log_bayes_factor": log_sum_exp(marginals.of_models, 1) - log_null,
        "log_null": log_null,
        "exact": marginals.exact.any(),
    }


def _marginals(record: Record, hypotheses: Hypotheses) -> Marginals:
    return in_turns(lambda nodes: marginals_of(score(record, hypotheses, nodes)), hypotheses.nodes)


def compare_models(record: Record, hypotheses: Hypotheses) -> dict[str, Array]:
    """Kernel: each model's `log_bayes_factor`, with `log_null` and `exact`."""
    return over_cases(lambda *one: totals(_marginals(*one)), record, hypotheses)


def node_terms(record: Record, hypotheses: Hypotheses) -> dict[str, Array]:
    """Kernel: the log `terms` [sum, node] of every sum over the nodes that a comparison takes."""

    def one(record: Record, hypotheses: Hypotheses) -> dict[str, Array]:
        found = _marginals(record, hypotheses)
        return {"terms": jnp.vstack([found.of_models, found.of_null, found.line[0]])}

    return over_cases(one, record, hypotheses)
