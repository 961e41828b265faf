"""Every way of cutting a record into levels and lines, summed by recursion (Fearnhead 2006).

Each segment has AR(1) noise that starts afresh. Its level at its middle, and a line's rise from
there to its end, are Normal(0, g variance). So with F[e] the evidence of the first e values,

    F[e] = sum over s of F[s] odds L(s, e),

where L(s, e), the evidence of one segment, comes from running sums. Each term's share is the chance
that a segment which ends at e starts at s, so a backward pass hands the posterior down.

A lane is one record at one rho. `precision` is that of the noise. Arrays end in a segment's start,
which gives the loops their longest runs.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.comparison import in_turns
from trendscan.marginal.noise import NEGLIGIBLE, Nodes, Noise
from trendscan.marginal.record import Record, lags_of, over_series
from trendscan.marginal.regression import Regression
from trendscan.spec import Numbers
from trendscan.special import inverse_root, log_sum_exp, quick_exp, running_sum, stored

OWN_DOF = 2  # of the prior on a segment's own variance
FIRST, SECOND = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]  # of 1, time and the values, in each product
STAGES = 3  # in which the recursion looks further back, so that early steps cost less
KEPT_LENGTH = 320  # up to which the backward pass reads the terms, rather than work them out again


class Lanes(NamedTuple):
    """One lane, or many along a first axis. Values are padded by repeating the last.

    Attributes:
        noise: AR(1), with one node in each lane.
        log_odds: Of each change.
        line_share: The prior chance that a segment is a line.
    """

    time: Numbers
    values: Numbers
    count: Numbers  # type: ignore[assignment]
    step: Numbers
    noise: Noise
    g: Numbers
    log_odds: Numbers
    line_share: Numbers
    min_segment: Numbers


class Segment(NamedTuple):
    """As a level and as a line: the rss, and the evidence's other factor. Precisions are over the
    noise's, and `lean` is how far the level falls for each unit of slope."""

    level_rss: Array
    line_rss: Array
    level_factor: Array
    line_factor: Array
    level: Array
    level_precision: Array
    slope: Array
    slope_precision: Array
    lean: Array


def fitted_segment(
    products: Sequence[Array], first: Array, last: Array, g: Numbers, line_share: Numbers
) -> Segment:
    """From the products that `fit_line` takes, in its order, and the segment's end times."""
    ones, time, time_time, values, time_values, energy = products
    middle, half = (last + first) / 2, (last - first) / 2
    tight, tight_root = stored((1 / g, g**-0.5))
    on_level = time - middle * ones
    level_root = stored(inverse_root(ones + tight))
    level, lean = values * level_root**2, on_level * level_root**2
    slope_precision = time_time - middle * (time + on_level) + tight * half**2 - lean * on_level
    slope_root = stored(inverse_root(slope_precision))
    gain = (time_values - middle * values - lean * values) * slope_root
    rss, factor = energy - level * values, tight_root * level_root
    return Segment(
        level_rss=rss,
        line_rss=rss - (line_share > 0) * gain**2,
        level_factor=(1 - line_share) * factor,
        line_factor=line_share * tight_root * factor * half * slope_root,
        level=level,
        level_precision=ones + tight,
        slope=gain * slope_root,
        slope_precision=slope_precision,
        lean=lean,
    )


def log_own_fit(rss: Array, length: Numbers, precision: Array) -> Array:
    """With a segment's own variance integrated out."""
    dof, prior = OWN_DOF + jnp.maximum(length, 0), OWN_DOF / precision
    constant = stored(jax.lax.lgamma(dof / 2) + OWN_DOF / 2 * jnp.log(prior))
    return constant - dof / 2 * jnp.log(prior + jnp.maximum(rss, 0))


class Sums:
    """One lane. The products of 1, time and the values over a segment are `ends` - `starts`."""

    def __init__(self, lane: Lanes, precision: Float[Array, " precision"], own: bool) -> None:
        whitening = jax.tree.map(jnp.atleast_1d, lane.noise).whitening(
            lags_of(lane.time, lane.step)
        )
        given = jnp.stack([jnp.ones_like(lane.time), lane.time, lane.values], 1)
        white = whitening.whiten(given[..., None])[..., 0]
        sums = running_sum(jnp.c_[white[:, FIRST] * white[:, SECOND], whitening.log_variances])
        self.ends, self.log_dets = sums[:, :-1], sums[:, -1]
        self.starts = stored(list((self.ends - given[:, FIRST] * given[:, SECOND]).T))
        self.lane, self.time = lane, jnp.asarray(lane.time)
        self.precision, self.own = precision[:, None], own

    def segment(self, starts: Any, last: Any) -> Segment:
        """From each of `starts` to `last`, inclusive."""
        products = [b - a[starts] for a, b in zip(self.starts, self.ends[last].T, strict=True)]
        ends = self.time[starts], self.time[last]
        return fitted_segment(products, *ends, self.lane.g, self.lane.line_share)

    def log_fit(self, rss: Array, length: Array) -> Array:
        """[precision, start]. A common precision's own power is left for the end."""
        return log_own_fit(rss, length, self.precision) if self.own else self.precision / -2 * rss

    def terms(
        self, carried: Array, last: Array, shift: Array | None = None
    ) -> tuple[Array, Array, Array, Segment]:
        """The recursion's terms for each start, as a level and as a line, over exp(`shift`)."""
        length = (last + 1 - jnp.arange(carried.shape[1])).astype(carried.dtype)
        allowed = (length >= self.lane.min_segment) & (last < self.lane.count)
        segment = self.segment(slice(len(length)), last)
        kept = [stored(jnp.where(allowed, a, 0)) for a in segment[:4]]
        segment = Segment._make([*kept, *segment[4:]])
        carried = jnp.where(allowed, carried, 2 * NEGLIGIBLE)
        level, line = (carried + self.log_fit(rss, length) for rss in segment[:2])
        if shift is None:
            shift = (line := stored(line)).max(1)
        level, line = (
            factor * quick_exp(exponent - shift[:, None])
            for factor, exponent in zip(segment[2:4], (level, line), strict=True)
        )
        return level, line, shift, segment

    def stages(self) -> list[Array]:
        """The places of segments' last values, in runs."""
        bounds = [len(self.time) * stage // STAGES for stage in range(STAGES + 1)]
        return [jnp.arange(*run) for run in itertools.pairwise(bounds)]


class Forward(NamedTuple):
    """As [precision, 0 to all of the values].

    Attributes:
        carried: ln F with the odds of a change, and that part of the next segment's log
            determinant which depends on its start.
        log_sum: Of the `terms` that end there.
        means: Of the number of segments and of their total rss, if they are wanted.
    """

    carried: Array
    log_sum: Array
    means: tuple[Array, ...]


def _forward(sums: Sums, with_means: bool) -> tuple[Forward, Array, list]:
    """And ln F of the whole record; and each stage's terms with their totals, if they are few."""
    length, lane = len(sums.time), sums.lane
    zeros = jnp.zeros((len(sums.precision), length + 1))
    opening = lane.log_odds + jnp.diff(sums.log_dets, append=sums.log_dets[-1]) / 2

    def extend(size: int, so_far: Forward, last: Array) -> tuple[Forward, tuple | None]:
        level, line, shift, segment = sums.terms(so_far.carried[:, :size], last)
        line = stored(line) if with_means else line
        terms, means = stored(level + line), []
        total = jnp.maximum(terms.sum(1), 1e-300)
        if with_means:
            segments, rss = (a[:, :size] for a in so_far.means)
            gain = segment.level_rss - segment.line_rss
            weighed = terms * (segments + 1), terms * (rss + segment.level_rss) - line * gain
            means = [stored(one).sum(1) / total for one in weighed]
        log_sum = jnp.maximum(shift + jnp.log(total), NEGLIGIBLE)
        found = Forward(log_sum + opening[last], log_sum, tuple(means))
        kept = (terms, total) if length <= KEPT_LENGTH else None
        return jax.tree.map(partial(_with_column, last + 1), so_far, found), kept

    found, size = Forward(zeros.at[:, 1:].set(NEGLIGIBLE), zeros, (zeros, zeros) * with_means), 0
    stages = []
    for lasts in sums.stages():
        found, kept = jax.lax.scan(partial(extend, size := size + len(lasts)), found, lasts)
        stages.append((lasts, kept))
    return found, found.log_sum[:, lane.count] - sums.log_dets[-1] / 2, stages


def _with_column(place: Array, array: Array, column: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(array, column, place, 1)


def survey(lanes: Lanes, precision: Float[Array, " lane"], own: bool) -> dict[str, Array]:
    """Kernel: the `log_evidence`, and the mean number of `segments` and total `rss`."""

    def one(lane: Lanes, precision: Array) -> dict[str, Array]:
        found, log_evidence, _ = _forward(Sums(lane, precision[None], own), True)
        segments, rss = (mean[0, lane.count] for mean in found.means)
        return {"log_evidence": log_evidence[0], "segments": segments, "rss": rss}

    return jax.vmap(one)(lanes, precision)


def posterior(
    lanes: Lanes, precision: Float[Array, "lane precision"], own: bool, counts: int
) -> dict[str, Array]:
    """Kernel: the `log_evidence` [lane, precision]; given each, the chance of 0 to `counts` - 1 or
    more `changes`; and over them all, the chance of a `change` at each time."""
    return jax.vmap(partial(_posterior, own=own, counts=counts))(lanes, precision)


def _posterior(lane: Lanes, precision: Array, own: bool, counts: int) -> dict[str, Array]:
    sums = Sums(lane, precision, own)
    (forward, log_evidence, stages), size = _forward(sums, False), len(sums.time)

    def hand_down(carry: tuple[Array, Array], now: tuple) -> tuple[tuple, Array]:
        """`starts` [precision, k, start] is the chance of a segment there with k after it."""
        (starts, here), (last, kept) = carry, now
        if kept is None:
            earlier, log_sum = forward.carried[:, : starts.shape[2]], forward.log_sum[:, last + 1]
            level, line, *_ = sums.terms(earlier, last, log_sum)
            kept = stored(level + line), jnp.ones_like(precision)
        is_end = jnp.full_like(precision, last + 1 == lane.count)
        ends = jnp.c_[is_end, here[:, :-2], here[:, -2] + here[:, -1]] / kept[1][:, None]
        starts += stored(kept[0])[:, None] * stored(ends)[..., None]
        return (starts, starts[..., last]), starts[..., last]

    starts, change = jnp.zeros((len(precision), counts, size)), list[Array]()
    here = starts[..., 0]
    for stage in reversed(stages):
        (starts, here), some = jax.lax.scan(
            hand_down, (starts[..., :size], here), stage, reverse=True
        )
        size, change = size - len(some), [some.sum(2), *change]
    log_evidence += 0 if own else lane.count / 2 * jnp.log(precision)
    shares = jnp.concatenate(change).at[0].set(0) @ jax.nn.softmax(log_evidence)
    return {"log_evidence": log_evidence, "changes": here, "change": shares}


def unbroken(
    record: Record,
    nodes: Nodes,
    roughness: Array,
    level_variance: Array,
    line_share: Array,
    own: bool,
) -> dict[str, Array]:
    """Kernel: a single segment's `log_evidence` at each node of any noise."""

    def one(record: Record, nodes: Nodes, roughness: Array, level_variance: Array) -> Any:
        def at(some: Nodes) -> dict[str, Array]:
            regression = Regression(record, some.noise)
            ones, time, time_time, values, time_values, energy = regression.line_products
            tilt = regression.tilt  # which the products have had taken out
            energy += tilt * (2 * time_values + tilt * time_time)
            products = ones, time, time_time, values + tilt * time, time_values + tilt * time_time
            precision = (1 - regression.noise.correlation(jnp.ones(1))) / roughness
            ends, count = jnp.asarray(record.time)[jnp.array([0, -1])], 1.0 * record.count
            segment = fitted_segment(
                (*products, energy), ends[0], ends[1], level_variance * precision, line_share
            )
            rss = jnp.stack(segment[:2])
            common = jax.lax.lgamma(count / 2) - count / 2 * jnp.log(rss / 2)
            fit = log_own_fit(rss, count, precision) if own else common
            log_fit = log_sum_exp(fit, 0, jnp.stack(segment[2:4]))
            return {"log_evidence": log_fit - regression.log_det / 2 + some.log_weight}

        return in_turns(at, nodes)

    return over_series(one, record, nodes, roughness, level_variance)
