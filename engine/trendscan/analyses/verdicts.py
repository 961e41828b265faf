"""From Bayes factors for a trend to verdicts."""

import math

import numpy as np
import xarray as xr

CONVINCING = math.log(3)
VERDICTS = np.array(["no trend", "inconclusive", "trend"])


def side[Values: (np.ndarray, xr.Variable)](log_factor: Values) -> Values:
    """1 for a trend, -1 for none, and 0 where the evidence is inconclusive."""
    return (log_factor > CONVINCING).astype(int) - (log_factor < -CONVINCING)
