"""A source of independent rises and falls."""

import numpy as np

from trendscan.montecarlo.sources.source import Source
from trendscan.runtime.job import Arrays
from trendscan.sampling import draws
from trendscan.spec import PROBABILITY, Given, swept


class Bernoulli(Source):
    """Independent changes of +1 with chance `p`, and otherwise -1: n values make n - 1 changes."""

    p: Given = swept(PROBABILITY)

    def process(self, time: np.ndarray) -> draws.Process:
        return draws.Walk()

    def null(self, settings: Arrays) -> Arrays:
        return {"p": np.full_like(settings["p"], 0.5)}
