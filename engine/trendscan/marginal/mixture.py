"""The posterior mixture over models, change points, the noise's nodes and g.

Given all four, the curve at any time is a Student-t. The mixture has too many components to
invert, so it is thinned to `COMPONENTS` by systematic sampling, which involves no random numbers:
each (model, node) keeps its exact weight, and shares it among evenly spaced quantiles of its
change points and of g.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal import zellner
from trendscan.marginal.comparison import Hypotheses, Scored, Scores
from trendscan.marginal.noise import NEGLIGIBLE, Nodes, Prediction
from trendscan.marginal.record import Record
from trendscan.marginal.regression import EXACT_FIT, Fit
from trendscan.marginal.trend import Landmarks, TrendModel
from trendscan.marginal.wander import Wander
from trendscan.special import log_sum_exp, quick_exp, running_sum, stored, summed, time_scan

COMPONENTS, FEW_COMPONENTS = 1024, 256
G_NODES = 48
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples modulo 1 spread out evenly


class Regressions(NamedTuple):
    """One model's regression for every component, along the last axis of each array.

    Attributes:
        total: The residual sum of squares about the level alone.
        remembered: A `Prediction`'s sums [row, sum, component] of the values and of each column.
    """

    fit: Fit
    total: Array
    changes: tuple[Array, ...]
    wander: Wander | None
    remembered: Array | None


class Mixture(NamedTuple):
    """Each component's weight, model and node, and each model's `Regressions`.

    Attributes:
        lost: 1 / (1 + g), by which the prior shrinks the coefficients; and `mean_lost`, its mean.
        variance: The noise's.
        prediction: Its loadings and variance, by component.
    """

    weight: Array
    model: Array
    node: Array
    regressions: list[Regressions]
    prediction: Prediction | None
    lost: Array
    mean_lost: Array
    variance: Array

    def part(self, start: int, count: int) -> "Mixture":
        return jax.tree.map(lambda a: a[..., start : start + count], self)


def own(model: Array, by_model: list[Any]) -> Any:
    """For each component, its own model's entry."""
    chosen = [model == number for number in range(len(by_model))]
    return jax.tree.map(lambda *entries: _selected(chosen, entries), *by_model)


def _selected(conditions: list[Array], entries: tuple) -> Array:
    """`jnp.select`, in a form that XLA fuses."""
    found = entries[0]
    for condition, entry in zip(conditions, entries, strict=True):
        found = jnp.where(condition, entry, found)
    return found


def _thin(terms: Float[Array, "model node"], count: int, nodes: Array) -> tuple[Array, ...]:
    """Each component's model and node, its weight, and its quantile among those that share both.

    Only the first so many `nodes` are not padding.
    """
    order, probability = jnp.arange(count), jnp.exp(terms - terms.max()).ravel()
    ends = jnp.round(running_sum(probability) / probability.sum() * count).astype(int)
    sizes = jnp.diff(ends, prepend=0)
    cell = jnp.searchsorted(ends, order, side="right")
    model, node = jnp.divmod(cell, terms.shape[1])
    weight, start = probability[cell] / sizes[cell], ((model * nodes + node) * GOLDEN + 0.5) % 1
    return model, node, weight / weight.sum(), (order - (ends - sizes)[cell] + start) / sizes[cell]


def _pick(scores: Scores, node: Array, within: Array) -> Array:
    """The candidate at each component's quantile, taking one end of a fold after the other."""
    size = len(scores.shares)
    order = jnp.append(jnp.arange(0, size, 2), jnp.arange(1, size, 2))
    cumulative = running_sum(scores.shares[order])
    target = within * _entries(cumulative, size - 1, node)

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) >> 1
        below = _entries(cumulative, middle, node) <= target
        return jnp.where(below, middle + 1, bounds[0]), jnp.where(below, bounds[1], middle)

    bounds = (jnp.zeros_like(node), jnp.full_like(node, size - 1))
    return order[jax.lax.fori_loop(0, size.bit_length(), halve, bounds)[1]]


def _entries(array: Array, row: Array | int, column: Array) -> Array:
    """`array[..., row, column]`, in the form that XLA gathers quickest."""
    flat, place = stored((jax.lax.collapse(array, -2), row * array.shape[-1] + column))
    return flat.at[..., place].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _regressions(
    model: TrendModel,
    scored: Scored,
    scores: Scores,
    node: Array,
    within: Array,
    prediction: Prediction | None,
) -> Regressions:
    record, (fit, _, changes, wander) = scored.regression.record, scores.candidates
    candidate = _pick(scores, node, within) if len(scores.shares) > 1 else 0 * node

    def chosen(array: Array) -> Array:
        *_, candidates, nodes = (array := jnp.atleast_2d(array)).shape
        return _entries(array, candidate * (candidates > 1), node * (nodes > 1))

    total = (scored.regression.level if wander is None else fit.level_alone()).rss
    fit, total, wander = jax.tree.map(chosen, (fit, total, wander))
    changes = tuple(place[candidate] for place in changes)
    if prediction is None:
        return Regressions(fit, total, changes, wander, None)
    time, values = (jnp.asarray(a)[prediction.places] for a in (record.time, record.values))

    def sums(node: Array, changes: tuple[Array, ...]) -> Array:
        landmarks = Landmarks.of(record, changes)
        columns = jnp.vstack(
            [
                values,
                jnp.ones_like(time),
                *model.columns(time, landmarks),
                model.random_columns(time, landmarks),
            ]
        )
        return columns @ prediction.weights.take(node, -1, mode="clip")

    if changes:
        batch = max(1, min(len(node), 2**20 // prediction.weights[..., 0].size))
        remembered = jax.lax.map(lambda one: sums(*one), (node, changes), batch_size=batch)
    else:
        remembered = jax.vmap(sums, (0, None))(jnp.arange(len(scores.log_scale)), ())[node]
    return Regressions(fit, total, changes, wander, jnp.moveaxis(remembered, 0, -1))


def thinned(
    record: Record,
    hypotheses: Hypotheses,
    score: Callable[[Nodes], Scored],
    terms: Array,
    alone: list[int],
    ahead: Array | None,
) -> tuple[Mixture, list[Array]]:
    """The mixture, and each model's change points [change, time].

    After its `COMPONENTS` come `FEW_COMPONENTS` for each of the models that are wanted `alone`.
    """
    log_totals, nodes = log_sum_exp(terms, 1), hypotheses.nodes
    real = (nodes.log_weight > NEGLIGIBLE / 2).sum()
    picks = [_thin(hypotheses.with_odds(terms), COMPONENTS, real)]
    for number in alone:
        model, *rest = _thin(terms[number, None], FEW_COMPONENTS, real)
        picks.append((model + number, *rest))
    model, node, weight, within = (jnp.concatenate(part) for part in zip(*picks, strict=True))
    turn, node = jnp.divmod(whole_node := node, nodes.log_weight.shape[1])

    def visit(nodes: Nodes) -> tuple[Any, list[Array]]:
        scored, regressions, change_points = score(nodes), [], []
        whitening = scored.regression.whitening
        prediction = None if ahead is None else whitening.predict(ahead)
        for one, scores, log_total in zip(
            hypotheses.models, scored.scores, log_totals, strict=True
        ):
            regressions.append(_regressions(one, scored, scores, node, within, prediction))
            share = scores.shares @ jnp.exp(scores.log_scale - log_total)
            mass = jnp.zeros((one.CHANGES, len(whitening.lags)), share.dtype)
            for which, place in enumerate(scores.candidates.changes):
                mass = mass.at[which, place].add(share, mode="drop")
            change_points.append(mass)
        if prediction is not None:
            by_component = (a.take(node, -1, mode="clip") for a in prediction[2:])
            prediction = Prediction(node, node, *by_component)
        return (regressions, prediction), change_points

    def add_turn(carry: tuple, current: tuple[Array, Nodes]) -> tuple[tuple, None]:
        parts, change_points = visit(current[1])
        parts = jax.tree.map(
            lambda new, old: jnp.where(turn == current[0], new, old), parts, carry[0]
        )
        return (parts, jax.tree.map(jnp.add, change_points, carry[1])), None

    first = jax.tree.map(lambda a: a[0], nodes)
    if len(nodes.log_weight) == 1:
        parts, change_points = visit(first)
    else:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit, first))
        turns = (jnp.arange(len(nodes.log_weight)), nodes)
        (parts, change_points), _ = jax.lax.scan(add_turn, blank, turns)
    each = [(one.fit.rss, one.total, len(one.fit.norms) - 1) for one in parts[0]]
    rss, total, columns = own(model, each)
    unexplained, count = (
        jnp.clip(rss / total, EXACT_FIT, 1),
        jnp.asarray(record.effective_count, rss.dtype),
    )
    lost, mean_lost = _shrinkage(unexplained, count, columns, jnp.asarray(hypotheses.scale))
    variance = total * (unexplained + lost * (1 - unexplained)) / (count - 1)
    mixture = Mixture(weight, model, whole_node, parts[0], parts[1], lost, mean_lost, variance)
    return mixture, change_points


def _shrinkage(
    unexplained: Array, count: Array, columns: Array, scale: Array
) -> tuple[Array, Array]:
    """1 / (1 + g): one quantile of its posterior for each component, and its mean."""
    rate, log_left = count * scale**2 / 2, jnp.log(unexplained)
    # The posterior of ln g dies doubly exponentially below ln(rate), and exponentially above.
    start = jnp.log(rate) - 3
    step = (jnp.log(rate + count / unexplained) + 9 - start) / (G_NODES - 1)
    about_peak = ((columns + 1) * (log_left - jnp.log(count)) - (count - 1) * log_left) / 2
    step, about_peak, columns = stored((step, about_peak, columns.astype(step.dtype)))

    def add(sums: tuple[Array, Array], number: Array) -> tuple[tuple, Array]:
        g = stored(quick_exp(log_g := start + step * number))
        terms = stored(zellner.g_terms(log_g, g, unexplained, count, columns, scale))
        mass = stored(quick_exp(terms - about_peak))
        return (total := sums[0] + mass, sums[1] + mass / (1 + g)), total

    (total, lost), cumulative = time_scan(add, (0 * step, 0 * step), jnp.arange(G_NODES))
    target = (jnp.arange(len(unexplained)) * GOLDEN + 0.5) % 1 * total
    below = summed(lambda number: jnp.where(cumulative[number] < target, step, 0), G_NODES)
    return jax.nn.sigmoid(-start - below), lost / total
