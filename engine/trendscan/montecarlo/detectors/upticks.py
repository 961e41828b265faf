"""The up-tick posterior as a detector."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.upticks.analysis import DIRECTIONS, TIES, UNIFORM
from trendscan.analyses.upticks.rise_model import RiseModel
from trendscan.grid.priors import Prior
from trendscan.grid.rises import conviction, rises_and_falls
from trendscan.marginal.record import Prefixes
from trendscan.montecarlo.detectors.detector import Detector, Setup
from trendscan.runtime.options import Runtime, require_memory
from trendscan.series.time_axis import ADJACENT
from trendscan.spec import FRACTION, Given, Numbers, choice, static, swept
from trendscan.study.analysis import Statistic
from trendscan.sweeps import Sweep, cross, positions


class TabledConviction(Statistic):
    """The up-tick posterior's probability of a trend, from a table over [changes, rises]."""

    table: Numbers
    rows: Numbers  # of the table, for each count of changes
    adjacent: Numbers
    ties: str = static()

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        marks = rises_and_falls(values.T, values[:-1].T, self.adjacent, self.ties)
        ups, downs = (
            (a.astype(values.dtype) @ prefixes.pools.sum(2)).round().astype(int).T for a in marks
        )
        return jnp.asarray(self.table)[self.rows[ups + downs], ups]


class Upticks(Detector):
    """`upticks`'s probability of a trend in `direction` passes `threshold`."""

    prior: Prior | dict[str, Prior] = UNIFORM
    threshold: Given = swept(FRACTION, default=0.95)
    direction: str = static(default="either")
    ties: str = static(default="drop")
    SHORTEST: ClassVar = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        choice(self.named("direction"), self.direction, DIRECTIONS)
        choice(self.named("ties"), self.ties, TIES)

    def sweep(self, runtime: Runtime) -> Sweep:
        own, priors = super().sweep(runtime), RiseModel(self.prior, None, runtime).priors.axis
        axis = cross(priors, own.axis)
        return Sweep(axis, own.along(axis) | {"prior": positions(priors, axis)})

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        adjacent = np.diff(setup.prefixes.time) <= ADJACENT * setup.step
        most = np.cumsum(np.append(0, adjacent))[setup.layout.counts - 1]
        ties_dropped = setup.may_tie and self.ties == "drop"  # any count of changes can then occur
        changes = np.arange(most.max() + 1) if ties_dropped else np.unique(most)
        possible = np.arange(most.max() + 1) <= changes[:, None]
        require_memory(
            100 * possible.size, "the up-tick detector's table", "give fewer or shorter lengths."
        )
        row, ups = np.nonzero(possible)
        model = RiseModel(self.prior, None, setup.runtime).only(int(given["prior"]))
        table = np.zeros(possible.shape)
        summaries = model.summaries_on_own_grids(np.c_[ups, changes[row] - ups])
        table[possible] = conviction(summaries, self.direction)[:, 0]
        table[changes == 0] = 0  # the prior alone is no detection
        rows = np.searchsorted(changes, np.arange(most.max() + 1))
        return TabledConviction(table, rows, adjacent, self.ties)

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return given["threshold"]
