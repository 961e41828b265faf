"""Noises, for analyses and sources alike, and what a noise of your own is made from."""

from trendscan.marginal.noise import Noise, parameter
from trendscan.models.noise.ar1 import AR1

__all__ = ["AR1", "Noise", "parameter"]
