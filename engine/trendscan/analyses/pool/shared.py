"""The region's part of `pool`: trend models for the values that the stations share."""

from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from trendscan.marginal.network import TABLE_STEP, Changes, regional_fits, tabled_log_factor
from trendscan.marginal.noise import NEGLIGIBLE, Noise
from trendscan.marginal.trend import AUTO, Landmarks
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.models.trends import MODELS
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Job, pad, padded_length
from trendscan.runtime.options import Runtime
from trendscan.runtime.tuning import MANY_SERIES
from trendscan.series.records import records_of
from trendscan.series.time_axis import TimeAxis

CHANGING = ("linear", "step", "hinge")
VARIANCES = 64  # of the shared noise
RULE_SHARE = 0.7  # of the nodes that `compare` has for each parameter; it holds ln BF to 0.05
RULE_LENGTH = 170  # times, beyond which the shared noise gets no more nodes
COMPONENTS = 800  # that stand for all the nodes and variances
LOG_G_STEP = 0.4


class SlopeVariances(NamedTuple):
    """What the stations alone leave unknown of the regional slope, at each spread of theirs."""

    each: np.ndarray
    shares: np.ndarray
    assumed: float  # in the shared values' information


class SharedFit(NamedTuple):
    """ln BF of the `CHANGING` models, and the line's slope as a mixture of Normals."""

    log_bayes_factors: np.ndarray
    weights: np.ndarray
    estimates: np.ndarray
    variances: np.ndarray
    noise_sd: float
    noise_rho: float

    @property
    def log_trend_factor(self) -> float:
        return float(logsumexp(self.log_bayes_factors, b=1 / len(CHANGING)))


class Shared:
    """Estimates of the shared values, and their `information`, the inverse of their covariance."""

    def __init__(
        self,
        times: TimeAxis,
        values: np.ndarray,
        information: np.ndarray,
        slope_variances: SlopeVariances,
        runtime: Runtime,
    ) -> None:
        self.slope_variances, self.runtime, self.count = slope_variances, runtime, len(times)
        time, length = times.values - times.values.mean(), padded_length(len(times), MANY_SERIES)
        sizes, directions = np.linalg.eigh(information)
        sizes = np.where(sizes > 1e-13 * sizes[-1], sizes, 0)
        sizes[0] = 0  # the level's
        root, self.error = np.sqrt(sizes)[:, None] * directions.T, 1 / np.median(sizes[sizes > 0])
        low, high = sorted([self.error, max(values.var(), self.error / 10)])
        self.variances = np.geomspace(low / 100, 300 * high, VARIANCES)
        ((_, records),) = records_of(times, values[None])
        self.layout = records.layout._replace(counts=np.array([min(len(times), RULE_LENGTH)]))
        room = length - len(times)
        models = [MODELS[name] for name in CHANGING[1:]]
        columns = [model.columns(time[:, None], Landmarks((time,)))[-1] for model in models]
        places, count = (np.arange(length),), np.array(len(time))
        admitted = np.array([model.admits(places, count, AUTO) for model in models])
        self.inputs: dict[str, Any] = {
            "lags": np.pad(np.abs(time[:, None] - time) / times.step, (0, room)),
            "root": np.pad(root, (0, room)),
            "given": pad((root @ np.c_[time, values]).T, length, 0).T,
            "changes": Changes(
                np.pad(root @ np.array(columns), ((0, 0), (0, room), (0, room))).swapaxes(0, 1),
                np.where(admitted, -np.log(admitted.sum(1, keepdims=True)), NEGLIGIBLE),
                np.array([_factor_table(len(time), model.column_count()) for model in models]),
            ),
            "variances": self.variances,
        }

    def fit(self, noise: Noise) -> SharedFit:
        nodes = self.layout.rule(noise, max(16, int(RULE_SHARE * self.layout.node_count)))
        inputs = self.inputs | {"noise": Along("node", jax.tree.map(np.ravel, nodes.noise))}
        axes, floats = {"node": nodes.log_weight.size}, np.size(self.inputs["root"])
        found = run(Job(regional_fits, axes, inputs, {}, floats, {"node": 8}), self.runtime)
        # The prior is 1 / variance, of the shared noise and its estimates' errors together.
        log_weight = (
            found["log_weight"] + nodes.log_weight.T - np.log1p(self.error / self.variances)
        )
        estimate, variance = found["estimate"].ravel(), found["variance"].ravel()
        log_weight = log_weight.ravel()
        log_null = _log_null(log_weight, estimate, variance)
        of_changes = logsumexp(found["log_factors"].reshape(-1, 2).T + log_null, 1)
        shares = softmax([log_weight, log_null], 1).mean(0)
        targets = (np.arange(COMPONENTS) + 0.5) / COMPONENTS
        kept, draws = np.unique(np.searchsorted(shares.cumsum(), targets), return_counts=True)
        # The stations' spread moves only the slope's variance: exactly so, if none has a gap.
        each, chances, assumed = self.slope_variances
        estimate, variance = estimate[kept, None], variance[kept, None]
        variance = np.maximum(variance + each - assumed, each / 2)
        log_weight = (log_weight[kept] + np.log(draws / COMPONENTS / shares[kept]))[:, None]
        log_weight = log_weight + np.log(np.maximum(chances, 1e-300))
        log_null = _log_null(log_weight, estimate, variance)
        log_line = log_null + tabled_log_factor(
            _factor_table(self.count, 1), estimate**2 / variance
        )
        weights = np.exp(log_weight - logsumexp(log_weight))
        return SharedFit(
            np.r_[logsumexp(log_line), of_changes] - logsumexp(log_null),
            weights,
            estimate,
            variance,
            np.exp(weights.sum(1) @ np.log(self.variances[kept % VARIANCES]) / 2),
            weights.sum(1) @ found["lag_one"][kept // VARIANCES],
        )


def _log_null(log_weight: np.ndarray, estimate: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """From the weight under a flat prior on the slope, that under a slope of 0."""
    return log_weight - (np.log(variance) + estimate**2 / variance) / 2


@cache
def _factor_table(count: int, columns: int) -> np.ndarray:
    """`Changes.table`, for a known variance."""
    log_g, squared = np.arange(-4, 40, LOG_G_STEP), np.expm1(TABLE_STEP * np.arange(1200))
    g = count * DEFAULT_SCALE**2 / 2 * np.exp(log_g)
    prior = np.log(LOG_G_STEP / np.sqrt(np.pi)) - log_g / 2 - np.exp(-log_g)
    return logsumexp(prior - (columns * np.log1p(g) + squared[:, None] / (1 + g)) / 2, 1)


def normal_quantiles(
    weights: np.ndarray, means: np.ndarray, variances: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Of a mixture."""
    from scipy.optimize import brentq

    matters = weights > 1e-5 / weights.size
    each = (weights, means, np.sqrt(variances))
    weights, means, sds = (np.broadcast_to(a, matters.shape)[matters] for a in each)
    low, high = (means - 9 * sds).min(), (means + 9 * sds).max()

    def beyond(x: float, level: float) -> float:
        return weights @ ndtr((x - means) / sds) - level * weights.sum()

    return np.array([brentq(beyond, low, high, (level,), 1e-6 * sds.min()) for level in levels])
