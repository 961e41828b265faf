"""A source that resamples a real record."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trendscan.analyses.compare.comparison import Comparison
from trendscan.errors import InputError, brief
from trendscan.marginal.noise import Noise
from trendscan.marginal.trend import Landmarks
from trendscan.models.noise.ar1 import AR1
from trendscan.models.trends import MODELS
from trendscan.montecarlo.sources.plausible import NoiseDraws, Plausible, noise_draws
from trendscan.montecarlo.sources.source import Source, Timeline
from trendscan.runtime.checkpoint import fingerprint
from trendscan.runtime.job import Arrays, pad
from trendscan.runtime.options import Runtime
from trendscan.sampling import draws
from trendscan.series.batch import Batch, one_record
from trendscan.series.stated_errors import stated_errors
from trendscan.series.status import refusal, screen
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import REAL, choice, static, sweepable, whole
from trendscan.study.plan import ENDS
from trendscan.sweeps import Sweep

SHORTEST = 6
CHANGES = ("hinge", "step")
CHANGE_EVIDENCE = math.log(3)
MOST_NOISE_FLOATS = 2**21  # about 600 values of a noise that needs a Cholesky factor
EXTREME_BANDS = ((0.025, 0.075), (0.925, 0.975))  # around the ends of a 90% range


class Fit(NamedTuple):
    model: str
    knot: float
    origin: float
    coefficients: np.ndarray  # of 1, time, and the change
    residuals: np.ndarray
    rho: float
    sd: float
    lost: np.ndarray  # the fitted columns, orthogonal, and as large as the noise along them
    spreads: np.ndarray  # the scatter at each of the record's times, over that of the `residuals`


class Bootstrap(Source):
    """One series' fitted curve plus its residuals, resampled so as to keep their dependence.

    Resampling values, not changes, keeps successive changes alternating as they do in the data.
    Replicates are whole numbers if the record has only those.

    Args:
        y: The record.
        method: "block" joins circular blocks of residuals; "ar" resamples AR(1) innovations.
        block: The block length. By default sqrt(n), or longer for persistent residuals.
        trend: "keep", "remove", or a slope per year to put in its place; a list is a sweep.
        model: The curve, fitted by least squares: "linear", or a line with a "hinge" or a "step".
            "auto" adds a change where `compare` favours it 3 to 1 over a line and a constant.
        frequency: As in `compare`.
        errors: The record's standard errors. Residuals are rescaled for the times that they go to.
        gaps: Whether replicates have the record's gaps. By default they do where no length is
            given, and a plan for a chosen length is for a complete record.
        noise: From `ts.noise`, in place of resampling. Each replicate draws the noise's sd, and any
            arguments left out, from their posterior, so power allows for their uncertainty.

    Example:
        >>> import trendscan as ts
        >>> Bootstrap(ts.load("nile"), model="linear").sample(replicates=3).shape
        (3, 100)
    """

    y: ArrayLike
    method: str = "block"
    block: int | None = None
    trend: str | ArrayLike = "keep"
    model: str = "auto"
    frequency: str = "annual"
    errors: ArrayLike | None = None
    gaps: bool | None = None
    noise: Noise | None = None
    band: tuple[float, float] = static(default=(0.0, 1.0), init=False)

    def __post_init__(self) -> None:
        choice(self.named("method"), self.method, ("block", "ar"))
        choice(self.named("model"), self.model, ("auto", "linear", *CHANGES))
        if isinstance(self.trend, str):
            choice(self.named("trend"), self.trend, ("keep", "remove"))
        else:
            vars(self)["trend"] = sweepable(self.named("trend"), self.trend, REAL)
        values = self.record[1]
        if message := refusal(screen(values[None], SHORTEST, True)[0], SHORTEST):
            raise InputError(message)
        if not isinstance(self.gaps, bool | None):
            raise InputError(f"{self.named('gaps')} is {brief(self.gaps)}; give True or False.")
        if self.noise is not None:
            if not isinstance(self.noise, Noise):
                raise InputError(f"{self.named('noise')} is {brief(self.noise)}; see ts.noise.")
            if self.block is not None or self.method != "block" or self.errors is not None:
                raise InputError("noise replaces resampling; leave out method, block and errors.")
        if self.block is not None:
            if self.method == "ar":
                raise InputError("block is given, but method is 'ar'; leave one of them out.")
            vars(self)["block"] = whole(
                self.named("block"), self.block, 1, int((values == values).sum())
            )

    @cached_property
    def record(self) -> tuple[TimeAxis, np.ndarray, Batch]:
        return one_record("y", self.y, self.frequency)

    def arguments(self) -> dict[str, Any]:
        errors = None if self.errors is None else {"digest": fingerprint(self._errors)}
        return super().arguments() | {"y": self.record[2].digest, "errors": errors}

    @cached_property
    def _errors(self) -> np.ndarray:
        times, _, batch = self.record
        return np.interp(times.values, batch.time, stated_errors(self.errors, batch).ravel())

    def _spreads(self, design: np.ndarray, values: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """From the stated errors, and the variance of the noise that is likeliest beside them."""
        if self.errors is None:
            return np.ones(len(seen))
        squares = (values - design @ np.linalg.lstsq(design, values)[0]) ** 2
        totals = squares.mean() * np.geomspace(1e-6, 1, 60)[:, None] + self._errors**2
        best = (squares / totals[:, seen] + np.log(totals[:, seen])).sum(1).argmin()
        return np.sqrt(totals[best] / np.median(totals[best, seen]))

    def _best_change(self, times: TimeAxis, values: np.ndarray) -> tuple[str, float]:
        if self.model == "linear":
            return self.model, 0.0
        names = ("constant", "linear", *CHANGES)
        compared = Comparison(
            times, Runtime(), names, extras="change_point", noise=AR1(), min_segment=3
        )
        found = compared.compute(values[None])
        factors, knots = (
            dict(zip(names, found[n][0, 0], strict=True))
            for n in ("log_bayes_factor", "change_point")
        )
        model = max(CHANGES, key=factors.__getitem__) if self.model == "auto" else self.model
        if self.model == "auto" and factors[model] < max(0, factors["linear"]) + CHANGE_EVIDENCE:
            return "linear", 0.0
        return model, knots[model]

    def _design(self, time: np.ndarray, model: str, knot: float, origin: float) -> np.ndarray:
        change = MODELS[model].columns(time, Landmarks((knot,)))[-1] * (model in CHANGES)
        return np.c_[np.ones(len(time)), time - origin, change]

    @cached_property
    def fit(self) -> Fit:
        times, values, _ = self.record
        model, knot = self._best_change(times, values)
        time, seen = times.values, ~np.isnan(values)
        count, origin, mean = int(seen.sum()), time[seen].mean(), values[seen].mean()
        design = self._design(time[seen], model, knot, origin)
        spreads = self._spreads(design, values[seen] - mean, seen)
        design, values = design / spreads[seen, None], (values - mean) / spreads
        coefficients, _, rank, _ = np.linalg.lstsq(design, values[seen])
        # The residuals are what is resampled, so rho is their own correlation, not the noise's.
        # Fitting shrinks the residuals and their correlation; both are put back, to first order.
        residuals = values[seen] - design @ coefficients
        sd = math.sqrt(residuals @ residuals / (count - rank))
        sample = residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1)
        rho = float(np.clip(sample + (rank + (rank + 2) * sample) / count, -0.98, 0.98))
        slow_sd = sd * math.sqrt(min((1 + rho) / (1 - rho), count / rank))
        lost = np.linalg.qr(design)[0].T * slow_sd * (np.arange(3) < rank)[:, None]
        return Fit(model, knot, origin, coefficients, residuals, rho, sd, lost, spreads)

    @property
    def block_length(self) -> int:
        """The larger of sqrt(n) and Carlstein's (1986) rule for AR(1), up to a third of n."""
        count, rho = len(self.fit.residuals), abs(self.fit.rho)
        rule = (2 * rho / (1 - rho**2)) ** (2 / 3) * (1.5 * count) ** (1 / 3)
        return self.block or round(min(max(math.sqrt(count), rule), count / 3))

    @cached_property
    def noises(self) -> NoiseDraws | None:
        return noise_draws(*self.record[:2], self.noise) if self.noise else None

    def true_noise(self) -> Noise | None:
        return None if self.noise else AR1(self.fit.rho)

    def settled(self, is_plan: bool) -> Source:
        return self.replaced(gaps=not is_plan) if self.gaps is None else self

    def extremes(self) -> tuple[Source, ...]:
        return tuple(self.replaced(band=band) for band in EXTREME_BANDS if self.noises)

    def own_length(self) -> int:
        return len(self.record[0])

    def provenance(self) -> dict[str, Any]:
        count, ranges = len(self.fit.residuals), {}
        if noises := self.noises:
            ranges = {
                f"record_{name}{end}": float(np.quantile(drawn, share))
                for name, drawn in (("sd", noises.sd), ("rho", noises.lag_one))
                for end, share in zip(ENDS, (0.5, 0.05, 0.95), strict=True)
            }
        return {
            "record_values": count,
            "record_gaps": self.own_length() - count,
            "record_model": self.fit.model,
            "record_sd": self.fit.sd,
            "record_rho": self.fit.rho,
            **ranges,
        }

    def timeline(self, n: int) -> Timeline:
        times, values, _ = self.record
        if self.gaps is False:
            seen = times.values[~np.isnan(values)]
            step = TimeAxis(seen).step
            time = seen[0] + (int(step) if step % 1 == 0 else step) * np.arange(n)
            return Timeline(time, np.ones(n, bool))
        return Timeline(times.continued(n), np.resize(~np.isnan(values), n))

    def sweep(self) -> Sweep:
        named = isinstance(self.trend, str)
        axis, values = Sweep.of({"trend": 0.0 if named else self.trend})
        fixed = {
            "kept": float(named and self.trend == "keep"),
            "level": np.nanmean(self.record[1]),
            "sd": self.fit.sd,
            "rho": self.fit.rho,
        }
        return Sweep(
            axis, {"slope": values["trend"], **{k: np.full(axis.size, v) for k, v in fixed.items()}}
        )

    def null(self, settings: Arrays) -> Arrays:
        return settings | {name: settings[name] * 0 for name in ("kept", "slope")}

    def process(self, time: np.ndarray) -> draws.Process:
        fit, values = self.fit, self.record[1]
        if self.noise and self.noise.floats(len(time)) > MOST_NOISE_FLOATS:
            raise InputError("n is too long to draw this noise afresh for each series; use ARMA.")
        residuals = fit.residuals
        if self.method == "ar":
            residuals = residuals * fit.sd / (residuals.std() or 1)
        innovations = residuals[1:] - fit.rho * residuals[:-1]
        size = 2 ** len(residuals).bit_length()
        resampling = draws.Resampling(
            time - fit.origin,
            self._design(time, fit.model, fit.knot, fit.origin) @ fit.coefficients,
            np.resize(fit.spreads, len(time)),
            pad(residuals, size),
            pad(fit.lost, size),
            pad(innovations - innovations.mean(), size),
            len(residuals),
            self.block_length if self.method == "block" else None,
            1.0 if (np.nan_to_num(values) % 1 == 0).all() else None,
        )
        return Plausible(resampling, self.noises, self.band) if self.noises else resampling
