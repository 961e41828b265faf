"""Rules that declare a trend, for `power`."""

from trendscan.studies.detectors import (
    BayesFactor,
    Custom,
    KnownNoise,
    LeastSquares,
    MannKendall,
    Surge,
    Upticks,
)

__all__ = ["BayesFactor", "Custom", "KnownNoise", "LeastSquares", "MannKendall", "Surge", "Upticks"]
