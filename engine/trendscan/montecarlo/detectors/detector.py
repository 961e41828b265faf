"""What every detector shares. Lists among its numbers are sweeps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Prefixes
from trendscan.runtime.options import Runtime
from trendscan.series.records import Layout
from trendscan.spec import FRACTION, Given, Spec, swept
from trendscan.study.analysis import Statistic
from trendscan.sweeps import Sweep


class Setup(NamedTuple):
    """What a detector may know of the records that it will see: one for each length."""

    prefixes: Prefixes
    layout: Layout
    step: float  # of the source's time axis, gaps included
    noise: Noise | None  # the source's
    may_tie: bool
    runtime: Runtime


class Test(NamedTuple):
    """One statistic, and its thresholds [rule, length] for some positions along the sweep."""

    positions: np.ndarray
    statistic: Statistic
    thresholds: np.ndarray


class Detector(Spec, ABC):
    """To add one: declare its arguments, and give `statistic` and `threshold_for`."""

    SHORTEST: ClassVar[int] = 3
    THRESHOLDS: ClassVar[tuple[str, ...]] = ("threshold", "level")  # leave the statistic alone

    @abstractmethod
    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        """The statistic under one value of each argument that is not in `THRESHOLDS`."""

    @abstractmethod
    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        """What the statistic must exceed, for arguments [rule, 1] and counts [length]."""

    def shortest(self) -> int:
        """The fewest values that it needs."""
        return self.SHORTEST

    def own_false_alarm(self) -> Any:
        """A false-alarm rate to calibrate on, for a detector with no threshold of its own."""
        return None

    def sweep(self, runtime: Runtime) -> Sweep:
        return Sweep.of(self.hyperparameters(), "detector_")

    def tests(self, setup: Setup) -> Iterator[Test]:
        axis, values = self.sweep(setup.runtime)
        shaping = [name for name in values if name not in self.THRESHOLDS]
        table = np.array([values[name] for name in shaping]).reshape(len(shaping), axis.size).T
        variants, which = table[:1], np.zeros(axis.size, np.intp)
        if shaping:
            variants, which = np.unique(table, axis=0, return_inverse=True)
        counts = setup.layout.counts
        for index, variant in enumerate(variants):
            chosen = np.flatnonzero(which == index)
            given = {name: value[chosen, None] for name, value in values.items()}
            thresholds = self.threshold_for(given, counts)
            statistic = self.statistic(setup, dict(zip(shaping, variant, strict=True)))
            yield Test(chosen, statistic, np.broadcast_to(thresholds, (len(chosen), len(counts))))


class TwoSidedTest(Detector):
    """A classical test at the significance `level`, by default with a Normal statistic."""

    level: Given = swept(FRACTION, default=0.05)

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return -ndtri(given["level"] / 2)
