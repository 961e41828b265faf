"""The comparison as one number: the Bayes factor of any change against none."""

import math
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal import zellner
from trendscan.marginal.comparison import Hypotheses, compare_models
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Prefixes, Record, series_in_turn
from trendscan.marginal.regression import EXACT_FIT, Fit, prefix_lines
from trendscan.marginal.trend import TrendModel
from trendscan.runtime.tuning import SHARING_FLOATS, SHARING_TILES_PER_CALL
from trendscan.spec import Numbers, static
from trendscan.special import half_power, stored
from trendscan.study.analysis import Case, Conclusion


def log_trend_factor(
    log_bayes_factor: Numbers, models: tuple[TrendModel, ...], log_odds: Numbers | None = None
) -> Numbers:
    """The changing models' mean Bayes factor, from each model's along the last axis.

    `log_odds` weigh that mean. If the constant model has odds too, it is the posterior odds.
    """
    xp = log_bayes_factor.__array_namespace__()
    changing = np.array([model.name != "constant" for model in models])
    terms = log_bayes_factor[..., changing]
    if log_odds is None:
        terms = terms - math.log(changing.sum())
    else:
        terms = terms + log_odds[..., changing]
        terms = terms if changing.all() else terms - log_odds[..., ~changing]
    peak = terms.max(-1)
    return peak + xp.log(xp.exp(terms - peak[..., None]).sum(-1))


class TrendFactor(Conclusion):
    """In `at_lengths`, the factors' first axis is the length.

    Attributes:
        one_pass: Whether the only model is the line, and all the lengths have one step.
        floats: The working memory of scoring one series.
    """

    hypotheses: Hypotheses
    one_pass: bool = static(default=False)
    floats: int = static(default=0)

    def __call__(self, record: Record) -> Array:
        found = compare_models(record, self.hypotheses)["log_bayes_factor"]
        return jnp.asarray(
            log_trend_factor(found, self.hypotheses.models, self.hypotheses.log_odds)
        )

    def at_length(self, number: Array) -> Conclusion:
        factors = jax.tree.map(lambda a: a[jnp.atleast_1d(number)], self.hypotheses.factors)
        return self.replaced(hypotheses=self.hypotheses._replace(factors=factors))

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        if not self.one_pass:
            return super().at_lengths(values, prefixes, truth)
        return self.of_lines(*prefix_lines(values, prefixes, self.nodes.noise), prefixes)

    @property
    def nodes(self) -> Nodes:
        return jax.tree.map(itemgetter((0, 0, 0)), self.hypotheses.nodes)

    def of_lines(self, line: Fit, log_det: Array, prefixes: Prefixes) -> Array:
        """From the line through each prefix, as [length, node, series]."""
        nodes, level = self.nodes, line.level_alone()
        counts, longest = jnp.asarray(prefixes.counts)[:, None, None], len(prefixes.time)
        # Folding each node's weight into its sums of squares leaves only their powers to add up.
        log_weight = nodes.log_weight[:, None] - (log_det + jnp.log(level.norms[0])) / 2
        weight = jnp.exp(
            (2 * (log_weight.max(1, keepdims=True) - log_weight) / (counts - 1)).clip(max=30)
        )
        unexplained = stored(jnp.clip(line.rss / level.rss, EXACT_FIT, 1))
        total = stored(weight * level.rss)
        left = stored(total * unexplained)
        least_total, least_left = total.min(1, keepdims=True), left.min(1, keepdims=True)
        whole, odd = half_power(least_total / total, counts - 1, longest)
        null = stored(whole * jnp.sqrt(odd)).sum(1)
        factor = jax.tree.map(lambda a: a[:, None], self.hypotheses.factors[1])
        whole, odd = half_power(least_left / left, counts - 1, longest)
        sloped = stored(whole * zellner.multiplier(factor, unexplained, 1, odd)).sum(1)
        return jnp.log(sloped / null) + ((counts - 1) / 2 * jnp.log(least_total / least_left))[:, 0]

    def footprint(self, times: int, lengths: int) -> int:
        nodes = self.hypotheses.nodes.log_weight.shape[-1]
        return 8 * times + 6 * lengths * nodes if self.one_pass else self.floats


class InTurn(Conclusion):
    inner: Conclusion

    def __call__(self, record: Record) -> Array:
        return series_in_turn(self.inner, record)


def in_turn(case: Case) -> Case:
    """With tiles whose series share the work on their times, and whose scales share their fits."""
    widest = {"series": SHARING_TILES_PER_CALL, "setting": int(SHARING_FLOATS // case.footprint)}
    return case._replace(conclusion=InTurn(case.conclusion), widest=widest, cpu_footprint=1)
