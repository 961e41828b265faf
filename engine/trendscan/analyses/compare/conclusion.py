"""The comparison as one number: the Bayes factor of any change against none."""

from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal import zellner
from trendscan.marginal.comparison import Hypotheses, compare_models
from trendscan.marginal.record import Prefixes, Record
from trendscan.marginal.regression import prefix_lines
from trendscan.marginal.trend import TrendModel
from trendscan.spec import Numbers, static
from trendscan.special import log_sum_exp, stored
from trendscan.study.analysis import Conclusion


def log_trend_factor(log_bayes_factor: Numbers, models: tuple[TrendModel, ...]) -> Numbers:
    """The changing models' mean Bayes factor, from each model's along the last axis."""
    xp = log_bayes_factor.__array_namespace__()
    terms = log_bayes_factor[..., np.array([model.name != "constant" for model in models])]
    peak = terms.max(-1)
    return peak + xp.log(xp.exp(terms - peak[..., None]).mean(-1))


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
        return jnp.asarray(log_trend_factor(found, self.hypotheses.models))

    def at_length(self, number: Array) -> Conclusion:
        factors = jax.tree.map(lambda a: a[jnp.atleast_1d(number)], self.hypotheses.factors)
        return self.replaced(hypotheses=self.hypotheses._replace(factors=factors))

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        if not self.one_pass:
            return super().at_lengths(values, prefixes, truth)
        nodes = jax.tree.map(itemgetter((0, 0, 0)), self.hypotheses.nodes)
        line, log_det = prefix_lines(values, prefixes, nodes.noise)
        level = line.level_alone()
        total, unexplained = stored((level.rss, line.rss / level.rss))
        null = level._replace(rss=total).log_marginal(log_det, prefixes.counts[:, None, None])
        null += nodes.log_weight[:, None]
        factor = jax.tree.map(lambda a: a[:, None], self.hypotheses.factors[1])
        exponent, multiplier = zellner.factor_parts(factor, unexplained, 1)
        return log_sum_exp(stored(null) + exponent, 1, multiplier) - log_sum_exp(null, 1)

    def footprint(self, times: int, lengths: int) -> int:
        nodes = self.hypotheses.nodes.log_weight.shape[-1]
        return 8 * times + 6 * lengths * nodes if self.one_pass else self.floats
