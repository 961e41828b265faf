"""Priors: on a rate, a chance, a noise or a change's time; `Box` and `Conjugate` for `evidence`."""

from trendscan.analyses.pool.prior import from_stations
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
    "from_stations",
]
