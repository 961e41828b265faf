"""Sources of synthetic and resampled series, for `power` and `sensitivity`."""

from trendscan.studies.bootstrap import Bootstrap
from trendscan.studies.sources import Bernoulli, Hinge, Step, Trend

__all__ = ["Bernoulli", "Bootstrap", "Hinge", "Step", "Trend"]
