"""The stations' part of `pool`: their noise, the spread of their slopes, and what they share.

Here each year's shared value is free, so nothing depends on the regional trend or its noise.
"""

from typing import NamedTuple

import numpy as np

from trendscan.marginal.network import Stations, station_products
from trendscan.models.noise.ar1 import AR1
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job
from trendscan.runtime.options import Runtime
from trendscan.series.records import Records, Rules, over_records
from trendscan.series.time_axis import TimeAxis

SPREAD_NODES, COARSE_NODES = 20, 14
SPREAD_SCALE = 0.35  # of the half-Cauchy prior, in noise sd for each sd of the times
NEGLIGIBLE_LOG_SHARE = 9
MOST_RHO = 0.95
VAGUE = 1e-9  # a precision that fixes the shared values' level, and nothing else


class Solution(NamedTuple):
    """At one spread. `unknowns` are the shared values and then the effects."""

    spread: float
    information: np.ndarray
    unknowns: np.ndarray
    rss: float
    log_likelihood: float


class Network:
    """Usable stations in AR(1) noise of a given `rho`. Weights are powers on their likelihoods.

    Times are counted from their mean, and `properties` [station, property] are centred.
    """

    def __init__(
        self,
        times: TimeAxis,
        values: np.ndarray,
        weights: np.ndarray,
        properties: np.ndarray,
        rho: float,
        runtime: Runtime,
    ) -> None:
        self.time, self.values, self.rho = times.values - times.values.mean(), values, rho
        self.weights, self.properties, self.seen = weights, properties, ~np.isnan(values)
        found = over_records(
            times, values, lambda one: _products(times, rho, one, runtime), Rules.UNUSED
        )
        before = found.pop("before")
        own = self.stations = Stations(**{k: a.astype(float) for k, a in found.items()})  # type: ignore[arg-type]
        size, weighted = len(self.time), weights[:, None]
        beside = np.bincount(
            (before * size + np.arange(size)).ravel(), (weighted * own.beside).ravel(), size**2
        ).reshape(size, size)
        self._shared = np.diag(weights @ own.diagonal) + beside + beside.T
        self._shared -= np.transpose(own.of_level) @ (weighted * own.of_level)
        self.dof = weights @ (self.seen.sum(1) - 1) - (size - 1) - properties.shape[1]

    def solved(self, spread: float) -> Solution:
        """`spread` is in units of the noise's sd."""
        from scipy.linalg import cho_factor, cho_solve

        _, _, _, of_time, of_values, norm, on_values, energy = map(np.asarray, self.stations)
        weights, kept = self.weights, 1 / (1 + spread**2 * norm)
        taken, left = weights * spread**2 * kept, (weights * kept)[:, None] * self.properties
        crossed = of_time.T @ left
        information = np.block(
            [
                [self._shared - of_time.T @ (taken[:, None] * of_time), crossed],
                [crossed.T, self.properties.T @ (norm[:, None] * left)],
            ]
        )
        target = np.r_[weights @ of_values - (taken * on_values) @ of_time, on_values @ left]
        vague = (
            VAGUE
            * np.trace(self._shared)
            / len(self.time)
            * (np.arange(len(target)) < len(self.time))
        )
        root = cho_factor(information + np.diag(vague), check_finite=False)
        unknowns = cho_solve(root, target, check_finite=False)
        rss = weights @ energy - taken @ on_values**2 - unknowns @ (target + vague * unknowns)
        rss = max(rss, 1e-14 * (weights @ energy))
        log_det = 2 * np.log(np.diag(root[0])).sum() - weights @ np.log(kept)
        return Solution(spread, information, unknowns, rss, -(log_det + self.dof * np.log(rss)) / 2)

    def posterior(self) -> tuple[list[Solution], np.ndarray]:
        """Solutions at even steps of asinh(spread), where the posterior lies, and their shares."""
        scale = SPREAD_SCALE / self.time.std()
        unit = 0.3 * np.median(self.stations.time_norm) ** -0.5 * self.weights.sum() ** -0.25

        def between(low: float, high: float, count: int) -> tuple[np.ndarray, list, np.ndarray]:
            edges = np.linspace(low, high, count + 1)
            middles = (edges[1:] + edges[:-1]) / 2
            each = [self.solved(spread) for spread in unit * np.sinh(middles)]
            prior = np.cosh(middles) / (1 + (unit * np.sinh(middles) / scale) ** 2)
            return edges, each, np.log(prior) + [one.log_likelihood for one in each]

        ends = 0.0, float(np.arcsinh(3000 * scale / unit))
        while True:
            edges, _, log_mass = between(*ends, COARSE_NODES)
            (likely,) = np.nonzero(log_mass > log_mass.max() - NEGLIGIBLE_LOG_SHARE)
            ends = edges[max(likely[0] - 1, 0)], edges[min(likely[-1] + 2, COARSE_NODES)]
            if len(likely) > 2 or ends[1] - ends[0] < 1e-3:
                break
        _, each, log_mass = between(*ends, SPREAD_NODES)
        return each, np.exp(log_mass - np.logaddexp.reduce(log_mass))

    def departures(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        """Each station's own slope about the shared values and its effects; and its rss."""
        own, (shared, effects) = self.stations, np.split(solution.unknowns, [len(self.time)])
        slopes = (own.time_on_values - own.of_time @ shared) / own.time_norm
        residuals = np.where(self.seen, self.values - shared - slopes[:, None] * self.time, 0)
        residuals -= self.seen * residuals.sum(1, keepdims=True) / self.seen.sum(1, keepdims=True)
        return np.asarray(slopes) - self.properties @ effects, residuals

    def effect_weather(self, solution: Solution) -> np.ndarray:
        """What each effect's variance gains where like stations have like weather.

        An effect is a weighted sum of the values. Its terms are added up year by year, which
        keeps the products between stations that independent noise would leave out.
        """
        counts = self.seen.sum(1, keepdims=True)
        about = self.seen * (self.time - self.seen @ self.time[:, None] / counts)
        terms = self.departures(solution)[1] * about / (about**2).sum(1, keepdims=True)
        trust = self.weights / (solution.spread**2 + 1 / np.asarray(self.stations.time_norm))
        centred = self.properties - trust @ self.properties / trust.sum()
        shares = np.linalg.solve(centred.T * trust @ centred, centred.T * trust)
        yearly, years = shares @ terms, self.weights @ counts[:, 0] / self.weights.sum()
        whole = (yearly**2).sum(1)
        rho = np.vecdot(yearly[:, 1:], yearly[:, :-1]) / np.maximum(whole, 1e-300)
        rho = np.clip(rho + (4 + 6 * rho) / years, 0, MOST_RHO)  # a fitted line hides memory
        between = np.maximum(whole - shares**2 @ (terms**2).sum(1), 0)
        return between * (1 + rho) / (1 - rho) * years / max(years - 6, 1)

    def residual_rho(self, solution: Solution) -> float:
        """The pooled lag-one correlation, less the bias from fitting each station's line."""
        _, residuals = self.departures(solution)
        step = TimeAxis(self.time)
        before, adjacent = step.pairs(np.where(self.seen, residuals, np.nan))
        pairs = adjacent & self.seen[:, 1:] & ~np.isnan(before)
        products, squares = (
            self.weights @ np.where(pairs, terms, 0).sum(1)
            for terms in (before * residuals[:, 1:], (before**2 + residuals[:, 1:] ** 2) / 2)
        )
        found = products / squares if squares > 0 else 0.0
        return float(np.clip(found + (2 + 4 * found) / self.seen.sum(1).mean(), 0, MOST_RHO))


def _products(times: TimeAxis, rho: float, records: Records, runtime: Runtime) -> Arrays:
    """`station_products` on the shared times, with the place of the value `before` each."""
    inputs = {"record": records.input, "noise": AR1.at(np.array([rho]))}
    job = Job(station_products, {"series": records.size}, inputs, {}, 16 * records.layout.length)
    found, layout = run(job, runtime), records.layout
    columns = np.where(
        np.arange(layout.length) < layout.counts[:, None], records.columns, len(times)
    )
    found["before"] = np.broadcast_to(np.roll(records.columns, 1, 1), found["beside"].shape)
    for name, packed in found.items():
        if packed.ndim == 2:
            spread_out = np.zeros((records.size, len(times) + 1), packed.dtype)
            np.put_along_axis(spread_out, columns, packed, 1)
            found[name] = spread_out[:, :-1]
    return found
