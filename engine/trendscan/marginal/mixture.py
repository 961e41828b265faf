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

from trendscan.marginal import comparison, zellner
from trendscan.marginal.comparison import Hypotheses, Scored, Scores
from trendscan.marginal.noise import Nodes, Prediction
from trendscan.marginal.record import Record, over_cases
from trendscan.marginal.regression import EXACT_FIT, Fit
from trendscan.marginal.student import quantiles
from trendscan.marginal.trend import Landmarks, TrendModel
from trendscan.special import log_sum_exp, running_sum, stored

COMPONENTS = 1024
G_NODES = 48
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples modulo 1 spread out evenly


class Regressions(NamedTuple):
    """One model's regression for every component, along the last axis of each array.

    Attributes:
        total: The residual sum of squares about the level alone.
        remembered: A `Prediction`'s sums [sum, component] of the values, the level and each column.
    """

    fit: Fit
    total: Array
    changes: tuple[Array, ...]
    remembered: tuple[Array, ...]


class Mixture(NamedTuple):
    """Each component's weight and model, and each model's `Regressions`."""

    weight: Array
    model: Array
    regressions: list[Regressions]
    prediction: Prediction | None  # its loadings and variance, by component

    def own(self, by_model: list[Any]) -> Any:
        """For each component, its own model's entry."""
        chosen = [self.model == number for number in range(len(by_model))]
        return jax.tree.map(lambda *entries: _selected(chosen, entries), *by_model)


def _selected(conditions: list[Array], entries: tuple) -> Array:
    """`jnp.select`, in a form that XLA fuses."""
    found = entries[0]
    for condition, entry in zip(conditions, entries, strict=True):
        found = jnp.where(condition, entry, found)
    return found


def _thin(probability: Float[Array, " cell"]) -> tuple[Array, Array, Array]:
    """Each component's cell, its weight, and its quantile within the cell."""
    order = jnp.arange(COMPONENTS)
    ends = jnp.round(running_sum(probability) / probability.sum() * COMPONENTS).astype(int)
    sizes = jnp.diff(ends, prepend=0)
    cell = jnp.searchsorted(ends, order, side="right")
    weight = probability[cell] / sizes[cell]
    within = (order - (ends - sizes)[cell] + (cell * GOLDEN + 0.5) % 1) / sizes[cell]
    return cell, weight / weight.sum(), within


def _pick(scores: Scores, node: Array, within: Array) -> Array:
    """The candidate at each component's quantile, taking one end of a fold after the other."""
    size = len(scores.shares)
    order = jnp.append(jnp.arange(0, size, 2), jnp.arange(1, size, 2))
    cumulative = running_sum(scores.shares[order])
    target = within * cumulative[-1, node]

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) // 2
        below = cumulative[middle, node] <= target
        return jnp.where(below, middle + 1, bounds[0]), jnp.where(below, bounds[1], middle)

    bounds = (jnp.zeros_like(node), jnp.full_like(node, size - 1))
    return order[jax.lax.fori_loop(0, size.bit_length(), halve, bounds)[1]]


def _regressions(
    model: TrendModel,
    scored: Scored,
    scores: Scores,
    node: Array,
    within: Array,
    prediction: Prediction | None,
) -> Regressions:
    record, (fit, _, changes) = scored.regression.record, scores.candidates
    candidate = _pick(scores, node, within) if len(scores.shares) > 1 else 0 * node
    fit, total = jax.tree.map(
        lambda a: jnp.broadcast_to(a, scores.shares.shape)[candidate, node],
        (fit, scored.regression.level.rss),
    )
    changes = tuple(place[candidate] for place in changes)
    if prediction is None:
        return Regressions(fit, total, changes, ())
    time, values = (jnp.asarray(a)[prediction.places] for a in (record.time, record.values))

    def sums(node: Array, changes: tuple[Array, ...]) -> tuple[Array, ...]:
        weights = prediction.weights.take(node, -1, mode="clip")
        columns = model.columns(time, Landmarks.of(record, changes))
        return tuple(jnp.dot(x, weights) for x in (values, jnp.ones_like(time), *columns))

    batch = max(1, min(len(node), 2**20 // prediction.weights[..., 0].size))
    remembered = jax.lax.map(lambda one: sums(*one), (node, changes), batch_size=batch)
    return Regressions(fit, total, changes, tuple(a.T for a in remembered))


def _thinned(
    score: Callable[[Nodes], Scored], hypotheses: Hypotheses, terms: Array, ahead: Array | None
) -> tuple[Mixture, list[Array]]:
    """The mixture, and each model's change points [change, time]."""
    log_totals, nodes = log_sum_exp(terms, 1), hypotheses.nodes
    cell, weight, within = _thin(jnp.exp(terms - log_totals.max()).ravel())
    model, node = jnp.divmod(cell, terms.shape[1])
    turn, node = jnp.divmod(node, nodes.log_weight.shape[1])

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
    return Mixture(weight, model, *parts), change_points


def _shrinkage(
    unexplained: Array, count: Array, columns: Array, scale: Array
) -> tuple[Array, Array]:
    """1 / (1 + g): one quantile of its posterior for each component, and its mean."""
    rate = count * scale**2 / 2
    # The posterior of ln g dies doubly exponentially below ln(rate), and exponentially above.
    start, stop = jnp.log(rate) - 3, jnp.log(rate + count / unexplained) + 9
    log_g = start + (stop - start) * jnp.linspace(0, 1, G_NODES)[:, None]
    g = stored(jnp.exp(log_g))
    terms = stored(zellner.g_terms(log_g, g, unexplained, count, columns, scale))
    mass = stored(jnp.exp(terms - terms.max(0)))
    cumulative = jnp.tri(G_NODES, dtype=mass.dtype) @ mass
    target = (jnp.arange(COMPONENTS) * GOLDEN + 0.5) % 1 * cumulative[-1]
    chosen = start + (stop - start) * stored(1.0 * (cumulative < target)).sum(0) / (G_NODES - 1)
    return jax.nn.sigmoid(-chosen), stored(mass / (1 + g)).sum(0) / cumulative[-1]


def _bands(
    record: Record,
    hypotheses: Hypotheses,
    mixture: Mixture,
    table: Array,
    at: Array,
    levels: Array,
    curves: tuple[str, ...],
) -> Float[Array, "curve at 3"]:
    """The mean and the two quantiles of "fit" and "rate", or of "forecast"."""
    count, prediction = jnp.asarray(record.count, at.dtype), mixture.prediction
    rss, total, columns = mixture.own(
        [(one.fit.rss, one.total, len(one.fit.norms) - 1) for one in mixture.regressions]
    )
    unexplained = jnp.clip(rss / total, EXACT_FIT, 1)
    lost, mean_lost = _shrinkage(unexplained, count, columns, jnp.asarray(hypotheses.scale))
    variance = total * (unexplained + lost * (1 - unexplained)) / (count - 1)

    def moments(model: TrendModel, one: Regressions, is_rate: Array, when: Array) -> tuple:
        """The level's part in the mean and variance, then the part that the prior shrinks."""
        time, landmarks = jnp.full_like(lost, at[when]), Landmarks.of(record, one.changes)
        pairs = zip(model.rates(time, landmarks), model.columns(time, landmarks), strict=True)
        row = [1.0 - is_rate, *(jnp.where(is_rate, *pair) for pair in pairs)]
        known = noise = 0 * time
        if prediction is not None:
            known, *memory = ((prediction.loadings[when] * sums).sum(0) for sums in one.remembered)
            row, noise = (
                [a - b for a, b in zip(row, memory, strict=True)],
                prediction.variance[when],
            )
        z = one.fit.orthogonal(row)
        means = [entry * c for entry, c in zip(z, one.fit.coefficients, strict=True)]
        spreads = [entry**2 / norm for entry, norm in zip(z, one.fit.norms, strict=True)]
        return known + means[0], noise + spreads[0], sum(means[1:], 0.0), sum(spreads[1:], 0.0)

    def query(asked: tuple[Array, Array]) -> Array:
        models = zip(hypotheses.models, mixture.regressions, strict=True)
        base, fixed, effect, leverage = stored(
            mixture.own([moments(*pair, *asked) for pair in models])
        )
        centre, width = (
            base + (1 - lost) * effect,
            jnp.sqrt(variance * (fixed + (1 - lost) * leverage)),
        )
        # Only a rate can be exactly 0, under the models that have no slope.
        ends = quantiles(mixture.weight, centre, width, levels, table, "rate" in curves)
        return jnp.append((base + (1 - mean_lost) * effect) @ mixture.weight, ends)

    is_rate = jnp.repeat(jnp.array([curve == "rate" for curve in curves]), len(at))
    asked = is_rate, jnp.tile(jnp.arange(len(at)), len(curves))
    return jax.lax.map(query, asked).reshape(len(curves), len(at), 3)


def describe_models(
    record: Record,
    hypotheses: Hypotheses,
    table: Float[Array, "#series #setting point"] | None,
    at: Float[Array, "#series #setting at"],
    levels: Array,
    curves: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: `compare_models`, with the posterior of the nodes, change points and `curves`.

    `curves` need a `power` of 1.
    """

    def one(record: Record, hypotheses: Hypotheses, table: Any, at: Array) -> dict[str, Array]:
        nodes, only = hypotheses.nodes, None
        if len(nodes.log_weight) == 1:
            only = comparison.score(record, hypotheses, jax.tree.map(lambda a: a[0], nodes))

        def score(nodes: Nodes) -> Scored:
            return only or comparison.score(record, hypotheses, nodes)

        marginals = comparison.in_turns(lambda some: comparison.marginals_of(score(some)), nodes)
        terms = marginals.of_models
        ahead = (at - record.time[-1]) / record.step if "forecast" in curves else None
        mixture, change_points = _thinned(score, hypotheses, terms, ahead)
        most = max(map(len, change_points))
        found = comparison.totals(marginals) | {
            "log_nodes": log_sum_exp(terms, 0) - log_sum_exp(terms),
            "lag_one": jnp.ravel(nodes.noise.correlation(jnp.ones_like(nodes.log_weight))),
            "change_points": jnp.stack(
                [jnp.pad(a, ((0, most - len(a)), (0, 0))) for a in change_points]
            ),
        }
        if curves:
            found["bands"] = _bands(record, hypotheses, mixture, table, at, levels, curves)
        return found

    return over_cases(one, record, hypotheses, table, at)
