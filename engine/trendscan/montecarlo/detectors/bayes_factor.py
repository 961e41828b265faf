"""The comparison's Bayes factor as a detector."""

from typing import Any

import numpy as np

from trendscan.analyses.compare.comparison import SCALE, Comparison
from trendscan.errors import InputError
from trendscan.marginal.noise import Noise
from trendscan.marginal.trend import TrendModel
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.models.noise.ar1 import AR1
from trendscan.montecarlo.detectors.detector import Detector, Setup
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import (
    PERSISTENCE,
    POSITIVE,
    Given,
    swept,
)
from trendscan.study.analysis import Statistic
from trendscan.study.parts import (
    DEFAULT_MODELS,
    DEFAULT_NOISE,
    NoiseSweep,
    chosen_models,
    model_arguments,
    with_arguments,
)


class BayesFactor(Detector):
    """`compare`'s Bayes factor for `model` passes `threshold`.

    `model` is one of `compare`'s, a list of them, or "any" for its changing models together. The
    other arguments are as in `compare`.
    """

    threshold: Given = swept(POSITIVE, default=10.0)
    model: str | TrendModel | tuple[str | TrendModel, ...] = "linear"
    rho: Given = swept(PERSISTENCE, default=None)
    scale: Given = swept(SCALE, default=DEFAULT_SCALE)
    noise: Noise | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.model, str) and self.model == "any":
            vars(self)["model"] = tuple(name for name in DEFAULT_MODELS if name != "constant")
        chosen_models(self.model, self.named("model"))
        if NoiseSweep(self.noise, self.rho).is_dict:
            raise InputError("BayesFactor's noise is a dict; give a dict of detectors instead.")
        if self.noise is None and self.rho is None:
            vars(self)["noise"] = DEFAULT_NOISE

    def shortest(self) -> int:
        return max(model.shortest() for model in chosen_models(self.model))

    def hyperparameters(self) -> dict[str, Any]:
        of_noise = self.noise.hyperparameters() if self.noise else {}
        return super().hyperparameters() | of_noise | model_arguments(chosen_models(self.model))

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        noise = self.noise or AR1(0)
        noise = noise.replaced(**{name: given[name] for name in noise.hyperparameters()})
        models = with_arguments(chosen_models(self.model), given)
        times = TimeAxis(np.asarray(setup.prefixes.time))
        comparison = Comparison(times, setup.runtime, models, scale=given["scale"], noise=noise)
        return next(comparison.conclusions(setup.layout, np.ptp(setup.prefixes.steps) == 0))

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return np.log(given["threshold"])
