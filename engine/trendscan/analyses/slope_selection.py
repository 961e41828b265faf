"""The slopes between pairs that have given ranks, on a CPU, without listing every pair.

Sort the values less a trial slope times time. A pair is then out of its order in time just if its
slope is below the trial's, so counting those pairs ranks the trial. The pairs whose slopes are
nearest to it lie within a few places of each other, and only they are listed.

Rows have their gaps at the end, in time too. `ranks` [row, 2] are equal or adjacent, from 1.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trendscan.marginal.pair_slopes import pair_changes

PLACE_BITS = 12  # of a sorted number, which hold its place in time
LONGEST = 2**PLACE_BITS
WIDTHS = (6, 16, 48)  # places within which pairs are listed, at each trial after the first
NORMAL_DENSITY = 0.44  # of slopes at their median, times the values' IQR over the times' sd
LISTED_FLOATS = 2**18


def slopes_at(time: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """[row, wanted]: the mean of the slopes at `ranks` [row, wanted, 2]."""
    found = np.full(ranks.shape[:2], np.nan)
    if widths := [width for width in WIDTHS if 7 * width < values.shape[1]]:
        with np.errstate(all="ignore"):  # a row that goes astray is left for the whole list
            rows = _Rows(time, values)
            for column in range(ranks.shape[1]):
                found[:, column] = rows.searched(ranks[:, column], widths)
    (left,) = np.nonzero(np.isnan(found).any(1))
    for start in range(0, len(left), step := max(1, 2 * LISTED_FLOATS // values.shape[1] ** 2)):
        some = left[start : start + step]
        slopes = pair_changes(values[some]) / pair_changes(time[some] if len(time) > 1 else time)
        for column in range(ranks.shape[1]):
            found[some, column] = _selected(slopes, ranks[some, column]).mean(1)
    return found


class _Rows:
    """`latest` holds the last trial's slope, the pairs below it, and their rate of increase."""

    def __init__(self, time: np.ndarray, values: np.ndarray) -> None:
        self.time, self.values = np.ascontiguousarray(np.broadcast_to(time, values.shape)), values
        real = ~np.isnan(time)
        counts, self.span = real.sum(1), np.fmax.reduce(time, 1) - time[:, 0] + 0 * values[:, 0]
        from_start = np.where(real, time - time[:, :1], 0)
        about = real * (from_start - (from_start.sum(1) / counts)[:, None])
        self.about, self.risen = np.broadcast_to(about, values.shape), values - values[:, :1]
        self.reach = np.fmax.reduce(np.abs(self.risen), 1)
        norm, pairs = np.vecdot(about, about), counts * (counts - 1) / 2 + 0 * self.span
        self.crowding = NORMAL_DENSITY * pairs * np.sqrt(norm / counts)
        line = np.vecdot(about, self.risen if real.all() else np.where(real, self.risen, 0)) / norm
        self.counts = np.broadcast_to(counts, len(values))
        self.latest = np.stack([line, pairs / 2, np.inf + 0 * line])

    def searched(self, ranks: np.ndarray, widths: list[int]) -> np.ndarray:
        """NaN where it is not settled."""
        found, rows = np.full(len(ranks), np.nan), np.arange(len(ranks))
        for width in (0, *widths):  # the first trial only aims the next
            slope, below, density = self.latest[:, rows]
            slope = slope + (ranks[rows].mean(1) - 0.5 - below) / density
            rest, places, rounding = self._sorted(rows, slope)
            lower, upper = np.take_along_axis(rest, self.counts[rows, None] * [1, 3] // 4, 1).T
            below = _inversions(places) if width else _about_inversions(places, self.counts[rows])
            self.latest[:, rows] = slope, below, self.crowding[rows] / (upper - lower)
            if not width:
                continue
            pair = self._within(width, rows, places, ranks[rows] - below[:, None])
            # No pair beyond the width may change its order on the way from the trial to these.
            room = np.fmin.reduce(rest[:, width + 1 :] - rest[:, : -width - 1], 1, initial=np.inf)
            settled = np.abs(pair - slope[:, None]).max(1) * self.span[rows] + rounding < room
            found[rows[settled]] = pair[settled].mean(1)
            if not len(rows := rows[~settled]):
                break
        return found

    def _sorted(self, rows: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, ...]:
        """What `slope` leaves, in order; where each came from; and a bound on their rounding."""
        shift = self.reach[rows] + np.abs(slope) * self.span[rows]
        rest = self.risen[rows] - slope[:, None] * self.about[rows]
        rest += 2 * shift[:, None]
        keys = rest.view(np.int64)  # positive floats sort as their bits do, and NaN last
        keys &= 2**63 - LONGEST
        keys |= np.arange(rest.shape[1])
        keys.sort(1)
        return rest, keys & (LONGEST - 1), shift * 2.0 ** (PLACE_BITS - 47)

    def _within(
        self, width: int, rows: np.ndarray, places: np.ndarray, ranks: np.ndarray
    ) -> np.ndarray:
        """The slopes at these ranks from the trial's, among pairs up to `width` places apart."""
        length = places.shape[1]
        flat, changes = places + length * rows[:, None], []
        for given in (self.values, self.time):
            padded = np.full((len(rows), length + width), np.nan)
            padded[:, :length] = given.take(flat)
            later = sliding_window_view(padded[:, 1:], length, 1)
            changes.append((later - padded[:, None, :length]).reshape(len(rows), -1))
        reversed_pairs = np.bitwise_count(np.packbits(changes[1] < 0, 1)).sum(1, np.int64)
        return _selected(np.divide(*changes, out=changes[0]), ranks + reversed_pairs[:, None])


def _inversions(places: np.ndarray) -> np.ndarray:
    """The pairs out of order in each permutation. The places met so far are held as bits."""
    found = np.full(len(places), -places.shape[1])
    for first in range(0, places.shape[1], 64):
        bit = places - first
        met = np.uint64(1) << bit.view(np.uint64)  # 0 for a place outside this word
        met.cumsum(1, out=met)
        met >>= np.maximum(bit, 0, out=bit).view(np.uint64)
        found += np.bitwise_count(met).sum(1, np.int32)
    return found


def _about_inversions(places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Where there is little trend, Kendall's tau is near two thirds of Spearman's rho."""
    order = np.arange(places.shape[1])
    return counts * (counts - 1) / 12 + 2 * (order @ order - places @ order) / (counts + 1)


def _selected(slopes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """[row, 2], or NaN for ranks outside the list. Padding brings every row's to one place."""
    count, upper = slopes.shape[1], ranks[:, 1]
    inside = (ranks[:, 0] >= 1) & (upper <= count)
    place = int(upper.max(where=inside, initial=2))
    extra = np.arange(place - upper.min(where=inside, initial=place))
    padded = np.empty((len(slopes), count + len(extra)))
    np.fmin(slopes, np.inf, out=padded[:, :count])
    padded[:, count:] = np.where(extra < (place - upper)[:, None], -np.inf, np.inf)
    padded.partition(place - 1)
    high = padded[:, place - 1]
    low = np.where(ranks[:, 0] < upper, padded[:, : place - 1].max(1), high)
    return np.where(inside[:, None], np.c_[low, high], np.nan)
