"""From Bayes factors for a trend to verdicts, for one series and over a batch."""

import math
from typing import Any

import numpy as np

CONVINCING = math.log(3)
VERDICTS = np.array(["no trend", "inconclusive", "trend"])


def side(log_factor: np.ndarray) -> np.ndarray:
    """1 for a trend, -1 for none, and 0 where the evidence is inconclusive."""
    return (log_factor > CONVINCING).astype(int) - (log_factor < -CONVINCING)


def false_discovery_share(log_factors: np.ndarray) -> Any:
    """The mean posterior probability of no trend among flagged series; 0 if none is flagged.

    The share of trendless series is learnt from the batch, under a Beta(2, 2) prior, by EM.
    """
    factors, share = np.exp(np.clip(log_factors, -300, 300)), 0.5
    for _ in range(1000):
        trendless = share / (share + (1 - share) * factors)
        share, before = (trendless.sum() + 1) / (len(factors) + 2), share
        if abs(share - before) < 1e-9:
            break
    flagged = log_factors > CONVINCING
    return trendless[flagged].sum() / max(flagged.sum(), 1)
