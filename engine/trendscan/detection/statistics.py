"""Each detector's statistic, for the record cut at every length: larger means more evidence.

The formulas are the analyses' own. What is particular here is that running sums serve all the
lengths in one pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.grid.rises import rises_and_falls
from trendscan.marginal import classical, comparison, regression, zellner
from trendscan.marginal.noise import Metric, Record, edge_products, edges_at, metric_of
from trendscan.spec import Spec, static
from trendscan.special import log_sum_exp, stored

# Runs of the lengths that are padded alike, as (start, stop, values).
Spans = tuple[tuple[int, int, int], ...]


class Design(NamedTuple):
    """The observed times, and the prefixes of them to test.

    `pools` marks each prefix's edges by their gap, since edges with one gap have one weight.
    """

    time: Any  # [time]
    counts: Any  # [length]
    steps: Any  # [length]
    gaps: Any  # [gap]
    pools: Any  # [edge, length, gap]


class Statistic(Spec, ABC):
    @abstractmethod
    def __call__(
        self, values: Float[Array, "time series"], design: Design, setting: dict[str, Array]
    ) -> Float[Array, "length series"]:
        """`setting` holds the source's true parameters."""

    def footprint(self, times: int, lengths: int) -> int:
        """Floats of working memory per series."""
        return 8 * (times + lengths)


def prefix_lines(
    values: Array, design: Design, decay: Float[Array, " node"], steps: Any = None, sign: Any = None
) -> regression.Line:
    """The fitted line of every prefix, as [length, node, series]."""
    steps = design.steps[:, None] if steps is None else steps
    edges = edges_at((design.gaps / steps)[..., None], decay, sign)

    def weighed(pooled: Array, weights: Array) -> Array:
        if len(design.gaps) > 4:
            return jnp.einsum("lgs,lgn->lns", pooled, weights)
        terms = [pooled[:, g, None] * weights[:, g, :, None] for g in range(len(design.gaps))]
        return sum(terms[1:], terms[0])

    def inner_product(x: Array, z: Array) -> Array:
        jumps, levels, both = edge_products(x, z)
        jumps, levels = (
            stored(jnp.tensordot(design.pools, stored(a), (0, 0))) for a in (jumps, levels)
        )
        ends = stored((both[0] + both[design.counts - 1]) / 2)
        return weighed(jumps, edges.stiffness) + weighed(levels, edges.mass) + ends[:, None]

    log_det = weighed(design.pools.sum(0)[..., None], edges.log_variance)
    metric = Metric(lambda *pairs: [inner_product(*pair) for pair in pairs], log_det, edges)
    return regression.fit_line(metric, (design.time - design.time[0])[:, None], values - values[0])


def _over_prefixes(
    function: Callable[[Record, Any], Array],
    values: Array,
    design: Design,
    extra: Any,
    spans: Spans,
) -> Array:
    """For statistics that running sums cannot serve: one length at a time."""

    def at_length(size: int, current: tuple) -> Array:
        count, step, extra = current
        real, kept = jnp.arange(size) < count, jnp.minimum(jnp.arange(size), count - 1)
        time = design.time[kept] - (real * design.time[:size]).sum() / count
        rows = values[kept] - real @ values[:size] / count
        return jax.vmap(lambda row: function(Record(time, row, count, step), extra), 1)(rows)

    each = (design.counts, design.steps, extra)
    found = [
        jax.lax.map(partial(at_length, size), jax.tree.map(itemgetter(slice(start, stop)), each))
        for start, stop, size in spans
    ]
    return jnp.concatenate(found)


class LinearFactor(Statistic):
    """ln BF of the linear model."""

    decay: Any
    log_weight: Any
    factor: zellner.Factor

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        line = prefix_lines(values, design, self.decay)
        total, unexplained = stored((line.total, line.rss / line.total))
        null = line.log_marginal(total, design.counts[:, None, None]) + self.log_weight[:, None]
        factor = jax.tree.map(lambda a: a[:, None, None], self.factor)
        exponent, multiplier = zellner.factor_parts(factor, unexplained, 1)
        return log_sum_exp(stored(null) + exponent, 1, multiplier) - log_sum_exp(null, 1)

    def footprint(self, times: int, lengths: int) -> int:
        return 8 * times + 6 * lengths * len(self.decay)


class ModelFactor(Statistic):
    """ln BF of any of `models`, which are equally likely."""

    nodes: comparison.Nodes
    factors: dict[int, zellner.Factor]
    models: tuple[str, ...] = static()
    spans: Spans = static()

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        def log_factor(record: Record, factors: dict) -> Array:
            score = partial(
                comparison.score_models, record, factors, ("constant", *self.models), 1.0
            )
            terms, _ = comparison.log_marginals(score, self.nodes)
            return log_sum_exp(terms[1:]) - log_sum_exp(terms[0]) - jnp.log(len(self.models))

        return _over_prefixes(log_factor, values, design, self.factors, self.spans)

    def footprint(self, times: int, lengths: int) -> int:
        return 2 * times * self.nodes.decay.shape[1]


class SlopeT(Statistic):
    """|t| of the least-squares slope."""

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        line = prefix_lines(values, design, jnp.full(1, classical.WHITE, values.dtype))
        return jnp.abs(line.slope / classical.slope_error(line, design.counts[:, None, None]))[:, 0]


class KnownNoiseZ(Statistic):
    """|z| of the generalised least-squares slope, given the source's own sd and rho."""

    step: Any  # the time across which the correlation is rho

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        rho, steps = setting["rho"][None], jnp.full((len(design.counts), 1), self.step)
        decay = jnp.minimum(-jnp.log(jnp.abs(rho)), classical.WHITE)
        line = prefix_lines(values, design, decay, steps, rho)
        return (jnp.abs(line.slope) * jnp.sqrt(line.spread) / setting["sd"])[:, 0]


class KendallZ(Statistic):
    """|z| of the Mann-Kendall test."""

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        _, s, variance = (sums[design.counts - 1] for sums in classical.kendall_sums(values))
        return jnp.abs(classical.kendall_z(s, variance))


class Conviction(Statistic):
    """The up-tick posterior's probability of a trend, from a table over [changes, rises]."""

    table: Any
    rows: Any  # of the table, for each count of changes
    adjacent: Any
    ties: str = static()

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        marks = rises_and_falls(values.T, self.adjacent, self.ties)
        ups, downs = (
            (a.astype(values.dtype) @ design.pools.sum(2)).round().astype(int).T for a in marks
        )
        return self.table[self.rows[ups + downs], ups]


class SurgeT(Statistic):
    """The largest |change of slope| / standard error over hinges, with rho fitted at each."""

    rho: Any
    trim: Any
    spans: Spans = static()

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        def largest(record: Record, _: None) -> Array:
            metric = metric_of(record, -jnp.log(jnp.abs(self.rho)), self.rho)
            line = regression.fit_record(record, metric)
            rss, admissible, (change,) = regression.single_changes(record, metric, line)["hinge"]
            rss = stored(rss)
            # The likelihood is greatest where rss * det**(1/n) is least.
            misfit = stored(rss * jnp.exp(metric.log_det / record.count))
            best = misfit == misfit.min(1, keepdims=True)
            gain = stored(jnp.where(best, line.rss / rss, 0)).max(1) - 1
            margin = jnp.floor(self.trim * record.count + 1e-6)
            inside = admissible & (change.index >= margin) & (change.index < record.count - margin)
            return jnp.sqrt(jnp.where(inside, gain, 0).max() * record.count)  # the ML variance

        return _over_prefixes(largest, values, design, None, self.spans)

    def footprint(self, times: int, lengths: int) -> int:
        return 2 * times * len(self.rho)


class UserStatistic(Statistic):
    """A user's function, which sees each length as a whole record."""

    function: Callable[[Array, Array], Array] = static()
    counts: tuple[int, ...] = static()

    def __call__(self, values: Array, design: Design, setting: dict[str, Array]) -> Array:
        over_series = jax.vmap(self.function, (None, 1))
        found = [over_series(design.time[:count], values[:count]) for count in self.counts]
        return jnp.stack(found).astype(values.dtype)
