"""Shifts in level, each dated by the first time at the new level."""

from typing import ClassVar

import jax.numpy as jnp

from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import Landmarks
from trendscan.models.trends.onset import Folded, OnsetModel
from trendscan.spec import Numbers


class Stepped(OnsetModel):
    COEFFICIENTS: ClassVar = ("change",)

    def columns(self, time: Numbers, landmarks: Landmarks) -> list[Numbers]:
        return [1.0 * (time >= start) for start in landmarks.changes]

    def folded(self, regression: Regression) -> Folded:
        fold = regression.fold
        place, early = jnp.minimum(fold.outer, fold.inner).ravel() + 1, 1.0 - fold.late
        return Folded(place, 1 - 2 * early, early, 0 * early)


class Step(Stepped):
    name: ClassVar = "step"
    words: ClassVar = "a shift in level"
    EFFECTS: ClassVar = {"step_size": (1,)}
    CHANGES: ClassVar = 1


class TwoSteps(Stepped):
    name: ClassVar = "step2"
    words: ClassVar = "two shifts in level"
    CHANGES: ClassVar = 2
