"""Rows with gaps as compact, centred records, in groups that can share a compiled program."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trendscan.marginal import noise
from trendscan.marginal.comparison import Nodes
from trendscan.marginal.noise import Record
from trendscan.runtime.job import Along, Arrays, pad, padded_length
from trendscan.studies.study import assembled

CHUNK_FLOATS = 2**21  # candidates times nodes that one series holds at once


class Group(NamedTuple):
    """Series that share a padded length and a rule for integrating over rho.

    In `record`, time is less `origin`, and values are less `level` and in multiples of `unit`.
    `columns` says where each value came from. Arrays that every series shares have one row.
    """

    record: Record
    origin: np.ndarray
    level: np.ndarray
    unit: np.ndarray
    columns: np.ndarray
    spacing: Any  # one kind; in `_compact`'s ungrouped rows, a kind for each

    @property
    def size(self) -> int:
        return len(self.record.values)

    @property
    def length(self) -> int:
        return self.record.values.shape[1]

    @property
    def counts(self) -> np.ndarray:
        return np.asarray(self.record.count)

    def record_input(self) -> Any:
        """The record for a job: cut along `series`, except for what the series share."""
        time, values, count, step = self.record
        if len(time) == 1:
            return Record(time[0], Along("series", values), count[0], step[0])
        return Along("series", self.record)

    def rho_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        nodes = noise.node_count(int(self.counts[0]), self.spacing)
        return noise.rho_nodes(nodes, self.spacing)

    def nodes(self, rho: np.ndarray | None, candidates: int) -> Nodes:
        """Nodes [1, setting or 1, chunk, node]. A NaN in `rho`, or None, integrates it out."""
        rho = np.array([np.nan]) if rho is None else rho
        decay, log_weight = noise.decay_of(rho)[:, None], np.zeros((len(rho), 1))
        if np.isnan(rho).any():
            decays, log_weights = self.rho_nodes()
            only_first = np.where(np.arange(len(decays)), noise.NEGLIGIBLE, 0)
            log_weight = np.where(np.isnan(decay), log_weights, only_first)
            decay = np.where(np.isnan(decay), decays, decay)
        count, width = decay.shape[1], max(1, CHUNK_FLOATS // candidates)
        width = count if count <= width else 2 ** int(math.log2(width))
        total, shape = -(-count // width) * width, (1, len(rho), -1, width)
        padded = pad(decay, total), pad(log_weight, total, noise.NEGLIGIBLE)
        return Nodes(*(array.reshape(shape) for array in padded))


def per_case(tree: Any) -> Any:
    """Mark leaves [series or 1, setting or 1, ...] for a job over those two axes."""
    return Along("series setting", tree, shared=True)


def spacing_of(gaps: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's median gap and kind of spacing. Gaps after the first `counts - 1` are NaN."""
    ordered, rows = np.sort(gaps, 1), np.arange(len(gaps))
    step = (ordered[rows, (counts - 2) // 2] + ordered[rows, (counts - 1) // 2]) / 2
    steps = ordered / step[:, None]
    uneven = np.fmax.reduce(np.abs(steps - steps.round()), 1) > 1e-6
    spacing = np.where(uneven, noise.JITTERED, noise.WHOLE_STEPS)
    # Gaps far above the step sharpen the integrand near rho = 1, as those below it do near 0.
    clustered = (steps[:, 0] < 0.499) | (np.fmax(steps, 0).sum(1) > 2 * counts)
    return step, np.where(clustered, noise.CLUSTERED, spacing)


def _compact(time: np.ndarray, values: np.ndarray, seen: np.ndarray, length: int) -> Group:
    """`seen` has one row if the rows all have the same gaps."""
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
    times, origin = noise.centred(times, counts)
    packed, level, unit = noise.standardised(packed, counts)
    return Group(Record(times, packed, counts, step), origin, level, unit, columns, spacing)


def groups_of(time: np.ndarray, values: np.ndarray) -> Iterator[tuple[Any, Group]]:
    """Yield each group with its rows. A series gets the same nodes as it would alone."""
    seen = ~np.isnan(values)
    if (seen == seen[0]).all():
        group = _compact(time, values, seen[:1], padded_length(int(seen[0].sum()), len(values)))
        yield slice(None), group._replace(spacing=int(group.spacing[0]))
        return
    counts = np.count_nonzero(seen, 1)
    complete = counts == len(time)
    if complete.sum() >= 64:  # enough to repay sharing their design
        for subset in map(np.flatnonzero, (complete, ~complete)):
            yield from ((subset[rows], group) for rows, group in groups_of(time, values[subset]))
        return
    whole = _compact(time, values, seen, padded_length(int(counts.max()), len(values)))
    spacings = np.asarray(whole.spacing)
    # A number and one of the three kinds of spacing pack into one integer, which sorts quickly.
    distinct, which = np.unique(3 * counts + spacings, return_inverse=True)
    pairs = [divmod(key, 3) for key in distinct.tolist()]
    rules = np.array([3 * noise.node_count(count, kind) + kind for count, kind in pairs])[which]
    for rule in np.unique(rules):
        rows = np.flatnonzero(rules == rule)
        # Keeping the longest length spares compilations, unless it would waste most of the work.
        longest = int(counts[rows].max())
        length = whole.length if 4 * longest > whole.length else padded_length(longest)
        record = Record(*(a[rows, :length] if a.ndim == 2 else a[rows] for a in whole.record))
        origin, level, unit = whole.origin[rows], whole.level[rows], whole.unit[rows]
        yield rows, Group(record, origin, level, unit, whole.columns[rows, :length], int(rule % 3))


def over_groups(time: np.ndarray, values: np.ndarray, compute: Callable[[Group], Arrays]) -> Arrays:
    computed = [(rows, compute(group)) for rows, group in groups_of(time, values)]
    return assembled(computed, len(values))
