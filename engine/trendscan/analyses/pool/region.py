"""The regional trend of a network, and each station's."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from trendscan.analyses.pool.shared import Shared, SlopeVariances, normal_quantiles
from trendscan.analyses.pool.stations import Network, Solution
from trendscan.analyses.verdicts import VERDICTS, side
from trendscan.marginal.noise import Noise
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import Runtime
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import interval_ends
from trendscan.study.parts import NoiseSweep
from trendscan.study.plan import ENDS

FEWEST_DOF = 4


class NoOverlap(Exception):
    """The stations tell nothing of how they differ."""


class Region:
    """`values` are those of usable stations, at times that at least one of them has."""

    def __init__(
        self,
        times: TimeAxis,
        values: np.ndarray,
        weights: np.ndarray,
        properties: np.ndarray,
        runtime: Runtime,
    ) -> None:
        self.times, self.runtime = times, runtime
        self.unit = np.nanmax(np.nanmax(values, 1) - np.nanmin(values, 1))
        self.centres = weights @ properties / weights.sum()
        self.scales = (properties - self.centres).std(0)
        # Unequal weights count for fewer stations (Kish 1965).
        given = (
            weights * weights.sum() / (weights @ weights),
            (properties - self.centres) / self.scales,
        )
        white = Network(times, values / self.unit, *given, 0.0, runtime)
        if white.dof - len(values) * given[0].mean() < FEWEST_DOF:
            raise NoOverlap
        rho = white.residual_rho(white.solved(10 / white.time.std()))
        self.network = Network(times, values / self.unit, *given, rho, runtime)
        self.solutions, self.shares = self.network.posterior()
        self.likeliest = self.solutions[int(np.searchsorted(self.shares.cumsum(), 0.5))]
        self.variance = self.likeliest.rss / self.network.dof

    def _shared_information(self, solution: Solution) -> np.ndarray:
        """With the effects integrated out."""
        size, whole = len(self.times), solution.information
        crossed = whole[:size, size:]
        return whole[:size, :size] - crossed @ np.linalg.solve(whole[size:, size:], crossed.T)

    def _slope_variance(self, solution: Solution) -> float:
        """Of the regional slope, if the stations shared nothing else."""
        time = self.network.time
        return solution.rss / self.network.dof / (time @ self._shared_information(solution) @ time)

    def summary(self, noise: Noise, level: float) -> dict[str, Any]:
        """In the data's units, for the region."""
        own = np.array([self._slope_variance(one) for one in self.solutions])
        shared = Shared(
            self.times,
            self.likeliest.unknowns[: len(self.times)],
            self._shared_information(self.likeliest) / self.variance,
            SlopeVariances(own, self.shares, self._slope_variance(self.likeliest)),
            self.runtime,
        )
        fit = shared.fit(next(NoiseSweep(noise).each()))
        levels, factor = np.append(0.5, interval_ends(level)), fit.log_trend_factor
        sceptical = shared.fit(slower).log_trend_factor if (slower := noise.slower()) else factor
        verdicts = VERDICTS[side(np.array([factor, sceptical])) + 1]
        found = {"verdict": verdicts[0], "verdict_holds": verdicts[0] == verdicts[1]}
        found |= {"log_trend_factor": factor, "log_bayes_factor": fit.log_bayes_factors}
        found |= {"slower_noise_log_trend_factor": sceptical} if slower else {}
        trend = normal_quantiles(fit.weights, fit.estimates, fit.variances, levels)
        spreads = [one.spread * np.sqrt(one.rss / self.network.dof) for one in self.solutions]
        spread = np.interp(levels, self.shares.cumsum() - self.shares / 2, spreads)
        for name, ends in (("trend", trend), ("slope_sd", spread)):
            found |= {name + end: one * self.unit for end, one in zip(ENDS, ends, strict=True)}
        return found | {
            "shared_sd": self.unit * fit.noise_sd,
            "shared_rho": fit.noise_rho,
            "station_sd": self.unit * np.sqrt(self.variance),
            "station_rho": self.network.rho,
        }

    def _effect_variances(self, solution: Solution) -> np.ndarray:
        size = len(self.times)
        covariance = np.linalg.pinv(solution.information, 1e-13, hermitian=True)
        independent = np.diag(covariance)[size:] * solution.rss / self.network.dof
        return independent + self.network.effect_weather(solution)

    def effects(self, level: float) -> Arrays:
        """The change in a station's trend for each unit of each property."""
        means = np.array([one.unknowns[len(self.times) :] for one in self.solutions])
        variances = np.array([self._effect_variances(one) for one in self.solutions])
        levels = np.append(0.5, interval_ends(level))
        each = [
            normal_quantiles(self.shares, *pair, levels)
            for pair in zip(means.T, variances.T, strict=True)
        ]
        ends = np.transpose(each) * self.unit / self.scales
        return {f"effect{end}": one for end, one in zip(ENDS, ends, strict=True)}

    def stations(self, regional: dict[str, Any], level: float) -> Arrays:
        """Each station's trend: the region's, plus its effects and its shrunk departure."""
        network, best = self.network, self.likeliest
        departure, residuals = network.departures(best)
        counts, norm = network.seen.sum(1), np.asarray(network.stations.time_norm)
        # A station that scatters more than the rest is trusted less.
        own = ((residuals**2).sum(1) + FEWEST_DOF * self.variance) / (counts - 2 + FEWEST_DOF)
        spreads = np.array([[one.spread**2 * one.rss / network.dof] for one in self.solutions])
        trust = spreads / (spreads + own / norm)
        shrunk = self.shares @ trust * departure
        variance = self.shares @ (trust * own / norm + (trust * departure - shrunk) ** 2)
        if network.properties.size:
            variance += (1 - self.shares @ trust) ** 2 * (
                network.properties**2 @ self._effect_variances(best)
            )
        offset = self.unit * (shrunk + network.properties @ best.unknowns[len(self.times) :])
        margin = ndtri(interval_ends(level)[1]) * self.unit * np.sqrt(variance)
        centre = regional["trend"] + offset
        return {
            "station_trend": centre,
            "station_trend_lower": centre
            - np.hypot(margin, regional["trend"] - regional["trend_lower"]),
            "station_trend_upper": centre
            + np.hypot(margin, regional["trend_upper"] - regional["trend"]),
            "unpooled_trend": centre + self.unit * (departure - shrunk),
        }

    def anomalies(self) -> np.ndarray:
        """The shared value at each time, about its mean."""
        shared = self.likeliest.unknowns[: len(self.times)]
        return self.unit * (shared - shared.mean())
