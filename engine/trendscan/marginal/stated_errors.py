"""Stated standard errors, added to the noise.

The covariance is v (C + ratio E), where E holds the squared errors over the typical one's. Known
errors would tie the ratio to v, which could then not be integrated out. So the typical error is
taken for an estimate from `ERROR_DOF` further values, of variance v ratio, and the ratio joins the
noise's nodes. Its prior follows from 1 / variance on the errors, and on the errors plus the noise.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.noise import Nodes, Noise, RecordNoise
from trendscan.marginal.record import ERROR_DOF, Record
from trendscan.spec import Numbers

GREATEST_LOG_RATIO = 5  # beyond which the noise is nothing beside the errors
SPACING = 1.7  # of the log ratios, in posterior sds


class WithErrors(Noise):
    noise: Noise
    ratio: Numbers

    def correlation(self, lag: Array) -> Array:
        return self.noise.correlation(lag)

    def for_step(self, step: Numbers) -> Noise:
        return self.replaced(noise=self.noise.for_step(step))

    def floats(self, length: int) -> int:
        return self.noise.floats(length) + 8 * length

    def on_record(self, record: Record) -> RecordNoise:
        assert record.errors is not None and record.typical_error is not None
        added = (record.real * record.errors**2)[:, None] * self.ratio
        return RecordNoise(
            self.noise.whitening_with(record.lags, added),
            ERROR_DOF * (record.typical_error / record.unit) ** 2 * (1 / self.ratio),
            ERROR_DOF * jnp.log(self.ratio),
            jnp.asarray(self.ratio),
        )


def log_ratios(values: np.ndarray, typical_error: float) -> np.ndarray:
    """An even grid that covers every variance that these values' noise could have."""
    values, step = values / typical_error, SPACING * math.sqrt(2 / ERROR_DOF + 2 / len(values))
    # A noise that is nearly a random walk has a variance far above that of its values.
    low = -math.log(values.var()) - 5
    bends = np.diff(values, 2)
    high = 2.5 - math.log(max(np.median(bends**2) / 3, 1e-9 * values.var()))
    high = GREATEST_LOG_RATIO if high > -1 else high
    count = 8 * math.ceil(max(high - low, 8) / step / 8)
    return GREATEST_LOG_RATIO - step * (
        (GREATEST_LOG_RATIO - high) // step + np.arange(count)[::-1]
    )


def with_errors(nodes: Nodes, log_ratios: np.ndarray | None) -> Nodes:
    """Each node at each ratio, which varies fastest."""
    if log_ratios is None:
        return nodes
    count, ratios = nodes.log_weight.shape[-1], np.exp(log_ratios)
    noise, log_weight = jax.tree.map(
        lambda a: np.broadcast_to(a, (*a.shape[:-1], count)).repeat(len(ratios), -1), nodes
    )
    ratios = np.tile(ratios, count) + 0 * log_weight[..., :1]
    return Nodes(WithErrors(noise, ratios), log_weight - np.log1p(ratios))
