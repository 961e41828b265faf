"""Which of a batch's trends are chance, given that its series may share their weather."""

import numpy as np

from trendscan.analyses.verdicts import CONVINCING

MOST_TIMES = 256  # a longer record is summed into so many periods
SHARES = (np.arange(500) + 0.5) / 500  # of trendless series


class SharedNoise:
    """The correlations between series' departures from their own lines.

    Attributes:
        sizes: The eigenvalues of the matrix of them, with weights that add up to 1.
    """

    def __init__(self, time: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        seen = ~np.isnan(values)
        time, values = (
            np.where(seen, a - np.mean(a + 0 * values, 1, where=seen, keepdims=True), 0)
            for a in (time - time.mean(), values / np.nanmax(np.abs(values), 1, keepdims=True))
        )
        slopes = (time * values).sum(1) / (time * time).sum(1)
        starts = np.arange(0, seen.shape[1], -(-seen.shape[1] // MOST_TIMES))
        residuals = np.add.reduceat(values - slopes[:, None] * time, starts, 1)
        residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-9)
        self.weights, self.periods = weights / weights.sum(), len(starts)
        self.sizes = np.linalg.eigvalsh(residuals.T @ (self.weights[:, None] * residuals)).clip(0)

    def worth(self, count: int) -> float:
        """Of one among `count` series. Evidence is correlated about as the noise's square is."""
        own = self.weights @ self.weights
        if own > 0.9:
            return 1.0
        squared = (self.sizes @ self.sizes - own) / (1 - own)
        return 1 / (1 + (count - 1) * max(squared - 1 / max(self.periods - 2, 1), 0))

    def field_p_value(self, mean_square: float) -> float:
        """The chance of so large a mean of squared Normal scores with these correlations.

        That mean is a sum of chi-squares, whose tail is a saddlepoint's (Kuonen 1999).
        """
        from scipy.optimize import brentq
        from scipy.special import ndtr

        if mean_square < 1e-3 or self.sizes.sum() < 0.5:  # no score, or no noise to measure
            return 1.0 if mean_square < 1e-3 else np.nan
        sizes = self.sizes / self.sizes.sum()
        mean_square += 1e-3 * (abs(mean_square - 1) < 5e-4)  # where the formula is 0 / 0
        ends = -len(sizes) / mean_square, (1 - 1e-15) / (2 * sizes[-1])
        target = min(mean_square, 1e12)
        tilt = brentq(lambda s: (sizes / (1 - 2 * s * sizes)).sum() - target, *ends, xtol=1e-15)
        w = np.sign(tilt) * np.sqrt(2 * tilt * target + np.log1p(-2 * tilt * sizes).sum())
        v = tilt * np.sqrt(2 * ((sizes / (1 - 2 * tilt * sizes)) ** 2).sum())
        return float(ndtr(-w - np.log(v / w) / w))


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
