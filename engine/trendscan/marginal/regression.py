"""Generalised least squares for a line, and for a hinge or a step at every candidate.

A step column is 1 on one side of an edge, and a hinge is a running sum of steps, so running sums
give every candidate's inner products in one pass. A column on the long side of its change point
nearly repeats the level or the line, and cancels. So the record is folded: each candidate takes
the column on its short side, which spans the same model, and one scan runs inwards from both ends.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trendscan.marginal.noise import Metric, Record
from trendscan.special import positive_log

MIN_SEGMENT = 3
EXACT_FIT = 1e-12  # the floor on 1 - R**2


class Model(NamedTuple):
    sloped: bool
    kind: str  # of change
    changes: int


MODELS = {
    "constant": Model(False, "", 0),
    "linear": Model(True, "", 0),
    "hinge": Model(True, "hinge", 1),
    "step": Model(False, "step", 1),
    "hinge2": Model(True, "hinge", 2),
    "step2": Model(False, "step", 2),
}


def columns_of(model: str) -> int:
    """How many coefficients the model has besides the level."""
    return int(MODELS[model].sloped) + MODELS[model].changes


def shortest_for(model: str) -> int:
    return {"hinge2": 3 * MIN_SEGMENT - 2, "step2": 3 * MIN_SEGMENT}.get(model, 2 * MIN_SEGMENT)


class Line(NamedTuple):
    """The fitted line, level + slope * (time - centre), at each node."""

    weight: Array  # 1'Q1
    centre: Array
    spread: Array  # x'Qx for x = time - centre
    level: Array
    slope: Array
    rss: Array
    total: Array  # the constant model's residual sum of squares
    log_det: Array

    def log_marginal(self, rss: Array, count: Array, power: Array | float = 1.0) -> Array:
        """Of a known curve leaving `rss`, with a flat prior on level and 1/variance."""
        constant = power * self.log_det + jnp.log(self.weight)
        return -(constant + (power * count - 1) * positive_log(rss)) / 2


def fit_line(metric: Metric, time: Array, values: Array, offset: Array | float = 0) -> Line:
    """Fit `values + offset * time`. Taking most of a trend out first keeps `rss` accurate."""
    ones = jnp.ones_like(time)
    weight, along, square = metric.inner((ones, ones), (ones, time), (time, time))
    total, moment, energy = metric.inner((ones, values), (time, values), (values, values))
    centre, level = along / weight, total / weight
    spread = square - centre * along
    slope = (moment - centre * total) / spread
    rss = jnp.maximum(energy - level * total - slope**2 * spread, 0)
    slope += offset
    return Line(
        weight,
        centre,
        spread,
        level + offset * centre,
        slope,
        rss,
        rss + slope**2 * spread,
        metric.log_det,
    )


def fit_record(record: Record, metric: Metric) -> Line:
    """Fit a record whose time is centred on its mean."""
    real = jnp.arange(len(record.time)) < record.count
    time = jnp.where(real, record.time, 0)
    offset = (time * record.values).sum() / (time * time).sum()
    return fit_line(metric, record.time, record.values - offset * record.time, offset)


class Change(NamedTuple):
    """One change's column, made orthogonal to the model's earlier columns.

    That is the column less `level_part`, less `time_part` * (time - centre), less `lean` times
    the first change's orthogonal column. `product` is its product with y; `norm`, with itself.
    """

    index: Any  # [candidate]: a hinge's knot, or the first index at a step's new level
    late: Bool[Array, " candidate"]  # the column lies after the change, not before it
    level_part: Float[Array, "candidate node"]
    time_part: Float[Array, "candidate node"]
    lean: Float[Array, "candidate node"]
    product: Float[Array, "candidate node"]
    norm: Float[Array, "candidate node"]


class Fits(NamedTuple):
    """A model's fit at each of its candidates, which alternate between the record's ends."""

    rss: Float[Array, "candidate node"]
    admissible: Bool[Array, " candidate"]
    changes: tuple[Change, ...]


def _orthogonalised(line: Line, sums: tuple, norm: Array, sloped: bool) -> tuple:
    """From a column's products with 1, time - centre, the line's residual, and itself."""
    on_level, on_time, product = sums
    level_part, time_part = on_level * (1 / line.weight), on_time * (sloped / line.spread)
    norm = norm - level_part * on_level - time_part * on_time
    product = product if sloped else product + line.slope * on_time
    rss = (line.rss if sloped else line.total) - product**2 / norm
    return rss, level_part, time_part, jnp.zeros_like(norm), product, norm


def single_changes(record: Record, metric: Metric, line: Line) -> dict[str, Fits]:
    """The fits of "hinge" and "step"."""
    count, depth = record.count, jnp.arange(len(record.time) // 2 + 1)
    points = jnp.stack([depth, jnp.maximum(count - 1 - depth, 0)], 1)
    time, values = record.time[points][..., None], record.values[points][..., None]
    crossed = jnp.minimum(points[:-1], points[1:])

    def inwards(sums: tuple, edge: tuple) -> tuple[tuple, tuple]:
        outer_mass, block, hinge, hinge_norm = sums
        at, value, run, rise, stiffness, mass = edge
        x = at - line.centre
        here = (1, x, value - line.level - line.slope * x)
        block = tuple(b + (outer_mass + mass) * z for b, z in zip(block, here, strict=True))
        step = (
            block[0],
            block[1] - stiffness * run,
            block[2] - stiffness * (rise - line.slope * run),
        )
        step_norm = block[0] + stiffness
        hinge_norm += jnp.abs(run) * (2 * hinge[0] + jnp.abs(run) * step_norm)
        hinge = tuple(h + jnp.abs(run) * s for h, s in zip(hinge, step, strict=True))
        found = (
            _orthogonalised(line, hinge, hinge_norm, True),
            _orthogonalised(line, step, step_norm, False),
        )
        return (mass, block, hinge, hinge_norm), found

    zero = jnp.zeros((2, len(line.weight)), time.dtype)
    edges = (time[:-1], values[:-1], jnp.diff(time, axis=0), jnp.diff(values, axis=0))
    weights = (part.take(crossed, 0, mode="clip") for part in metric.edges[:2])
    start = (zero + 0.5, (zero,) * 3, (zero,) * 3, zero)
    _, (hinges, steps) = jax.lax.scan(inwards, start, (*edges, *weights))

    def placed(index: Array, first: int, found: tuple) -> Fits:
        index, late = index.ravel(), jnp.arange(index.size) % 2 == 1
        rss, *parts = (array.reshape(len(index), -1) for array in found)
        admissible = (
            ((index > count // 2) == late) & (index >= first) & (index <= count - MIN_SEGMENT)
        )
        return Fits(rss, admissible, (Change(index, late, *parts),))

    return {
        "hinge": placed(points[1:], MIN_SEGMENT - 1, hinges),
        "step": placed(crossed + 1, MIN_SEGMENT, steps),
    }


def fits_of(model: str, record: Record, line: Line, singles: dict[str, Fits]) -> Fits:
    sloped, kind, changes = MODELS[model]
    if not changes:
        return Fits((line.rss if sloped else line.total)[None], jnp.ones(1, bool), ())
    return singles[kind] if changes == 1 else _paired(singles[kind], kind, record.time, line)


def _paired(single: Fits, kind: str, time: Array, line: Line) -> Fits:
    """Every pair of candidates."""
    (change,), size = single.changes, len(single.admissible)
    # Pairing each with the next size / 2 round a circle lists every pair; opposites come twice.
    lag, one = jnp.divmod(jnp.arange(size, size * (size // 2 + 1)), size)
    other, repeated = (one + lag) % size, (2 * lag == size) & (one >= lag)
    in_order = change.index[one] < change.index[other]
    earlier, later = jnp.where(in_order, one, other), jnp.where(in_order, other, one)
    first, second = (jax.tree.map(lambda a, k=k: a[k], change) for k in (earlier, later))

    def overlap(one: Change, other: Change) -> Array:
        """The part of two columns' product that the level and the line account for."""
        return (
            one.level_part * other.level_part * line.weight
            + one.time_part * other.time_part * line.spread
        )

    # Columns from opposite ends are orthogonal; from one end, the outer lies within the inner.
    outer = jnp.minimum(earlier, later)
    shared = (change.level_part * line.weight)[outer]
    if kind == "hinge":
        apart = jnp.abs(time[first.index] - time[second.index])[:, None]
        shared = (change.norm + overlap(change, change))[outer] + apart * shared
    shared = jnp.where((first.late == second.late)[:, None], shared, 0) - overlap(first, second)
    lean = shared / first.norm
    second = second._replace(
        lean=lean, product=second.product - lean * first.product, norm=second.norm - lean * shared
    )
    spaced = second.index - first.index >= MIN_SEGMENT - (kind == "hinge")
    admissible = spaced & ~repeated & single.admissible[earlier] & single.admissible[later]
    return Fits(single.rss[earlier] - second.product**2 / second.norm, admissible, (first, second))
