"""Records finer than a year: annual means, and the seasonal cycle."""

import numpy as np

from trendscan.errors import InputError
from trendscan.series.time_axis import TimeAxis

MONTH_COVERAGE = 0.8  # of a month's daily or weekly values, for its year to count as complete
HARMONICS = 6  # spans every monthly mean


def is_finer_than_annual(time: np.ndarray) -> bool:
    return len(time) > 2 and TimeAxis(time).step < 0.75


def _per_year(time: np.ndarray) -> int:
    return max(2, round(1 / TimeAxis(time).step))


class AnnualMeans:
    """Averages complete calendar years; the others become gaps, or go if they are at an end."""

    def __init__(self, time: np.ndarray) -> None:
        per_year, nudged = _per_year(time), time + 1e-9
        parts = 12 if per_year > 13 else 1
        self.needed = int(MONTH_COVERAGE * per_year / 12) if parts == 12 else per_year
        self.parts = parts
        part, self.part_starts = np.unique(np.floor(nudged * parts), return_index=True)
        years, self.year_starts = np.unique(part // parts, return_index=True)
        complete = np.flatnonzero(self._complete(np.ones((1, len(time)), bool))[0])
        if not len(complete):
            raise InputError(
                f"y has about {per_year} values a year but no complete calendar year; give "
                "frequency='native' (--frequency native) to keep every value."
            )
        self.kept = slice(complete[0], complete[-1] + 1)
        self.time = years[self.kept].astype(np.int64)
        self.note = (
            f"about {per_year} values a year were averaged into complete calendar years, "
            f"{self.time[0]} to {self.time[-1]}; incomplete years were left out"
        )

    def _complete(self, seen: np.ndarray) -> np.ndarray:
        filled = np.add.reduceat(seen, self.part_starts, 1, dtype=int) >= self.needed
        return np.add.reduceat(filled, self.year_starts, 1, dtype=int) == self.parts

    def __call__(self, values: np.ndarray) -> np.ndarray:
        seen, starts = ~np.isnan(values), self.part_starts[self.year_starts]
        # Without this, rounding would tell years of 365 and 366 equal values apart.
        origin = np.fmin.reduce(values, 1, keepdims=True)
        totals = np.add.reduceat(np.fmax(values - origin, 0), starts, 1)  # a gap adds 0
        counts = np.add.reduceat(seen, starts, 1, dtype=int)
        return origin + (totals / np.where(self._complete(seen), counts, np.nan))[:, self.kept]


class Deseasonalised:
    """Subtracts annual harmonics, fitted together with a line so that a trend is not bent."""

    note = "every value was kept, and the seasonal cycle was removed"

    def __init__(self, time: np.ndarray) -> None:
        if time[-1] - time[0] < 1.9:
            raise InputError(
                "y spans under two years, too little to tell its seasonal cycle from a trend; "
                "give a longer record, or times as plain numbers to analyse it as it is."
            )
        self.time, per_year = time, _per_year(time)
        # Decimal years in files are rounded; the phase of a month is not.
        slots = np.round((time - time[0]) * per_year) / per_year
        phase = slots if per_year <= 12 and np.allclose(slots, time - time[0], atol=0.01) else time
        angles = 2 * np.pi * np.outer(phase % 1, np.arange(1, min(HARMONICS, per_year // 2) + 1))
        line = (time - time.mean()) / time.std()
        self.design = np.c_[np.ones(len(time)), line, np.cos(angles), np.sin(angles)]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        seen, design = ~np.isnan(values), self.design
        origin = np.fmin.reduce(values, 1, keepdims=True)
        gram = np.stack([(seen * column) @ design for column in design.T], 1)
        moments = np.where(seen, values - origin, 0) @ design
        coefficients = np.linalg.pinv(gram, 1e-10, hermitian=True) @ moments[..., None]
        return values - coefficients[:, 2:, 0] @ design[:, 2:].T
