"""A source of rises and falls."""

import numpy as np

from trendscan.marginal.noise import Noise
from trendscan.montecarlo.sources.curves import InNoise
from trendscan.runtime.job import Arrays
from trendscan.sampling import draws
from trendscan.spec import CORRELATION, PROBABILITY, Given, swept


class Bernoulli(InNoise):
    """Changes of +1 with chance `p`, and otherwise -1: n values make n - 1 changes.

    They are independent, unless `rho` or `noise` gives the memory of a Normal series that decides
    them, by lying below or above its quantile `p`.
    """

    p: Given = swept(PROBABILITY)
    rho: Given = swept(CORRELATION, default=None)
    noise: Noise | None = None

    def may_tie(self) -> bool:
        return False

    def process(self, time: np.ndarray) -> draws.Process:
        is_independent = self.rho is None and self.noise is None
        return draws.Walk(None if is_independent else self.latent().curve(time))

    def null(self, settings: Arrays) -> Arrays:
        return settings | {"p": np.full_like(settings["p"], 0.5)}
