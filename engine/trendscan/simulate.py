"""Sources of synthetic and resampled series, for `power` and `sensitivity`."""

from trendscan.montecarlo.sources.bernoulli import Bernoulli
from trendscan.montecarlo.sources.bootstrap import Bootstrap
from trendscan.montecarlo.sources.curves import Hinge, Step, Trend

__all__ = ["Bernoulli", "Bootstrap", "Hinge", "Step", "Trend"]
