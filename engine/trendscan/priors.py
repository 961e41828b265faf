"""Priors: on a grid for `upticks`, `slope` and `track`; `Box` and `Conjugate` for `evidence`."""

from trendscan.grid.priors import Beta, Cauchy, Jeffreys, Mixture, Normal, PowerLaw, Table, Uniform
from trendscan.marginal.box import Box
from trendscan.marginal.conjugate import Conjugate

__all__ = [
    "Beta",
    "Box",
    "Cauchy",
    "Conjugate",
    "Jeffreys",
    "Mixture",
    "Normal",
    "PowerLaw",
    "Table",
    "Uniform",
]
