"""A line that bends: its rate wanders as a random walk.

Over the record, an integrated random walk less its own line is a sum of independent bends, the
modes of a free beam, whose variances fall as 1 / root**4 with cos(root) cosh(root) = 1. The first
`BENDS` hold 99.7% of its variance. Beyond the record the curve carries on at its last rate, and the
walk carries on too.

The walk's sd, in units of the noise's sd about its own mean, is half-Normal(0.5) with chance
0.7, and else half-Cauchy(2), which admits curves far larger than the noise. Each of
`AMPLITUDES` takes the probability that is nearest to it.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import Candidates, Landmarks, TrendModel
from trendscan.marginal.wander import Wander, wandering_line
from trendscan.spec import Numbers

BENDS = 8
ROOTS = _HALVES = (np.arange(BENDS) + 1.5) * np.pi
for _ in range(8):
    ROOTS = _HALVES + (-1.0) ** np.arange(BENDS) * np.arcsin(1 / np.cosh(ROOTS))
INTENSITY = 420  # of the walk on [0, 1] whose bends have a mean variance of 1
FINER_RATE = INTENSITY / (np.pi**2 * (BENDS + 1))  # the sum of INTENSITY / root**2 over the rest
AMPLITUDES = np.geomspace(0.1, 300, 15)
_EDGES = np.r_[0, np.sqrt(AMPLITUDES[1:] * AMPLITUDES[:-1]), np.inf]
CHANCES = np.diff([0.7 * math.erf(x * 2**0.5) + 0.6 * math.atan(x / 2) / math.pi for x in _EDGES])
LAGS = 16  # quantiles of the lag between two times


class Smooth(TrendModel):
    name: ClassVar = "smooth"
    words: ClassVar = "a smooth curve"

    def columns(self, time: Numbers, landmarks: Landmarks) -> list[Numbers]:
        return [time]

    def random_columns(self, time: Array, landmarks: Landmarks) -> Array:
        place = (time - landmarks.first) / (landmarks.last - landmarks.first) - 0.5
        inside = jnp.where(jnp.abs(place) > 0.5, jnp.sign(place) / 2, place)
        bends, slopes = jax.jvp(_bends, (inside,), (place - inside,))
        return bends + slopes

    def variances_left_out(
        self, time: Array, landmarks: Landmarks, wander: Wander
    ) -> tuple[Array, Array]:
        """Those of the walk beyond the record, and of the finer bends, which matter to a rate."""
        span = landmarks.last - landmarks.first
        outside = jnp.maximum(time - landmarks.last, landmarks.first - time) / span
        beyond, walk = jnp.maximum(outside, 0), INTENSITY * wander.variance
        # A bend's squared slope is four times its average at an end.
        finer = FINER_RATE * wander.finer * (1 + 3 * jnp.exp(ROOTS[-1] * jnp.minimum(outside, 0)))
        return (finer + walk * beyond / 3) * beyond**2, (finer + walk * beyond) / span**2

    def floats(self, length: int) -> int:
        return length

    def candidates(self, regression: Regression, min_segment: Numbers | int) -> Candidates:
        record = regression.record
        time = jnp.asarray(record.time)
        # Made afresh: JAX remembers the precision that it last gave an array.
        shares = 1 - np.sqrt((np.arange(LAGS) + 0.5) / LAGS)
        lags = jnp.round(shares * (time[-1] - time[0]) / record.step).clip(1)
        scatter = 1 - regression.noise.correlation(lags[:, None]).mean(0)
        scatter += regression.error_variance
        variance = scatter.clip(jnp.finfo(time.dtype).eps) * AMPLITUDES[:, None] ** 2
        variance = jnp.broadcast_to(variance, (len(AMPLITUDES), len(regression.log_det)))
        columns = self.random_columns(time, Landmarks.of(record)).T
        fit, wander = wandering_line(regression, columns, variance)
        return Candidates(fit, jnp.asarray(CHANCES / CHANCES.mean()), (), wander)


def _bends(place: Array) -> Array:
    """Each bend [bend, ...] at places from -1/2 to 1/2, times its sd."""
    roots = ROOTS.reshape(-1, *[1] * place.ndim)
    sign = (-1.0) ** np.arange(BENDS).reshape(roots.shape)  # even, odd, even, ...
    phase = (1 - sign) * np.pi / 4
    wave = jnp.cos(roots * place - phase) / np.cos(roots / 2 - phase)
    ends = jnp.exp(roots * (place - 0.5)) + sign * jnp.exp(-roots * (place + 0.5))
    return (wave + ends / (1 + sign * np.exp(-roots))) * (np.sqrt(INTENSITY) / roots**2)
