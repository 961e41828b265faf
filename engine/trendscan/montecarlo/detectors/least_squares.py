"""The least-squares t test as a detector."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal import classical
from trendscan.marginal.record import Prefixes
from trendscan.marginal.regression import prefix_lines
from trendscan.models.noise.ar1 import white
from trendscan.montecarlo.detectors.detector import Setup, TwoSidedTest
from trendscan.study.analysis import Statistic


class SlopeT(Statistic):
    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        line, _ = prefix_lines(values, prefixes, white())
        error = classical.slope_error(line, prefixes.counts[:, None, None])
        return jnp.abs(line.coefficients[1] / error)[:, 0]


class LeastSquares(TwoSidedTest):
    """The least-squares slope's two-sided t test rejects at `level`. It assumes white noise."""

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return SlopeT()

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        from scipy.special import stdtrit

        return -stdtrit(counts - 2, given["level"] / 2)
