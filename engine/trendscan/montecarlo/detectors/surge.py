"""A test for a change of slope."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.noise import WHOLE_STEPS
from trendscan.marginal.record import Record, over_series
from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import MIN_SEGMENT
from trendscan.models.noise.ar1 import AR1
from trendscan.models.trends import MODELS
from trendscan.montecarlo.detectors.detector import Detector, Setup
from trendscan.spec import (
    FRACTION,
    POSITIVE,
    Domain,
    Given,
    swept,
)
from trendscan.special import stored
from trendscan.study.analysis import Conclusion, Statistic

SURGE_RHOS = np.tanh(np.linspace(-0.9, 2.2, 40))  # -0.72 to 0.98, closest where it matters most
TRIM = Domain("a share from 0 to 0.4", lambda x: (x >= 0) & (x <= 0.4))


class SurgeT(Conclusion):
    """The largest |change of slope| / standard error over hinges, with the noise fitted at each."""

    noise: AR1
    trim: float

    def __call__(self, record: Record) -> Array:
        def largest(record: Record) -> Array:
            regression = Regression(record, self.noise)
            fit, admissible, (knot,), _ = MODELS["hinge"].candidates(regression, MIN_SEGMENT)
            misfit = stored(regression.misfit(fit))
            best = misfit == misfit.min(1, keepdims=True)
            gain = (
                stored(jnp.where(best, regression.misfit(regression.line) / misfit, 0)).max(1) - 1
            )
            margin = jnp.floor(self.trim * record.count + 1e-6)
            inside = admissible & (knot >= margin) & (knot < record.count - margin)
            return jnp.sqrt(jnp.where(inside, gain, 0).max() * record.count)  # the ML variance

        return over_series(largest, record)[:, None]

    def footprint(self, times: int, lengths: int) -> int:
        return 2 * times * len(self.noise.decay)


class Surge(Detector):
    """The test for a change of slope of Beaulieu et al. (2024, Commun. Earth Environ. 5, 576).

    Its statistic is the largest |change| / standard error over hinges, leaving out a share `trim`
    at each end, with AR(1) noise fitted at each hinge. Unless `threshold` is given, it is
    calibrated to a false-alarm rate of `level` on the source's own null.
    """

    level: Given = swept(FRACTION, default=0.05)
    threshold: Given = swept(POSITIVE, default=None)
    trim: Given = swept(TRIM, default=0.1)
    SHORTEST: ClassVar = 10

    def own_false_alarm(self) -> Any:
        return self.level if self.threshold is None else None

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        whole_steps = setup.layout.spacing == WHOLE_STEPS  # a negative rho has no other powers
        return SurgeT(AR1.at(SURGE_RHOS[whole_steps | (SURGE_RHOS > 0)]), given["trim"])

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return given.get("threshold", np.array(np.nan))
