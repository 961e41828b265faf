"""The seasonal Mann-Kendall test as a detector."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.serial_tests import MOST_SEASONS
from trendscan.errors import InputError
from trendscan.marginal.classical import kendall_z
from trendscan.marginal.record import Prefixes
from trendscan.marginal.serial_tests import seasonal_sums
from trendscan.montecarlo.detectors.detector import Setup, TwoSidedTest
from trendscan.spec import Numbers, static, whole
from trendscan.study.analysis import Statistic


class SeasonalZ(Statistic):
    """`slots` are the values' steps from the first."""

    slots: Numbers
    shape: tuple[int, int] = static()  # cycles and seasons

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        (cycles, seasons), slots = self.shape, jnp.asarray(self.slots)
        table = jnp.full((cycles * seasons, values.shape[1]), jnp.nan).at[slots].set(values)
        s, variance, _ = seasonal_sums(table.reshape(cycles, seasons, -1))
        # A season that a record has not reached has the sums of the first cycle, which are 0.
        last = ((slots[prefixes.counts - 1, None] - jnp.arange(seasons)) // seasons).clip(0)
        return jnp.abs(kendall_z(*(a[last, jnp.arange(seasons)].sum(1) for a in (s, variance))))


class SeasonalMannKendall(TwoSidedTest):
    """`ts.seasonal_mann_kendall` rejects at `level`, with `period` steps to a cycle."""

    period: int = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["period"] = whole(self.named("period"), self.period, 2, MOST_SEASONS)

    def shortest(self) -> int:
        return self.period + 1

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        time = np.asarray(setup.prefixes.time)
        slots = np.round((time - time[0]) / setup.step).astype(int)
        if not np.diff(slots).all():
            raise InputError("SeasonalMannKendall needs evenly spaced times; leave gaps out.")
        return SeasonalZ(slots, (int(slots[-1]) // self.period + 1, self.period))
