"""The posterior mixture over models, change points, rho and g, and its credible bands.

Given all four, the curve at any time is a Student-t. The mixture has too many components to
invert, so it is thinned to `COMPONENTS` by systematic sampling, which involves no random numbers:
each (model, node) keeps its exact weight, and shares it among evenly spaced quantiles of its
change points and of g.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Float

from trendscan import special
from trendscan.marginal import comparison, zellner
from trendscan.marginal.comparison import Nodes, Scores
from trendscan.marginal.noise import Record
from trendscan.marginal.regression import EXACT_FIT, MODELS, Change, Line, columns_of
from trendscan.special import running_sum, stored

COMPONENTS = 1024
G_NODES = 48
TABLE_POINTS = 2048
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples modulo 1 spread out evenly
MAX_NEWTON_STEPS = 80
NEAR = 1e-4  # of a tail probability


class Components(NamedTuple):
    """One regression per component. Changes that its model lacks have infinite norm."""

    weight: Array
    model: Array
    decay: Array
    line: Line
    rss: Array
    changes: tuple[Change, ...]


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
    """The candidate at each component's quantile, taking one end of the record after the other."""
    size = len(scores.shares)
    order = jnp.arange(size).reshape(-1, 2).T.ravel()
    cumulative = running_sum(scores.shares[order])
    target = within * cumulative[-1, node]

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) // 2
        below = cumulative[middle, node] <= target
        return jnp.where(below, middle + 1, bounds[0]), jnp.where(below, bounds[1], middle)

    bounds = (jnp.zeros_like(node), jnp.full_like(node, size - 1))
    return order[jax.lax.fori_loop(0, size.bit_length(), halve, bounds)[1]]


def _posterior(
    score: Callable[[Nodes], list[Scores]], nodes: Nodes, terms: Array, most: int, length: int
) -> tuple[Components, Array]:
    """The thinned mixture, and each model's change points [model, `most` changes, `length`]."""
    log_totals = special.log_sum_exp(terms, 1)
    cell, weight, within = _thin(jnp.exp(terms - log_totals.max()).ravel())
    model, node = jnp.divmod(cell, terms.shape[1])
    chunk, node = jnp.divmod(node, nodes.decay.shape[1])

    def visit(carry: tuple, current: tuple[Array, Nodes]) -> tuple[tuple, None]:
        (line, rss, changes), change_points = carry
        chunk_number, chunk_nodes = current
        all_scores = score(chunk_nodes)
        here = chunk == chunk_number
        line = jax.tree.map(
            lambda new, old: jnp.where(here, new[node], old), all_scores[0].line, line
        )
        for number, scores in enumerate(all_scores):
            candidate = _pick(scores, node, within) if scores.fits.changes else 0

            def keep(
                new: Array, old: Array, mine: Array = here & (model == number), at: Any = candidate
            ) -> Array:
                return jnp.where(mine, new[at, node] if new.ndim == 2 else new[at], old)

            rss, count = keep(scores.fits.rss, rss), len(scores.fits.changes)
            changes = jax.tree.map(keep, scores.fits.changes, changes[:count]) + changes[count:]
            share = scores.shares @ jnp.exp(scores.log_scale - log_totals[number])
            for which, change in enumerate(scores.fits.changes):
                places = change_points.at[number, which, change.index]
                change_points = places.add(share, mode="drop")
        return ((line, rss, changes), change_points), None

    zero = jnp.zeros_like(weight)
    absent = Change(zero.astype(int), zero.astype(bool), zero, zero, zero, zero, zero + jnp.inf)
    empty = (Line(*[zero] * len(Line._fields)), zero, (absent,) * most)
    start = (empty, jnp.zeros((len(terms), most, length), weight.dtype))
    chunks = (jnp.arange(len(nodes.decay)), nodes)
    if len(nodes.decay) == 1:
        (found, change_points), _ = visit(start, jax.tree.map(lambda a: a[0], chunks))
    else:
        (found, change_points), _ = jax.lax.scan(visit, start, chunks)
    return Components(weight, model, nodes.decay[chunk, node], *found), change_points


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


def student_table(counts: np.ndarray) -> np.ndarray:
    """The Student-t CDF for each count of values, at even steps of z / (|z| + 2)."""
    from scipy.special import stdtr

    squashed = np.linspace(-1, 1, TABLE_POINTS + 1) * (1 - 1e-6)
    return stdtr(counts[:, None] - 1, 2 * squashed / (1 - np.abs(squashed)))


def _quantiles(
    weight: Array, centre: Array, width: Array, levels: Array, table: Array, may_be_zero: bool
) -> Array:
    """Quantiles of a mixture of Student-t distributions.

    With `may_be_zero`, components may have width 0, and then sit at 0.
    """
    atom = jnp.where(width > 0, 0, weight).sum()
    weight, sharpness = jnp.where(width > 0, weight, 0), jnp.where(width > 0, 1 / width, 0)

    pairs = stored(jax.lax.complex(table[:-1], table[1:]))  # one gather then fetches both ends

    def cdf(x: Array) -> tuple[Array, Array]:
        z = (x[:, None] - centre) * sharpness
        squash = 1 / (jnp.abs(z) + 2)
        place = (z * squash + 1) * (TABLE_POINTS / 2)
        cell = jnp.clip(place.astype(jnp.int32), 0, TABLE_POINTS - 1)
        both = stored(pairs.at[cell].get(mode="promise_in_bounds"))
        low, high = both.real, both.imag
        density = (high - low) * TABLE_POINTS * squash**2 * sharpness
        terms = stored((weight * (low + (place - cell) * (high - low)), weight * density))
        return terms[0].sum(1) + atom * (x > 0), terms[1].sum(1)

    reach = 4 / jnp.minimum(levels, 1 - levels) ** 0.25  # beyond any quantile with 5+ dof
    low, high = centre.min() - reach * width.max(), centre.max() + reach * width.max()
    at_zero = jnp.zeros(levels.shape, bool)
    if may_be_zero:
        below_zero = cdf(jnp.zeros(1, weight.dtype))[0]
        at_zero = (below_zero <= levels) & (levels <= below_zero + atom)
        low, high = jnp.where(levels > below_zero, 0, low), jnp.where(levels < below_zero, 0, high)
    mean = centre @ weight
    guess = mean + ndtri(levels) * jnp.sqrt(stored(width**2 + (centre - mean) ** 2) @ weight)
    # Newton's last step squares this error.
    tolerance = jnp.maximum(NEAR * jnp.minimum(levels, 1 - levels), 30 * jnp.finfo(mean).eps)

    def improve(state: tuple) -> tuple:
        x, low, high, done, turns = state
        value, density = cdf(x)
        low, high = jnp.where(value < levels, x, low), jnp.where(value < levels, high, x)
        newton, near = x + (levels - value) / density, jnp.abs(value - levels) < tolerance
        inside = (low < newton) & (newton < high)
        better = jnp.where(inside, newton, jnp.where(near, x, (low + high) / 2))
        return jnp.where(done, x, better), low, high, done | near, turns + 1

    def unfinished(state: tuple) -> Array:
        *_, done, turns = state
        return ~done.all() & (turns < MAX_NEWTON_STEPS)

    start = (jnp.clip(guess, low, high), low, high, at_zero, 0)
    found = jax.lax.while_loop(unfinished, improve, start)[0]
    return jnp.where(at_zero, 0, found)


def _bands(
    record: Record,
    parts: Components,
    models: tuple[str, ...],
    scale: Array,
    table: Array,
    at: Array,
    levels: Array,
    curves: tuple[str, ...],
) -> Float[Array, "curve at 3"]:
    """The mean and the two quantiles of each of "fit", "rate" and "forecast"."""
    line, count = parts.line, record.count.astype(at.dtype)
    sloped = jnp.array([MODELS[name].sloped for name in models])[parts.model]
    bent = jnp.array([MODELS[name].kind == "hinge" for name in models])[parts.model]
    columns = jnp.array([columns_of(name) for name in models])[parts.model]
    unexplained = jnp.clip(parts.rss / line.total, EXACT_FIT, 1)
    lost, mean_lost = _shrinkage(unexplained, count, columns, scale)
    variance = line.total * (unexplained + lost * (1 - unexplained)) / (count - 1)

    def design(time: Array, derivative: bool) -> list[Array]:
        """The raw columns: level, time and each change."""
        row: list[Any] = [0.0, 1.0] if derivative else [1.0, time]
        for change in parts.changes:
            offset = time - record.time[change.index]
            side = jnp.where(change.late, 1, -1)
            shape = bent * side if derivative else jnp.where(bent, side * offset, 1)
            row.append(((offset >= 0) == change.late) * shape)
        return [jnp.broadcast_to(jnp.asarray(entry, at.dtype), lost.shape) for entry in row]

    def summary(row: list[Array], known: Array, noise: Array) -> Array:
        level, slope = row[0], sloped * (row[1] - line.centre * row[0])
        effect, leverage = line.slope * slope, slope**2 / line.spread
        column: Any = 0.0
        for change, raw in zip(parts.changes, row[2:], strict=True):
            # Made orthogonal to the line, and to the change before it.
            beyond_line = raw - change.level_part * level - change.time_part * slope
            column = beyond_line - change.lean * column
            effect += column * change.product / change.norm
            leverage += column**2 / change.norm
        base = known + line.level * level
        width = jnp.sqrt(variance * (level**2 / line.weight + (1 - lost) * leverage + noise))
        centre = base + (1 - lost) * effect
        # Only a rate can be exactly 0, under the models that have no slope.
        ends = _quantiles(parts.weight, centre, width, levels, table, "rate" in curves)
        return jnp.append((base + (1 - mean_lost) * effect) @ parts.weight, ends)

    numbered = {name: number for number, name in enumerate(curves)}

    def query(asked: tuple[Array, Array]) -> Array:
        curve, time = asked
        is_rate = curve == numbered.get("rate", -1)
        is_forecast = curve == numbered.get("forecast", -1)
        last = record.time[record.count - 1]
        memory = jnp.where(is_forecast, jnp.exp(-parts.decay * (time - last) / record.step), 0)
        rows = zip(design(time, False), design(time, True), design(last, False), strict=True)
        row = [jnp.where(is_rate, rate, value - memory * then) for value, rate, then in rows]
        return summary(row, memory * record.values[record.count - 1], is_forecast * (1 - memory**2))

    asked = jnp.repeat(jnp.arange(len(curves)), len(at)), jnp.tile(at, len(curves))
    return jax.lax.map(query, asked).reshape(len(curves), len(at), 3)


def describe_models(
    record: Record,
    nodes: Nodes,
    factors: dict[int, zellner.Factor],
    power: Array,
    scale: Float[Array, "series setting"],
    table: Float[Array, "series setting point"] | None,
    at: Float[Array, "series setting at"],
    levels: Array,
    models: tuple[str, ...],
    weighed: tuple[str, ...],
    curves: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: `compare_models`, with the posterior of the nodes, change points and `curves`.

    Of `models`, which start with "constant", only those in `weighed` enter the averages.
    `curves` need a `power` of 1.
    """

    def one(
        record: Record, nodes: Nodes, factors: dict, scale: Array, table: Any, at: Array
    ) -> dict:
        score = partial(comparison.score_models, record, factors, models, power)
        only = score(jax.tree.map(lambda a: a[0], nodes)) if len(nodes.decay) == 1 else None
        kept = [models.index(name) for name in weighed]

        def score_again(chunk: Nodes) -> list[Scores]:
            scores = only or score(chunk)
            return [scores[number] for number in kept]

        terms, exact = comparison.log_marginals(lambda chunk: only or score(chunk), nodes)
        log_marginal, terms = special.log_sum_exp(terms, 1), terms[jnp.array(kept)]
        most = max(MODELS[name].changes for name in weighed)
        parts, change_points = _posterior(score_again, nodes, terms, most, len(record.time))
        found = {
            "log_marginal": log_marginal - log_marginal[0],
            "exact": exact,
            "log_nodes": special.log_sum_exp(terms, 0) - special.log_sum_exp(terms),
            "change_points": change_points,
        }
        if curves:
            found["bands"] = _bands(record, parts, weighed, scale, table, at, levels, curves)
        return found

    return comparison.over_cases(one, record, nodes, factors, scale, table, at)
