"""Series with dates finer than a year, each brought to the times that suit its own sampling."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from trendscan.series.annual import annual_means, complete_monthly, in_stretches
from trendscan.series.calendar import Calendar, Sampling, patterns
from trendscan.series.cycle import SHORTEST_SPAN, without_cycle
from trendscan.series.seasons import season_words
from trendscan.years import filled_axis

OFTEN = 1.5  # values a year, from which they are taken to follow a seasonal cycle
TOO_BRIEF = (
    "under two years of values, too few to tell a seasonal cycle from a trend, were left out"
)
Blocks = Iterable[tuple[np.ndarray, np.ndarray]]


class Resampled:
    """All of a batch's rows on the union of their new times.

    Attributes:
        treatments: How many series had each thing done to them.
    """

    def __init__(self, calendar: Calendar, blocks: Blocks, rows: int, annual: bool) -> None:
        self.treatments: Counter[str] = Counter()
        self._rows, self._left_out, self._single = rows, 0, 0
        parts = [part for block in blocks for part in self._parts(calendar, *block, annual)]
        parts = [part for part in parts if len(part[1])]
        times = [time for _, time, _ in parts] or [calendar.years]
        observed = np.unique(np.concatenate(times))
        filled = filled_axis(observed)
        is_sparse = filled.dtype.kind == "f" and len(filled) > 2 * len(observed)
        self.time = observed if is_sparse else filled
        self.values = np.full((rows, len(self.time)), np.nan)
        for positions, time, values in parts:
            self.values[np.ix_(positions, np.searchsorted(self.time, time - 1e-9))] = values

    def _parts(
        self, calendar: Calendar, positions: np.ndarray, values: np.ndarray, annual: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some positions in the batch, their new times, and their values at those."""
        if annual and calendar.is_monthly:
            rows, means, left_out = complete_monthly(calendar, values)
            self.treatments += Counter({_averaging(np.arange(12), False): len(rows)})
            self._left_out += left_out
            known = ~np.isnan(means).all(0)
            yield positions[rows], calendar.years[known], means[:, known]
            positions, values = np.delete(positions, rows), np.delete(values, rows, 0)
        for rows, seen in patterns(values):
            yield positions[rows], *self._own(calendar, seen, values[np.ix_(rows, seen)], annual)

    def _own(
        self, calendar: Calendar, seen: np.ndarray, values: np.ndarray, annual: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        time, series = calendar.own_times(seen), len(values)
        if time.dtype.kind == "i":
            self.treatments["at most one value a year was dated by its year"] += series
            return time, values
        sampling = Sampling(calendar, seen)
        if annual and (means := annual_means(sampling, values)):
            self.treatments[_averaging(means.months, means.partial)] += series
            self._left_out += values.size - means.used
            self._single += means.single
            return means.years, means.values
        per_year = sampling.counts.sum(1)
        is_often = len(time) >= OFTEN * np.count_nonzero(per_year)
        if not (is_often or in_stretches(per_year > 1, per_year > 0).any()):
            self.treatments["every value was kept on its own date"] += series
            return time, values
        if time[-1] - time[0] < SHORTEST_SPAN:
            self.treatments[TOO_BRIEF] += series
            return time[:0], values[:, :0]
        self.treatments["every value was kept on its own date, less any seasonal cycle"] += series
        return time, without_cycle(time, values)

    @property
    def note(self) -> str:
        notes = [
            what if self._rows == 1 else f"in {count:,} series, {what}"
            for what, count in self.treatments.most_common()
        ]
        if len(notes) > 5:
            others = sum(count for _, count in self.treatments.most_common()[4:])
            notes[4:] = [f"{others:,} series were sampled in other ways"]
        if self._single:
            notes.append(f"years with one value, taken for their mean: {self._single:,}")
        if self._left_out:
            notes.append(
                f"values left out, in incomplete years or other months: {self._left_out:,}"
            )
        return "; ".join(notes)


def _averaging(months: np.ndarray, partial: bool) -> str:
    period = "calendar years" if len(months) == 12 else f"seasons of {season_words(months)}"
    if months[0] > months[-1]:
        period += ", each dated by its end"
    if partial:
        return f"anomalies were averaged into {period}, which needed three quarters of their months"
    return f"values were averaged into complete {period}"
