"""The times that a batch's series share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MAX_LENGTH = 2_000_000


def median_gaps(gaps: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The step of each row of times. Its gaps are sorted, with NaN after the first `counts - 1`."""
    rows = np.arange(len(gaps))
    return (gaps[rows, (counts - 2) // 2] + gaps[rows, (counts - 1) // 2]) / 2


@dataclass(frozen=True)
class TimeAxis:
    """Increasing times, in years if they were given as dates."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def step(self) -> float:
        if len(self) < 2:
            return 1.0
        return float(median_gaps(np.sort(np.diff(self.values))[None], np.array([len(self)]))[0])

    @cached_property
    def adjacent(self) -> np.ndarray:
        """False where times are missing from the axis: that is a gap as much as a NaN is."""
        return np.diff(self.values) <= 1.5 * self.step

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
        return TimeAxis(self._after(0, len(filled))), filled

    def _after(self, place: int, count: int) -> np.ndarray:
        step = int(self.step) if self.step % 1 == 0 else self.step
        return self.values[place] + step * np.arange(count)
