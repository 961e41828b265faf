"""Series with dates finer than a year, each brought to the times that suit its own sampling."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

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


@dataclass
class Tally:
    """What was done to some series.

    Attributes:
        observed: The union of their new times.
        treatments: How many series had each thing done to them.
    """

    observed: np.ndarray
    rows: int
    treatments: Counter[str] = field(default_factory=Counter)
    left_out: int = 0
    single: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            np.union1d(self.observed, other.observed),
            self.rows + other.rows,
            self.treatments + other.treatments,
            self.left_out + other.left_out,
            self.single + other.single,
        )

    def time(self, calendar: Calendar) -> np.ndarray:
        """The axis that the series share."""
        observed = self.observed if len(self.observed) else np.unique(calendar.years)
        filled = filled_axis(observed)
        is_sparse = filled.dtype.kind == "f" and len(filled) > 2 * len(observed)
        return observed if is_sparse else filled

    @property
    def note(self) -> str:
        notes = [
            what if self.rows == 1 else f"in {count:,} series, {what}"
            for what, count in self.treatments.most_common()
        ]
        if len(notes) > 5:
            others = sum(count for _, count in self.treatments.most_common()[4:])
            notes[4:] = [f"{others:,} series were sampled in other ways"]
        if self.single:
            notes.append(f"years with one value, taken for their mean: {self.single:,}")
        if self.left_out:
            notes.append(f"values left out, in incomplete years or other months: {self.left_out:,}")
        return "; ".join(notes)


class Resampled:
    """Some of a batch's rows, each on its own new times."""

    def __init__(self, calendar: Calendar, values: np.ndarray, annual: bool) -> None:
        self.tally = Tally(np.zeros(0, int), len(values))
        parts = self._parts(calendar, np.arange(len(values)), values, annual)
        self.parts = [part for part in parts if len(part[1])]
        times = [self.tally.observed, *(time for _, time, _ in self.parts)]
        self.tally.observed = np.unique(np.concatenate(times))

    def on(self, time: np.ndarray) -> np.ndarray:
        """The rows on an axis that has all their times."""
        placed = np.full((self.tally.rows, len(time)), np.nan)
        for rows, own, values in self.parts:
            placed[np.ix_(rows, np.searchsorted(time, own - 1e-9))] = values
        return placed

    def _parts(
        self, calendar: Calendar, positions: np.ndarray, values: np.ndarray, annual: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some of the rows, their new times, and their values at those."""
        if annual and calendar.is_monthly:
            rows, means, left_out = complete_monthly(calendar, values)
            self.tally.treatments += Counter({_averaging(np.arange(12), False): len(rows)})
            self.tally.left_out += left_out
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
            self.tally.treatments["at most one value a year was dated by its year"] += series
            return time, values
        sampling = Sampling(calendar, seen)
        if annual and (means := annual_means(sampling, values)):
            self.tally.treatments[_averaging(means.months, means.partial)] += series
            self.tally.left_out += values.size - means.used
            self.tally.single += means.single
            return means.years, means.values
        per_year = sampling.counts.sum(1)
        is_often = len(time) >= OFTEN * np.count_nonzero(per_year)
        if not (is_often or in_stretches(per_year > 1, per_year > 0).any()):
            self.tally.treatments["every value was kept on its own date"] += series
            return time, values
        if time[-1] - time[0] < SHORTEST_SPAN:
            self.tally.treatments[TOO_BRIEF] += series
            return time[:0], values[:, :0]
        self.tally.treatments["every value was kept on its own date, less any seasonal cycle"] += (
            series
        )
        return time, without_cycle(time, values)


def _averaging(months: np.ndarray, partial: bool) -> str:
    period = "calendar years" if len(months) == 12 else f"seasons of {season_words(months)}"
    if months[0] > months[-1]:
        period += ", each dated by its end"
    if partial:
        return f"anomalies were averaged into {period}, which needed three quarters of their months"
    return f"values were averaged into complete {period}"
