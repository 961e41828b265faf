"""Rows with gaps as compact, centred records, sorted by the program that they can share."""

import math
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import jax
import numpy as np

from trendscan.errors import InputError
from trendscan.marginal import noise
from trendscan.marginal.noise import Nodes, Noise
from trendscan.marginal.record import Record, centred
from trendscan.marginal.stated_errors import log_ratios
from trendscan.runtime import tuning
from trendscan.runtime.job import Along, Arrays, Positions, assembled, pad, padded_length
from trendscan.series.time_axis import TimeAxis, median_gaps


class Rules(Enum):
    """How records whose noise has different rules of nodes share programs."""

    APART = auto()
    MIXED = auto()  # a modest batch is kept together, which spares compilations
    UNUSED = auto()  # the kernel brings its own nodes


class Layout(NamedTuple):
    """What a program needs to know of some records: `counts` has one entry if they share times.

    Records that do not share a rule for the noise's nodes have a `spacing` each.

    Attributes:
        extra_count: What a record's `effective_count` has beyond its count.
        log_ratios: Those that its stated errors' variance may have to the noise's.
    """

    counts: np.ndarray
    length: int
    spacing: Any
    extra_count: int = 0
    log_ratios: np.ndarray | None = None

    @property
    def node_count(self) -> int:
        return noise.node_count(int(self.counts.max()), self.spacing)

    def rule(self, given: Noise, node_count: int | None = None) -> Nodes:
        """The noise's nodes [setting or 1, node]. Its parameters are arrays [setting or 1, 1].

        With a `spacing` each, they are [series, setting or 1, node].
        """
        if np.ndim(self.spacing):
            return self._own_rules(given)
        if (longest := int(self.counts.max())) > given.LONGEST:
            raise InputError(
                f"y has {longest:,} values, and {type(given).__name__} noise takes up to "
                f"{given.LONGEST:,}; choose another noise, or average y into longer periods."
            )
        nodes = given.nodes(node_count or self.node_count, self.spacing)
        count = max(np.shape(leaf)[-1] for leaf in jax.tree.leaves(nodes))
        return jax.tree.map(lambda a: np.atleast_2d(a) + np.zeros(count), nodes)

    def _own_rules(self, given: Noise) -> Nodes:
        keys = _rule_keys(self.counts, self.spacing)
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        rules = [
            Layout(self.counts[[k]], self.length, int(self.spacing[k])).rule(given) for k in firsts
        ]
        most = max(rule.log_weight.shape[-1] for rule in rules)
        return jax.tree.map(lambda *a: np.stack(a)[which], *(_padded(one, most) for one in rules))

    def in_turns(self, nodes: Nodes, floats: int, fewest: int = 1) -> Nodes:
        """[series or 1, setting or 1, turn, node], where a model needs `floats` for each node."""
        count = max(nodes.log_weight.shape[-1], fewest)
        room = tuning.NODE_FLOATS / max(floats, nodes.noise.floats(self.length))
        width = int(max(1, room, min(8 * room, tuning.NARROW_TURN)))
        count = count if count <= 512 else -(-count // 256) * 256  # so that programs are few
        width = count if count <= width else 2 ** int(math.log2(width))
        padded = _padded(nodes, -(-count // width) * width)
        return jax.tree.map(lambda a: a.reshape(*(1, *a.shape)[-3:-1], -1, width), padded)

    def footprint(self, nodes: Nodes, floats: int) -> int:
        """For one series. Those with their own times each hold the noise's arrays too."""
        own = nodes.noise.floats(self.length) if len(self.counts) > 1 else 0
        return max(2 * floats, own) * (nodes.log_weight.shape[-1] + 2)


def _padded(nodes: Nodes, total: int) -> Nodes:
    log_weight = pad(np.asarray(nodes.log_weight), total, noise.NEGLIGIBLE)
    return Nodes(jax.tree.map(lambda a: pad(a, total), nodes.noise), log_weight)


def _rule_keys(counts: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    # A number and one of the three kinds of spacing pack into one integer, which sorts quickly.
    distinct, which = np.unique(3 * counts + spacings, return_inverse=True)
    pairs = [divmod(key, 3) for key in distinct.tolist()]
    return np.array([3 * noise.node_count(count, kind) + kind for count, kind in pairs])[which]


class Records(NamedTuple):
    """Series that share a `Layout`. `rows` and `columns` say where each value came from."""

    record: Record
    columns: np.ndarray
    layout: Layout
    rows: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.record.values)

    @property
    def input(self) -> Along:
        return Along("series", self.record, shared=True)


def spacing_of(gaps: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's median gap and kind of spacing. Gaps after the first `counts - 1` are NaN."""
    ordered = np.sort(gaps, 1)
    step = median_gaps(ordered, counts)
    steps = ordered / step[:, None]
    uneven = np.fmax.reduce(np.abs(steps - steps.round()), 1) > 1e-6
    spacing = np.where(uneven, noise.JITTERED, noise.WHOLE_STEPS)
    # Gaps far above the step sharpen the integrand near rho = 1, as those below it do near 0.
    clustered = (steps[:, 0] < 0.499) | (np.fmax(steps, 0).sum(1) > 2 * counts)
    return step, np.where(clustered, noise.CLUSTERED, spacing)


def _compact(
    time: np.ndarray, values: np.ndarray, seen: np.ndarray, length: int
) -> tuple[Record, np.ndarray, np.ndarray]:
    """The records, their columns and their spacings. `seen` has one row if they share it."""
    counts = np.count_nonzero(seen, 1)
    real = np.arange(length) < counts[:, None]
    columns = np.zeros(real.shape, np.intp)
    columns[real] = np.broadcast_to(np.arange(len(time)), seen.shape)[seen]
    np.maximum.accumulate(columns, 1, out=columns)
    if len(seen) == 1:
        packed = values.take(columns[0], 1)
    else:
        packed = values.take(columns + len(time) * np.arange(len(values))[:, None])
    times = time.astype(float)[columns]
    step, spacing = spacing_of(np.where(real[:, 1:], np.diff(times), np.nan), counts)
    from_mean, origin = centred(times, counts)
    record = Record(from_mean, packed, counts, step, origin, origin, origin).with_values(packed)
    return record, columns, spacing


def records_of(
    times: TimeAxis, values: np.ndarray, rules: Rules = Rules.APART
) -> Iterator[tuple[Positions, Records]]:
    """Yield some rows, and their records. A series gets the same nodes as it would alone."""
    for rows, (record, columns, layout, _) in _sorted(times.values, values, rules):
        if times.covariates is not None:
            record = record._replace(covariates=times.covariates[columns])
        if times.errors is not None:
            seen = columns[0, : layout.counts[0]]
            if (stated := times.errors[seen]).any():
                typical = np.median(stated[stated > 0], keepdims=True)
                record = record._replace(
                    errors=times.errors[columns] / typical, typical_error=typical
                )
                layout = layout._replace(log_ratios=log_ratios(values[0, seen], typical[0]))
        extra_count = int(record.effective_count[0] - record.count[0])
        layout = layout._replace(extra_count=extra_count)
        yield rows, Records(record, columns, layout, np.arange(len(values))[rows])


def _sorted(
    time: np.ndarray, values: np.ndarray, rules: Rules
) -> Iterator[tuple[Positions, Records]]:
    seen = ~np.isnan(values)
    if (seen == seen[0]).all():
        length = padded_length(int(seen[0].sum()), len(values))
        record, columns, spacings = _compact(time, values, seen[:1], length)
        layout = Layout(np.asarray(record.count), length, int(spacings[0]))
        yield slice(None), Records(record, columns, layout)
        return
    counts = np.count_nonzero(seen, 1)
    complete = counts == len(time)
    if complete.sum() >= tuning.MANY_SERIES:
        for subset in map(np.flatnonzero, (complete, ~complete)):
            yield from (
                (subset[rows], found) for rows, found in _sorted(time, values[subset], rules)
            )
        return
    widest = padded_length(int(counts.max()), len(values))
    whole, columns, spacings = _compact(time, values, seen, widest)
    if rules is Rules.UNUSED:
        yield slice(None), Records(whole, columns, Layout(counts, widest, spacings))
        return
    is_small = len(values) <= tuning.MODEST_SERIES and widest <= tuning.MODEST_LENGTH
    modest = is_small and rules is Rules.MIXED
    keys = spacings == noise.CLUSTERED if modest else _rule_keys(counts, spacings)
    for key in np.unique(keys):
        rows = np.flatnonzero(keys == key)
        # Keeping the longest length spares compilations, unless it would waste most of the work.
        longest = int(counts[rows].max())
        length = widest if 4 * longest > widest or modest else padded_length(longest)
        record = Record(
            *(a[rows, :length] if a.ndim == 2 else a[rows] for a in jax.tree.leaves(whole))
        )
        layout = Layout(counts[rows], length, spacings[rows] if modest else int(key % 3))
        yield rows, Records(record, columns[rows, :length], layout)


def over_records(
    times: TimeAxis,
    values: np.ndarray,
    compute: Callable[[Records], Arrays],
    rules: Rules = Rules.APART,
) -> Arrays:
    computed = [(rows, compute(records)) for rows, records in records_of(times, values, rules)]
    return assembled(computed, len(values))
