"""The Mann-Kendall test as a detector."""

import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal import classical
from trendscan.marginal.record import Prefixes
from trendscan.montecarlo.detectors.detector import Setup, TwoSidedTest
from trendscan.study.analysis import Statistic


class KendallZ(Statistic):
    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        _, s, variance = (sums[prefixes.counts - 1] for sums in classical.kendall_sums(values))
        return jnp.abs(classical.kendall_z(s, variance))


class MannKendall(TwoSidedTest):
    """The two-sided Mann-Kendall test rejects at `level`. It assumes white noise."""

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return KendallZ()
