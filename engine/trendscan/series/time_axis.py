"""The times that a batch's series share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MAX_LENGTH = 2_000_000
ANNUAL_STEP = 0.75  # years, below which sampling is finer than annual
ADJACENT = 1.5  # steps, beyond which there is a gap between two values


def median_gaps(gaps: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The step of each row of times. Its gaps are sorted, with NaN after the first `counts - 1`."""
    rows = np.arange(len(gaps))
    return (gaps[rows, (counts - 2) // 2] + gaps[rows, (counts - 1) // 2]) / 2


@dataclass(frozen=True)
class TimeAxis:
    """Increasing times, in years if they were given as dates, and what else is known at each.

    Attributes:
        covariates: [time, covariate].
        errors: The stated standard errors of the one series that is analysed on this axis.
    """

    values: np.ndarray
    is_calendar: bool = False
    covariates: np.ndarray | None = None
    errors: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def covariate_count(self) -> int:
        return 0 if self.covariates is None else self.covariates.shape[1]

    @cached_property
    def step(self) -> float:
        if len(self) < 2:
            return 1.0
        return float(median_gaps(np.sort(np.diff(self.values))[None], np.array([len(self)]))[0])

    @cached_property
    def adjacent(self) -> np.ndarray:
        """False where times are missing from the axis: that is a gap as much as a NaN is."""
        return np.diff(self.values) <= ADJACENT * self.step

    def earlier(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each value's last observed one and the time since it, and each row's own step."""
        seen = ~np.isnan(values)
        last = np.maximum.accumulate(seen * np.arange(len(self)), 1)[:, :-1]
        before = np.take_along_axis(values, last, 1)
        gaps = np.where(
            seen[:, 1:] & ~np.isnan(before), self.values[1:] - self.values[last], np.nan
        )
        return before, gaps, median_gaps(np.sort(gaps, 1), np.maximum(seen.sum(1), 2))

    def within_years(self, values: np.ndarray) -> np.ndarray:
        """Which rows have dates that are finer than annual."""
        if not self.is_calendar or self.values.dtype.kind == "i" or len(self) < 2:
            return np.zeros(len(values), bool)
        return self.earlier(values)[2] < ANNUAL_STEP

    def pairs(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each value but the first: the one before, and whether they are a step apart.

        A row that is sparser than the axis has a step of its own.
        """
        before, missing = values[:, :-1], np.isnan(values)
        if not missing.any() or len(self) < 2:
            return before, self.adjacent
        even = np.ptp(np.diff(self.values)) <= 1e-9 * self.step
        in_a_row = np.count_nonzero(~(missing[:, 1:] | missing[:, :-1]), 1)
        counts = len(self) - np.count_nonzero(missing, 1)
        sparse = ~even | ((2 * in_a_row < counts) & (counts > 2))
        if not sparse.any():
            return before, self.adjacent
        before, adjacent = before.copy(), np.tile(self.adjacent, (len(values), 1))
        before[sparse], gaps, steps = self.earlier(values[sparse])
        adjacent[sparse] = gaps <= ADJACENT * steps[:, None]
        return before, adjacent

    def continued(self, length: int) -> np.ndarray:
        """The first `length` times, carried on by steps beyond the last."""
        return np.concatenate([self.values[:length], self._after(-1, length - len(self) + 1)[1:]])

    def filled(self, values: np.ndarray) -> tuple["TimeAxis", np.ndarray]:
        """One series with a NaN wherever an even axis skips a step."""
        places = (self.values - self.values[0]) / self.step
        even = np.allclose(places, places.round(), rtol=0, atol=1e-3)
        if not (even and len(self) <= places[-1] < MAX_LENGTH):
            return self, values
        filled = np.full(round(places[-1]) + 1, np.nan)
        filled[places.round().astype(int)] = values
        return TimeAxis(self._after(0, len(filled)), self.is_calendar), filled

    def _after(self, place: int, count: int) -> np.ndarray:
        step = int(self.step) if self.step % 1 == 0 else self.step
        return self.values[place] + step * np.arange(count)
