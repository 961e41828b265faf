"""How many of a batch's trends are false, given that its series may share their weather."""

import threading

import numpy as np

from trendscan.analyses.verdicts import CONVINCING

MOST_TIMES = 256  # a longer record is summed into so many periods
SHARES = (np.arange(500) + 0.5) / 500  # of trendless series


class SharedNoise:
    """The mean squared correlation between series' departures from their own lines.

    It comes from one matrix over pairs of times, which blocks of series add to from any thread.
    """

    def __init__(self, time: np.ndarray) -> None:
        self.time = time - time.mean()
        self.starts = np.arange(0, len(time), -(-len(time) // MOST_TIMES))
        self.products, self.lock = np.zeros((len(self.starts),) * 2), threading.Lock()

    def add(self, values: np.ndarray) -> None:
        seen = ~np.isnan(values)
        time, values = (
            np.where(seen, a - np.mean(a + 0 * values, 1, where=seen, keepdims=True), 0)
            for a in (self.time, values / np.nanmax(np.abs(values), 1, keepdims=True))
        )
        slopes = (time * values).sum(1) / (time * time).sum(1)
        residuals = np.add.reduceat(values - slopes[:, None] * time, self.starts, 1)
        residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-9)
        with self.lock:
            self.products += residuals.T @ residuals

    def independent_share(self) -> float:
        """What one series is worth. Evidence is correlated about as the square of the noise is."""
        count = float(np.trace(self.products))
        if count < 1.5:
            return 1.0
        squared = (np.square(self.products).sum() - count) / (count * (count - 1))
        by_chance = 1 / max(len(self.starts) - 2, 1)
        return 1 / (1 + (count - 1) * max(squared - by_chance, 0))


def false_discovery_share(log_factors: np.ndarray, worth: float = 1.0) -> float:
    """The mean posterior probability of no trend among flagged series; 0 if none is flagged.

    The share of trendless series is uniform at first, and is learnt from the batch, in which each
    series counts for `worth`.
    """
    flagged = log_factors > CONVINCING
    if not flagged.any():
        return 0.0
    levels, which = np.unique(np.clip(log_factors, -12, 40).round(2), return_inverse=True)
    odds = SHARES[:, None] + (1 - SHARES[:, None]) * np.exp(levels)
    log_weights = worth * np.log(odds) @ np.bincount(which)
    trendless = np.exp(log_weights - np.logaddexp.reduce(log_weights)) @ (SHARES[:, None] / odds)
    return float(trendless[which[flagged]].mean())
