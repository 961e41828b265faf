"""The comparison's Bayes factor as a detector."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.compare.comparison import SCALE, Comparison
from trendscan.errors import InputError
from trendscan.marginal.noise import Noise
from trendscan.marginal.outliers import MOST, bars, gross_outliers, without
from trendscan.marginal.record import Record
from trendscan.marginal.trend import TrendModel
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.models.noise.ar1 import AR1
from trendscan.montecarlo.detectors.detector import Detector, Setup
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import (
    PERSISTENCE,
    POSITIVE,
    Given,
    Numbers,
    swept,
)
from trendscan.study.analysis import Conclusion, Statistic
from trendscan.study.outliers import SCREENING_NOISE, sets_aside
from trendscan.study.parts import (
    DEFAULT_MODELS,
    DEFAULT_NOISE,
    NoiseSweep,
    checked_segments,
    chosen_models,
    model_arguments,
    with_arguments,
)


class Screened(Conclusion):
    """`inner` has an entry for each length and each number of values set aside."""

    inner: Conclusion
    bars: Numbers
    number: Array | int = 0

    def at_length(self, number: Array) -> Conclusion:
        return self.replaced(number=number)

    def __call__(self, record: Record) -> Array:
        bars = jnp.asarray(self.bars)[self.number][None]
        shorter = without(record, gross_outliers(record, bars, SCREENING_NOISE)["places"])
        entry = (MOST + 1) * self.number + record.count - shorter.count
        return self.inner.at_length(jnp.asarray(entry))(shorter)

    def footprint(self, times: int, lengths: int) -> int:
        return 4 * self.inner.footprint(times, lengths)


class BayesFactor(Detector):
    """`compare`'s Bayes factor for `model` passes `threshold`.

    `model` is one of `compare`'s, a list of them, or "any" for its changing models together. The
    other arguments are as in `compare`, except that outliers are kept by default.
    """

    threshold: Given = swept(POSITIVE, default=10.0)
    model: str | TrendModel | tuple[str | TrendModel, ...] = "linear"
    rho: Given = swept(PERSISTENCE, default=None)
    scale: Given = swept(SCALE, default=DEFAULT_SCALE)
    noise: Noise | None = None
    min_segment: int | str | None = None
    outliers: str = "keep"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.model, str) and self.model == "any":
            vars(self)["model"] = tuple(name for name in DEFAULT_MODELS if name != "constant")
        chosen_models(self.model, self.named("model"))
        if NoiseSweep(self.noise, self.rho).is_dict:
            raise InputError("BayesFactor's noise is a dict; give a dict of detectors instead.")
        sets_aside(self.outliers)
        if np.ndim(segment := checked_segments(self.min_segment)):
            raise InputError(
                "BayesFactor's min_segment is a list; give a dict of detectors instead."
            )
        vars(self)["min_segment"] = int(segment) or "auto"
        if self.noise is None and self.rho is None:
            vars(self)["noise"] = DEFAULT_NOISE

    def takes_prior(self, argument: str) -> bool:
        return argument == "rho"

    def shortest(self) -> int:
        return max(
            model.shortest(int(checked_segments(self.min_segment)))
            for model in chosen_models(self.model)
        )

    def hyperparameters(self) -> dict[str, Any]:
        of_noise = self.noise.hyperparameters() if self.noise else {}
        return super().hyperparameters() | of_noise | model_arguments(chosen_models(self.model))

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        noise = (self.noise or AR1(self.rho)).filled(given)
        models = with_arguments(chosen_models(self.model), given)
        times = TimeAxis(np.asarray(setup.prefixes.time))
        noise.check_times(np.diff(times.values) / setup.prefixes.steps[:, None])
        settings = {"scale": given["scale"], "noise": noise, "min_segment": self.min_segment}
        comparison, layout = Comparison(times, setup.runtime, models, **settings), setup.layout  # type: ignore[arg-type]
        if not sets_aside(self.outliers):
            return comparison.trend_factor(layout, bool(np.ptp(setup.prefixes.steps) == 0))
        counts = np.maximum(layout.counts[:, None] - np.arange(MOST + 1), self.shortest()).ravel()
        inner = comparison.trend_factor(layout._replace(counts=counts))
        return Screened(inner, bars(layout.counts, self.shortest()))

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return np.log(given["threshold"])
