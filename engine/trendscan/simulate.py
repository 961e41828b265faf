"""Sources of synthetic and resampled series, for `power` and `sensitivity`."""

from trendscan.montecarlo.sources.bernoulli import Bernoulli
from trendscan.montecarlo.sources.bootstrap import Bootstrap
from trendscan.montecarlo.sources.control import Control
from trendscan.montecarlo.sources.counts import Counts
from trendscan.montecarlo.sources.curves import Hinge, Step, Trend
from trendscan.montecarlo.sources.custom import Custom
from trendscan.montecarlo.sources.network import Network

__all__ = [
    "Bernoulli",
    "Bootstrap",
    "Control",
    "Counts",
    "Custom",
    "Hinge",
    "Network",
    "Step",
    "Trend",
]
