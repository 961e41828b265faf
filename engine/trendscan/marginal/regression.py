"""Generalised least squares for a line, and for a hinge or a step at every candidate.

A step column is 1 on one side of an edge, and a hinge is a running sum of steps, so running sums
give every candidate's inner products in one pass. A column on the long side of its change point
nearly repeats the level or the line, and cancels. So the record is folded: each candidate takes
the column on its short side, which spans the same model, and one scan runs inwards from both ends.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trendscan.marginal.noise import Metric, Record, edges_at, metric_of

MIN_SEGMENT = 3
EXACT_FIT = 1e-12  # the floor on 1 - R**2

MODELS = {  # name: (has a slope, kind of change, number of changes)
    "constant": (False, "", 0),
    "linear": (True, "", 0),
    "hinge": (True, "hinge", 1),
    "step": (False, "step", 1),
    "hinge2": (True, "hinge", 2),
    "step2": (False, "step", 2),
}


def columns_of(model: str) -> int:
    """How many coefficients the model has besides the level."""
    sloped, _, changes = MODELS[model]
    return sloped + changes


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

    def log_marginal(self, rss: Array, count: Array, power: Array | float = 1) -> Array:
        """Of a known curve leaving `rss`, with a flat prior on level and 1/variance."""
        constant = power * self.log_det + jnp.log(self.weight)
        return -(constant + (power * count - 1) * jnp.log(rss)) / 2


def fit_line(metric: Metric, time: Array, values: Array, offset: Array | float = 0) -> Line:
    """Fit `values + offset * time`. Taking most of a trend out first keeps `rss` accurate."""
    inner, ones = metric.inner, jnp.ones_like(time)
    weight, along, total = inner(ones, ones), inner(ones, time), inner(ones, values)
    centre, level = along / weight, total / weight
    spread = inner(time, time) - centre * along
    slope = (inner(time, values) - centre * total) / spread
    rss = jnp.maximum(inner(values, values) - level * total - slope**2 * spread, 0)
    slope += offset
    return Line(
        weight, centre, spread, level + offset * centre, slope, rss, rss + slope**2 * spread, metric.log_det
    )


def fit_record(record: Record, decay: Array, sign: Array | None = None) -> Line:
    """Fit a record whose time is centred on its mean."""
    real = jnp.arange(len(record.time)) < record.count
    time = jnp.where(real, record.time, 0)
    offset = (time * record.values).sum() / (time * time).sum()
    rest = record.values - offset * record.time
    return fit_line(metric_of(record, decay, sign), record.time, rest, offset)


class Candidates(NamedTuple):
    """Change points, as [depth from the end, which end, node].

    With c the column and x = time - centre: `on_level` is c'Q1, `on_time` is c'Qx, `on_residual`
    is c'Qr for the line's residual r, and `norm` is c'Qc.
    """

    index: Int[Array, "depth 2"]
    admissible: Bool[Array, "depth 2"]
    on_level: Float[Array, "depth 2 node"]
    on_time: Float[Array, "depth 2 node"]
    on_residual: Float[Array, "depth 2 node"]
    norm: Float[Array, "depth 2 node"]


def candidates_of(
    record: Record, line: Line, decay: Array, sign: Array | None = None
) -> dict[str, Candidates]:
    """Every "hinge" (`index` is its knot) and "step" (the first index at the new level)."""
    count, depth = record.count, jnp.arange(len(record.time) // 2 + 1)
    points = jnp.stack([depth, jnp.maximum(count - 1 - depth, 0)], 1)
    time, values = record.time[points][..., None], record.values[points][..., None]

    def inwards(sums: tuple, edge: tuple) -> tuple[tuple, tuple]:
        outer_mass, block, hinge, hinge_norm = sums
        at, value, run, rise = edge
        width = jnp.abs(run)
        edges = edges_at(jnp.where(width > 0, width / record.step, 1), decay, sign)
        x = at - line.centre
        here = (1, x, value - line.level - line.slope * x)
        block = tuple(b + (outer_mass + edges.mass) * z for b, z in zip(block, here, strict=True))
        step = (
            block[0],
            block[1] - edges.stiffness * run,
            block[2] - edges.stiffness * (rise - line.slope * run),
        )
        step_norm = block[0] + edges.stiffness
        hinge_norm += width * (2 * hinge[0] + width * step_norm)
        hinge = tuple(h + width * s for h, s in zip(hinge, step, strict=True))
        return (edges.mass, block, hinge, hinge_norm), ((*hinge, hinge_norm), (*step, step_norm))

    zero = jnp.zeros((2, len(decay)), time.dtype)
    edges = (time[:-1], values[:-1], jnp.diff(time, axis=0), jnp.diff(values, axis=0))
    _, (hinges, steps) = jax.lax.scan(inwards, (zero + 0.5, (zero,) * 3, (zero,) * 3, zero), edges)

    def placed(index: Array, first: int, sums: tuple) -> Candidates:
        own_side = (index <= count // 2) == jnp.array([True, False])
        return Candidates(index, own_side & (index >= first) & (index <= count - MIN_SEGMENT), *sums)

    step_index = jnp.stack([points[1:, 0], points[:-1, 1]], 1)
    return {
        "hinge": placed(points[1:], MIN_SEGMENT - 1, hinges),
        "step": placed(step_index, MIN_SEGMENT, steps),
    }


class Change(NamedTuple):
    """One change's column, made orthogonal to the model's earlier columns.

    That is the column less `level_part`, less `time_part` * (time - centre), less `lean` times
    the first change's orthogonal column. `product` is its product with y; `norm`, with itself.
    """

    index: Int[Array, " candidate"]
    late: Bool[Array, " candidate"]  # the column lies after the change, not before it
    level_part: Float[Array, "candidate node"]
    time_part: Float[Array, "candidate node"]
    lean: Float[Array, "candidate node"]
    product: Float[Array, "candidate node"]
    norm: Float[Array, "candidate node"]


class Fits(NamedTuple):
    """A model's fit at each of its candidates."""

    rss: Float[Array, "candidate node"]
    admissible: Bool[Array, " candidate"]
    changes: tuple[Change, ...]


def fits_of(model: str, record: Record, line: Line, candidates: dict[str, Candidates]) -> Fits:
    sloped, kind, changes = MODELS[model]
    base = line.rss if sloped else line.total
    if not changes:
        return Fits(base[None], jnp.ones(1, bool), ())
    found = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), candidates[kind])
    level_part = found.on_level * (1 / line.weight)
    time_part = found.on_time * (sloped / line.spread)
    norm = found.norm - level_part * found.on_level - time_part * found.on_time
    product = found.on_residual if sloped else found.on_residual + line.slope * found.on_time
    late = jnp.arange(len(norm)) % 2 == 1
    change = Change(found.index, late, level_part, time_part, jnp.zeros_like(norm), product, norm)
    single = Fits(base - product**2 * (1 / norm), found.admissible, (change,))
    return single if changes == 1 else _paired(single, found, kind, record.time)


def _paired(single: Fits, found: Candidates, kind: str, time: Array) -> Fits:
    """Every ordered pair of candidates."""
    size = len(found.index)
    earlier, later = jnp.divmod(jnp.arange(size**2), size)
    first, second = (jax.tree.map(lambda a, k=k: a[k], single.changes[0]) for k in (earlier, later))
    # Columns from opposite ends are orthogonal; from one end, the outer lies within the inner.
    outer = jnp.minimum(earlier, later)
    shared = found.on_level[outer]
    if kind == "hinge":
        shared = found.norm[outer] + jnp.abs(time[first.index] - time[second.index])[:, None] * shared
    shared = jnp.where((first.late == second.late)[:, None], shared, 0)
    shared -= first.level_part * found.on_level[later] + first.time_part * found.on_time[later]
    lean = shared / first.norm
    second = second._replace(
        lean=lean, product=second.product - lean * first.product, norm=second.norm - lean * shared
    )
    spaced = second.index - first.index >= MIN_SEGMENT - (kind == "hinge")
    admissible = spaced & single.admissible[earlier] & single.admissible[later]
    return Fits(single.rss[earlier] - second.product**2 / second.norm, admissible, (first, second))
