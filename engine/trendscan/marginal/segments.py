"""Every way of cutting a record into levels and lines, summed by recursion (Fearnhead 2006).

Each segment has AR(1) noise that starts afresh. Its level at its middle, and a line's rise from
there to its end, are Normal(0, g variance). So with F[e] the evidence of the first e values,

    F[e] = sum over s of F[s] odds L(s, e),

where L(s, e), the evidence of one segment, comes from running sums. Each term's share is the chance
that a segment which ends at e starts at s, so a backward pass hands the posterior down.

Arrays end in `lane`, which is one record at one rho. `precision` is that of the noise.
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
from trendscan.special import log_sum_exp, running_sum, stored

OWN_DOF = 2  # of the prior on a segment's own variance
FIRST, SECOND = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]  # of 1, time and the values, in each product
STAGES = 3  # in which the recursion looks further back, so that early steps cost less


class Lanes(NamedTuple):
    """Each field starts with `lane`. Values are padded by repeating the last.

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
    middle, half, tight = (last + first) / 2, (last - first) / 2, 1 / g
    on_level = time - middle * ones
    level_root = jax.lax.rsqrt(ones + tight)
    level, lean = values * level_root**2, on_level * level_root**2
    slope_precision = time_time - middle * (time + on_level) + tight * half**2 - lean * on_level
    slope_root = jax.lax.rsqrt(slope_precision)
    gain = (time_values - middle * values - lean * values) * slope_root
    rss, factor = energy - level * values, jnp.sqrt(tight) * level_root
    return Segment(
        level_rss=rss,
        line_rss=rss - (line_share > 0) * gain**2,
        level_factor=(1 - line_share) * factor,
        line_factor=line_share * jnp.sqrt(tight) * factor * half * slope_root,
        level=level,
        level_precision=ones + tight,
        slope=gain * slope_root,
        slope_precision=slope_precision,
        lean=lean,
    )


def _log_own_fit(rss: Array, length: Numbers, precision: Array) -> Array:
    """With a segment's own variance integrated out."""
    dof, prior = OWN_DOF + jnp.maximum(length, 0), OWN_DOF / precision
    constant = stored(jax.lax.lgamma(dof / 2) + OWN_DOF / 2 * jnp.log(prior))
    return constant - dof / 2 * jnp.log(prior + jnp.maximum(rss, 0))


class Sums:
    """[time, lane]: the products of 1, time and the values over a segment are `ends` - `starts`."""

    def __init__(self, lanes: Lanes, precision: Float[Array, "precision lane"], own: bool) -> None:
        def one(time: Array, values: Array, step: Array, noise: Noise) -> tuple[Array, ...]:
            whitening = jax.tree.map(jnp.atleast_1d, noise).whitening(lags_of(time, step))
            given = jnp.stack([jnp.ones_like(time), time, values], 1)
            white = whitening.whiten(given[..., None])[..., 0]
            sums = running_sum(jnp.c_[white[:, FIRST] * white[:, SECOND], whitening.log_variances])
            return sums[:, :-1], sums[:, :-1] - given[:, FIRST] * given[:, SECOND], sums[:, -1]

        each: Any = lanes.time, lanes.values, lanes.step, lanes.noise
        ends, starts, self.log_dets = jax.vmap(one, out_axes=-1)(*each)
        self.ends, self.starts = (stored(list(a.swapaxes(0, 1))) for a in (ends, starts))
        self.lanes, self.time = lanes, stored(jnp.asarray(lanes.time).T)
        self.precision, self.own = precision, own

    def segment(self, starts: Any, last: Any) -> Segment:
        """From each of `starts` to `last`, inclusive."""
        products = [b[last] - a[starts] for a, b in zip(self.starts, self.ends, strict=True)]
        ends = self.time[starts], self.time[last]
        return fitted_segment(products, *ends, self.lanes.g, self.lanes.line_share)

    def log_fit(self, rss: Array, length: Array) -> Array:
        """[start, precision, lane]. A common precision's own power is left for the end."""
        if self.own:
            return _log_own_fit(rss[:, None], length[:, None, None], self.precision)
        return -rss[:, None] * (self.precision / 2)

    def log_shapes(self, segment: Segment, length: Array) -> tuple[Array, Array]:
        """ln L as a level and as a line, at the first precision, less the log determinant."""
        each = zip(segment[:2], segment[2:4], strict=True)
        level, line = (self.log_fit(rss, length)[:, 0] + jnp.log(factor) for rss, factor in each)
        return level, line

    def terms(
        self, carried: Array, last: Array, shift: Array | None = None
    ) -> tuple[Array, Array, Array, Segment]:
        """The recursion's terms for each start, as a level and as a line, over exp(`shift`)."""
        length = (last + 1 - jnp.arange(len(carried))).astype(carried.dtype)
        allowed = (length[:, None] >= self.lanes.min_segment) & (last < self.lanes.count)
        segment = self.segment(slice(len(carried)), last)
        kept = [stored(jnp.where(allowed, a, 0)) for a in segment[:4]]
        segment = Segment._make([*kept, *segment[4:]])
        carried = jnp.where(allowed[:, None], carried, 2 * NEGLIGIBLE)
        level, line = (carried + self.log_fit(rss, length) for rss in segment[:2])
        if shift is None:
            shift = (line := stored(line)).max(0)
        level, line = (
            factor[:, None] * jnp.exp(exponent - shift)
            for factor, exponent in zip(segment[2:4], (level, line), strict=True)
        )
        return level, line, shift, segment

    def stages(self) -> list[Array]:
        """The places of segments' last values, in runs."""
        bounds = [len(self.time) * stage // STAGES for stage in range(STAGES + 1)]
        return [jnp.arange(*run) for run in itertools.pairwise(bounds)]


class Forward(NamedTuple):
    """For 0 to all of the values.

    Attributes:
        carried: ln F with the odds of a change, and that part of the next segment's log
            determinant which depends on its start.
        log_sum: Of the `terms` that end there.
        means: Of the number of segments and of their total rss, if they are wanted.
    """

    carried: Array
    log_sum: Array
    means: tuple[Array, ...]


def _forward(sums: Sums, with_means: bool) -> tuple[Forward, Array]:
    """And ln F of the whole record."""
    length, lanes = len(sums.time), sums.lanes
    zeros = jnp.zeros((length + 1, *sums.precision.shape))

    def extend(size: int, so_far: Forward, last: Array) -> tuple[Forward, None]:
        level, line, shift, segment = sums.terms(so_far.carried[:size], last)
        terms, means = stored(level + line), []
        total = jnp.maximum(terms.sum(0), 1e-300)
        if with_means:
            segments, rss = (a[:size] for a in so_far.means)
            gain = (segment.level_rss - segment.line_rss)[:, None]
            weighed = (
                terms * (segments + 1),
                terms * (rss + segment.level_rss[:, None]) - line * gain,
            )
            means = [stored(one).sum(0) / total for one in weighed]
        log_sum = jnp.maximum(shift + jnp.log(total), NEGLIGIBLE)
        log_det = sums.log_dets[last] - sums.log_dets[jnp.minimum(last + 1, length - 1)]
        found = Forward(log_sum + lanes.log_odds - log_det / 2, log_sum, tuple(means))
        return jax.tree.map(lambda a, new: a.at[last + 1].set(new), so_far, found), None

    found, size = Forward(zeros.at[1:].set(NEGLIGIBLE), zeros, (zeros, zeros) * with_means), 0
    for lasts in sums.stages():
        found, _ = jax.lax.scan(partial(extend, size := size + len(lasts)), found, lasts)
    return found, _at_end(lanes, found.log_sum) - sums.log_dets[-1] / 2


def _at_end(lanes: Lanes, array: Array) -> Array:
    return jnp.take_along_axis(array, jnp.asarray(lanes.count)[None, None], 0)[0]


def survey(lanes: Lanes, precision: Float[Array, " lane"], own: bool) -> dict[str, Array]:
    """Kernel: the `log_evidence`, and the mean number of `segments` and total `rss`."""
    found, log_evidence = _forward(Sums(lanes, precision[None], own), True)
    segments, rss = (_at_end(lanes, one)[0] for one in found.means)
    return {"log_evidence": log_evidence[0], "segments": segments, "rss": rss}


def posterior(
    lanes: Lanes, precision: Float[Array, "lane precision"], own: bool, counts: int
) -> dict[str, Array]:
    """Kernel: the `log_evidence` [lane, precision]; given each, the chance of 0 to `counts` - 1 or
    more `changes`; and over them all, the chance of a `change` at each time."""
    sums = Sums(lanes, precision.T, own)
    (forward, log_evidence), size = _forward(sums, False), len(sums.time)

    def hand_down(carry: tuple[Array, Array], last: Array) -> tuple[tuple, Array]:
        """`starts` [start, k] is the chance of a segment there with k after it."""
        starts, here = carry
        ends = jnp.concatenate([0 * here[:1], here[:-2], here[-2:].sum(0, keepdims=True)])
        ends = stored(ends.at[0].set(1.0 * (last + 1 == lanes.count)))
        level, line, *_ = sums.terms(
            forward.carried[: len(starts)], last, forward.log_sum[last + 1]
        )
        starts += stored(level + line)[:, None] * ends
        return (starts, starts[last]), starts[last].sum(0)

    starts, change = jnp.zeros((size, counts, *precision.T.shape)), list[Array]()
    here = starts[0]
    for lasts in reversed(sums.stages()):
        (starts, here), some = jax.lax.scan(hand_down, (starts[:size], here), lasts, reverse=True)
        size, change = size - len(lasts), [some, *change]
    log_evidence += 0 if own else lanes.count / 2 * jnp.log(precision.T)
    shares = jnp.concatenate(change).at[0].set(0) * jax.nn.softmax(log_evidence, 0)
    return {"log_evidence": log_evidence.T, "changes": here.T, "change": shares.sum(1).T}


def unbroken(
    record: Record,
    nodes: Nodes,
    roughness: Array,
    level_variance: Array,
    line_share: Array,
    own: bool,
) -> dict[str, Array]:
    """Kernel: the `log_evidence` of a single segment, in any noise."""

    def one(record: Record, nodes: Nodes, roughness: Array, level_variance: Array) -> Array:
        def at(some: Nodes) -> Array:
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
            fit = _log_own_fit(rss, count, precision) if own else common
            return (
                log_sum_exp(fit, 0, jnp.stack(segment[2:4]))
                - regression.log_det / 2
                + some.log_weight
            )

        return log_sum_exp(in_turns(at, nodes))

    return {"log_evidence": over_series(one, record, nodes, roughness, level_variance)}
