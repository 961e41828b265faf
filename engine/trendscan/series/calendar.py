"""The months of a time axis in calendar years, and which of them a series covers."""

from functools import cached_property

import numpy as np

COVERAGE = 0.8  # of a month's values, for the month to count
MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


class Calendar:
    """Increasing times in years. A model's calendar has a fixed number of `days_in_year`.

    Attributes:
        years: Those that hold a time.
        days: [year, month].
        cell: Each time's place in the flattened [year, month].
    """

    def __init__(self, time: np.ndarray, days_in_year: int | None = None) -> None:
        self.time, whole = time, np.floor(time + 1e-9).astype(np.int64)
        self.years, row = np.unique(whole, return_inverse=True)
        leap = (self.years % 4 == 0) & ((self.years % 100 != 0) | (self.years % 400 == 0))
        leap = leap if days_in_year is None else np.full_like(leap, days_in_year == 366)
        self.days = MONTH_DAYS + np.outer(leap, np.arange(12) == 1)
        if days_in_year == 360:
            self.days = np.full_like(self.days, 30)
        ends = self.days.cumsum(1)
        day = (time - whole) * ends[row, -1] + 1e-6
        month = sum(day >= ends[row, month] for month in range(11))
        # Monthly data date February by 1/12, which in daily data is a time on 31 January.
        twelfths = np.flatnonzero(np.abs(12 * (time - whole) - 1) < 1e-8)
        day_before = time[twelfths] - 1 / ends[row[twelfths], -1]
        is_daily = np.abs(time[np.searchsorted(time, day_before - 1e-9)] - day_before) < 1e-9
        self.cell = 12 * row + month
        self.cell[twelfths[~is_daily]] = 12 * row[twelfths[~is_daily]] + 1

    @cached_property
    def is_monthly(self) -> bool:
        """Whether no month has two times."""
        return bool(np.diff(self.cell).all())

    def seasons(self, months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The years in which a season ends, and its cells [year, month], or -1 where absent."""
        earlier = np.arange(len(months)) < months.argmin()
        ends = np.union1d(self.years, self.years + earlier.any())
        wanted = ends[:, None] - earlier
        rows = np.searchsorted(self.years, wanted).clip(max=len(self.years) - 1)
        return ends, np.where(self.years[rows] == wanted, 12 * rows + months, -1)

    def own_times(self, seen: np.ndarray) -> np.ndarray:
        """A series' times as `dates_to_years` would give them if it were alone."""
        row, month = np.divmod(self.cell[seen], 12)
        if np.diff(row).all():
            return self.years[row]
        by_month = np.diff(self.cell[seen]).all()
        return (12 * self.years[row] + month) / 12 if by_month else self.time[seen]


class Sampling:
    """How often one series was observed, in each stretch of it. Arrays are [year, month]."""

    def __init__(self, calendar: Calendar, seen: np.ndarray) -> None:
        self.calendar, self.seen = calendar, seen
        self.counts = np.bincount(calendar.cell[seen], minlength=calendar.days.size).reshape(-1, 12)

    @cached_property
    def steps(self) -> np.ndarray:
        """Each year's median gap in days, where a neighbouring year bears it out."""
        row, time = self.calendar.cell[self.seen] // 12, self.calendar.time[self.seen]
        inside = np.diff(row) == 0
        row, gaps = row[1:][inside], np.diff(time)[inside]
        rows, starts, sizes = np.unique(row, return_index=True, return_counts=True)
        own = gaps[np.lexsort((gaps, row))][starts + (sizes - 1) // 2]
        own = own * self.calendar.days[rows].sum(1)
        if len(rows) > 1:
            own = np.median([own, np.r_[own[1], own[:-1]], np.r_[own[1:], own[-2]]], 0)
        places = np.arange(len(self.counts))
        return np.interp(places, rows, own) if len(rows) else np.full(len(places), np.nan)

    def expected(self, steps: np.ndarray | None = None) -> np.ndarray:
        """How many values a whole month holds."""
        return self.calendar.days / (self.steps if steps is None else steps)[:, None]

    def covered(self, share: float | np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
        """The months that have this share of their values."""
        expected = self.expected(steps)
        enough = self.counts >= np.fmax(np.floor(share * expected + 1e-3), 1)
        # Monthly dates may stray into the next month.
        monthly = (np.abs(expected.sum(1) - 12) < 1.5) & (self.counts.sum(1) == 12)
        return enough | (monthly & ((self.counts > 0).sum(1) >= 11))[:, None]


def patterns(values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows that have the same gaps, with where they have values. Empty rows are left out."""
    seen, groups = ~np.isnan(values), dict[bytes, list[int]]()
    for row, packed in enumerate(np.packbits(seen, 1)):
        groups.setdefault(packed.tobytes(), []).append(row)
    return [(np.array(rows), seen[rows[0]]) for rows in groups.values() if seen[rows[0]].any()]
