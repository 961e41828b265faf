"""The regional line of `pool` as a detector, for a planned network."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.compare.comparison import Comparison
from trendscan.analyses.compare.conclusion import TrendFactor
from trendscan.errors import InputError
from trendscan.marginal.record import Prefixes
from trendscan.marginal.regression import prefix_lines
from trendscan.montecarlo.detectors.detector import Detector, Setup
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import POSITIVE, Given, swept
from trendscan.study.analysis import Statistic


class RegionalFactor(Statistic):
    """The stations' mean slope strays from the region's, which adds to its estimate's variance."""

    factor: TrendFactor

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        if "stations" not in truth:
            raise InputError("Pooled needs the source Network; choose BayesFactor for one series.")
        line, log_det = prefix_lines(values, prefixes, self.factor.nodes.noise)
        variance = line.rss / (prefixes.counts[:, None, None] - 2)
        wider = 1 + truth["slope_sd"] ** 2 / truth["stations"] * line.norms[1] / variance
        line = line._replace(norms=(line.norms[0], line.norms[1] / wider))
        return self.factor.of_lines(line, log_det + jnp.log(wider), prefixes)

    def footprint(self, times: int, lengths: int) -> int:
        return self.factor.footprint(times, lengths)


class Pooled(Detector):
    """`pool`'s Bayes factor for a line passes `threshold`, given the slopes' spread."""

    threshold: Given = swept(POSITIVE, default=10.0)
    SHORTEST: ClassVar = 6

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        comparison = Comparison(TimeAxis(np.asarray(setup.prefixes.time)), setup.runtime, "linear")
        if not (factor := comparison.trend_factor(setup.layout, True)).one_pass:
            raise InputError("n is too long for Pooled; give up to 500 years.")
        return RegionalFactor(factor)

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return np.log(given["threshold"])
