"""One rate throughout."""

from typing import ClassVar

import jax.numpy as jnp

from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import Candidates, Landmarks, TrendModel
from trendscan.spec import Numbers


class Linear(TrendModel):
    name: ClassVar = "linear"
    words: ClassVar = "a straight line"
    COEFFICIENTS: ClassVar = ("slope",)

    def columns(self, time: Numbers, landmarks: Landmarks) -> list[Numbers]:
        return [time]

    def floats(self, length: int) -> int:
        return length

    def candidates(self, regression: Regression, min_segment: Numbers | int) -> Candidates:
        return Candidates(regression.line, jnp.ones(1, bool))
