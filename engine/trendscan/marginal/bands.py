"""Credible bands, forecasts and effects, from the thinned posterior mixture."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array

from trendscan.marginal import comparison
from trendscan.marginal.comparison import Hypotheses, Scored
from trendscan.marginal.mixture import (
    COMPONENTS,
    FEW_COMPONENTS,
    Mixture,
    Regressions,
    own,
    thinned,
)
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Record, over_cases
from trendscan.marginal.regression import Fit
from trendscan.marginal.student import StudentMixture, quantiles, quantiles_from
from trendscan.marginal.trend import Landmarks, TrendModel
from trendscan.special import log_sum_exp, stored

# A quantity's mean and variance in each component: the parts that the prior leaves, and shrinks.
Moments = tuple[Array, Array, Array, Array]


def _moments(fit: Fit, row: list, known: Array, variance: Array) -> Moments:
    z = fit.orthogonal(row)
    means = [entry * c for entry, c in zip(z, fit.coefficients, strict=True)]
    spreads = [entry**2 / norm for entry, norm in zip(z, fit.norms, strict=True)]
    return (
        known + means[0],
        variance + spreads[0],
        sum(means[1:], 0 * known),
        sum(spreads[1:], 0 * known),
    )


def _at_time(
    model: TrendModel,
    one: Regressions,
    record: Record,
    time: Array,
    is_rate: Array | bool,
    noise: tuple[Array, Array] | None,
) -> Moments:
    """Of the curve or its rate; with `noise`, its loadings and variance, of the value itself."""
    landmarks, zero = Landmarks.of(record, one.changes), jnp.zeros_like(one.total)
    pairs = zip(
        model.rates(time + zero, landmarks), model.columns(time + zero, landmarks), strict=True
    )
    row = [0 * zero, zero + 1 - is_rate, *(jnp.where(is_rate, *pair) for pair in pairs)]
    columns, rates = jax.jvp(lambda t: model.random_columns(t, landmarks), (time,), (0 * time + 1,))
    random, variance = jnp.where(is_rate, rates, columns)[:, None], zero
    if noise is not None and one.remembered is not None:
        memory, variance = (noise[0] * one.remembered).sum(1), noise[1]
        row, random = (
            [a - b for a, b in zip(row, memory, strict=False)],
            random - memory[len(row) :],
        )
    if one.wander is not None:
        means, spread = one.wander.conditioned(random)
        of_curve, of_rate = model.variances_left_out(time, landmarks, one.wander)
        row = [a - b for a, b in zip(row, means, strict=True)]
        variance += spread + jnp.where(is_rate, of_rate, of_curve)
    # The first entry is that of the values, which stand on the other side of the equation.
    return _moments(one.fit, row[1:], -row[0], variance)


def _distribution(mixture: Mixture, moments: Moments, table: Array) -> tuple[StudentMixture, Array]:
    """And its mean."""
    (base, fixed, effect, leverage), kept = stored(moments), 1 - mixture.lost
    width = jnp.sqrt(mixture.variance * (fixed + kept * leverage))
    mean = (base + (1 - mixture.mean_lost) * effect) @ mixture.weight
    return StudentMixture(mixture.weight, base + kept * effect, width, table), mean


def _effects(
    hypotheses: Hypotheses, mixture: Mixture, alone: list[int], table: Array, levels: Array
) -> Array:
    """[effect, 3]: the mean and two quantiles of each, given that its own model is right."""
    each = []
    for place, number in enumerate(alone):
        part = mixture.part(COMPONENTS + place * FEW_COMPONENTS, FEW_COMPONENTS)
        fit, zero = part.regressions[number].fit, 0 * part.weight
        for row in hypotheses.models[number].EFFECTS.values():
            each.append(
                (
                    part._replace(regressions=[], prediction=None),
                    _moments(fit, [0.0, *map(float, row)], zero, zero),
                )
            )

    def summary(one: tuple[Mixture, Moments]) -> Array:
        distribution, mean = _distribution(*one, table)
        return jnp.append(mean, quantiles(distribution, levels))

    return jax.lax.map(summary, jax.tree.map(lambda *parts: jnp.stack(parts), *each))


def _curves(
    record: Record,
    hypotheses: Hypotheses,
    mixture: Mixture,
    asked: dict[str, Array],
    levels: Array,
    curves: tuple[str, ...],
) -> dict[str, Array]:
    """`bands` [curve, time, 3], and the chance that the curve is `above` [time, threshold]."""
    at, table, prediction = asked["at"], asked["table"], mixture.prediction

    def at_time(time: Array, is_rate: Array | bool, noise: Any) -> tuple[StudentMixture, Array]:
        models = zip(hypotheses.models, mixture.regressions, strict=True)
        each = [_at_time(*pair, record, time, is_rate, noise) for pair in models]
        return _distribution(mixture, own(mixture.model, each), table)

    def band(before: Array, one: tuple[Array, Array]) -> tuple[Array, Array]:
        """The distribution's shape changes slowly, so each search starts where the last ended."""
        is_rate, when = one
        noise = prediction and (prediction.loadings[when], prediction.variance[when])
        distribution, mean = at_time(at[when], is_rate, noise)
        # Only a rate can be exactly 0, under the models that have no slope.
        shape, ends = quantiles_from(before, distribution, levels, "rate" in curves)
        return shape, jnp.append(mean, ends)

    def above(time: Array) -> Array:
        return 1 - at_time(time, False, None)[0].cdf(asked["thresholds"])[0]

    is_rate = jnp.repeat(jnp.array([curve == "rate" for curve in curves]), len(at))
    each = is_rate, jnp.tile(jnp.arange(len(at)), len(curves))
    _, bands = jax.lax.scan(band, ndtri(levels), each)
    found = {"bands": bands.reshape(len(curves), len(at), 3)}
    if "thresholds" in asked:
        found["above"] = jax.lax.map(above, jnp.append(asked["now"], at))
    return found


def describe_models(
    record: Record,
    hypotheses: Hypotheses,
    asked: dict[str, Array],
    levels: Array,
    curves: tuple[str, ...],
    wanted: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: `compare_models`, with the posterior of the nodes, change points and `curves`.

    `asked` holds the times and the tables that the curves need. `wanted` may hold "trend" and
    "effects". All of these need a `power` of 1.
    """

    def one(record: Record, hypotheses: Hypotheses, asked: dict[str, Array]) -> dict[str, Array]:
        nodes, only = hypotheses.nodes, None
        if len(nodes.log_weight) == 1:
            only = comparison.score(record, hypotheses, jax.tree.map(lambda a: a[0], nodes))

        def score(nodes: Nodes) -> Scored:
            return only or comparison.score(record, hypotheses, nodes)

        marginals = comparison.in_turns(lambda some: comparison.marginals_of(score(some)), nodes)
        terms, models = marginals.of_models, hypotheses.models
        ahead = (asked["at"] - record.time[-1]) / record.step if "forecast" in curves else None
        alone = [n for n, model in enumerate(models) if model.EFFECTS and "effects" in wanted]
        mixture, changes = thinned(record, hypotheses, score, terms, alone, ahead)
        most, noise = max(map(len, changes)), nodes.noise.for_step(record.step)
        weighed = hypotheses.with_odds(terms)
        found = comparison.totals(marginals) | {
            "log_nodes": log_sum_exp(weighed, 0) - log_sum_exp(weighed),
            "lag_one": jnp.ravel(noise.correlation(jnp.ones_like(nodes.log_weight))),
            "change_points": jnp.stack([jnp.pad(a, ((0, most - len(a)), (0, 0))) for a in changes]),
        }
        if "trend" in wanted:
            log_weight, centre, width = marginals.line
            rate = StudentMixture(jax.nn.softmax(log_weight), centre, width, asked["trend_table"])
            found["trend"] = quantiles(rate, jnp.append(0.5, levels))
        if alone:
            found["effects"] = _effects(hypotheses, mixture, alone, asked["table"], levels)
        if curves:
            found |= _curves(record, hypotheses, mixture.part(0, COMPONENTS), asked, levels, curves)
        return found

    return over_cases(one, record, hypotheses, asked)
