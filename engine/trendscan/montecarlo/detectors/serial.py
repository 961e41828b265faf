"""The tests of `marginal.serial_tests` as detectors."""

from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.serial_tests import SHORTEST
from trendscan.marginal.record import Prefixes
from trendscan.marginal.serial_tests import TESTS
from trendscan.montecarlo.detectors.detector import Setup, TwoSidedTest
from trendscan.spec import static
from trendscan.study.analysis import Statistic


class EachLength(Statistic):
    """A test's |z| if it has one, and otherwise -ln p."""

    test: str = static()

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        def at_length(size: int, current: tuple[Array, Array]) -> Array:
            count, step = current
            padding = jnp.where(jnp.arange(size) < count, 0, jnp.nan)[:, None]
            steps = (prefixes.time[:size, None] - prefixes.time[0]) / step + 1
            found = TESTS[self.test](values[:size] + padding, steps + padding)
            return jnp.abs(found["z"]) if "z" in found else -found["log_p_value"]

        each = [
            jax.lax.map(partial(at_length, size), (prefixes.counts[a:b], prefixes.steps[a:b]))
            for a, b, size in prefixes.spans
        ]
        return jnp.concatenate(each)

    def footprint(self, times: int, lengths: int) -> int:
        return times**2 if self.test == "hamed_rao" else 12 * times + lengths


class SerialTest(TwoSidedTest):
    TEST: ClassVar[str]
    SHORTEST: ClassVar = SHORTEST

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return EachLength(self.TEST)


class ByPValue(SerialTest):
    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return -np.log(given["level"])


class HamedRao(SerialTest):
    """`ts.hamed_rao` rejects at `level`."""

    TEST: ClassVar = "hamed_rao"


class Prewhitened(SerialTest):
    """`ts.prewhitened` rejects at `level`."""

    TEST: ClassVar = "prewhitened"


class Pettitt(ByPValue):
    """`ts.pettitt` rejects at `level`."""

    TEST: ClassVar = "pettitt"


class GLS(ByPValue):
    """`ts.gls` rejects at `level`."""

    TEST: ClassVar = "gls"
