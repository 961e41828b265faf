"""Lines that meet at observed times, each of which belongs to both its segments."""

from typing import ClassVar

import jax.numpy as jnp

from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import Landmarks
from trendscan.models.trends.onset import Folded, OnsetModel
from trendscan.spec import Numbers


class Hinged(OnsetModel):
    SHARED: ClassVar = 1
    COEFFICIENTS: ClassVar = ("slope", "change")

    def columns(self, time: Numbers, landmarks: Landmarks) -> list[Numbers]:
        return [time, *((time >= knot) * (time - knot) for knot in landmarks.changes)]

    def folded(self, regression: Regression) -> Folded:
        fold = regression.fold
        place, early = fold.inner.ravel(), 1.0 - fold.late
        shift = -early * jnp.asarray(regression.record.time)[place]
        return Folded(place, jnp.ones_like(shift), shift, early)


class Hinge(Hinged):
    name: ClassVar = "hinge"
    words: ClassVar = "a change of slope"
    EFFECTS: ClassVar = {"rate_before": (1, 0), "rate_after": (1, 1)}
    CHANGES: ClassVar = 1


class TwoHinges(Hinged):
    name: ClassVar = "hinge2"
    words: ClassVar = "two changes of slope"
    CHANGES: ClassVar = 2
