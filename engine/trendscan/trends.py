"""What a trend model of your own is made from."""

from trendscan.marginal.trend import Landmarks, TrendModel
from trendscan.spec import POSITIVE, REAL, swept

__all__ = ["POSITIVE", "REAL", "Landmarks", "TrendModel", "swept"]
