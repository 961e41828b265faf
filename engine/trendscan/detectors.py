"""Rules that declare a trend, for `power`."""

from trendscan.montecarlo.detectors.bayes_factor import BayesFactor
from trendscan.montecarlo.detectors.custom import Custom
from trendscan.montecarlo.detectors.known_noise import KnownNoise
from trendscan.montecarlo.detectors.least_squares import LeastSquares
from trendscan.montecarlo.detectors.mann_kendall import MannKendall
from trendscan.montecarlo.detectors.pooled import Pooled
from trendscan.montecarlo.detectors.seasonal import SeasonalMannKendall
from trendscan.montecarlo.detectors.serial import GLS, HamedRao, Pettitt, Prewhitened
from trendscan.montecarlo.detectors.surge import Surge
from trendscan.montecarlo.detectors.upticks import Upticks

__all__ = [
    "GLS",
    "BayesFactor",
    "Custom",
    "HamedRao",
    "KnownNoise",
    "LeastSquares",
    "MannKendall",
    "Pettitt",
    "Pooled",
    "Prewhitened",
    "SeasonalMannKendall",
    "Surge",
    "Upticks",
]
