"""No trend."""

from typing import ClassVar

import jax.numpy as jnp

from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import Candidates, Landmarks, TrendModel
from trendscan.spec import Numbers


class Constant(TrendModel):
    name: ClassVar = "constant"
    words: ClassVar = "a constant level"

    def columns(self, time: Numbers, landmarks: Landmarks) -> list[Numbers]:
        return []

    def floats(self, length: int) -> int:
        return length

    def candidates(self, regression: Regression, min_segment: Numbers | int) -> Candidates:
        return Candidates(regression.level, jnp.ones(1, bool))
