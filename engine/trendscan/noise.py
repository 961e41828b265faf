"""Noises, for analyses and sources alike, and what a noise of your own is made from."""

from trendscan.marginal.noise import Noise, parameter
from trendscan.models.noise.ar1 import AR1
from trendscan.models.noise.ar2 import AR2
from trendscan.models.noise.arma import ARMA
from trendscan.models.noise.long_memory import LongMemory
from trendscan.models.noise.white import White

__all__ = ["AR1", "AR2", "ARMA", "LongMemory", "Noise", "White", "parameter"]
