"""Sources of a line, a hinge or a step in noise."""

from typing import Any, ClassVar

import jax
import numpy as np

from trendscan.errors import InputError, brief
from trendscan.marginal.noise import Noise
from trendscan.models.noise.ar1 import AR1
from trendscan.models.trends import MODELS
from trendscan.montecarlo.sources.source import Source, Timeline
from trendscan.runtime.job import Arrays
from trendscan.sampling import draws
from trendscan.series.batch import one_record
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import CORRELATION, POSITIVE, REAL, Domain, Given, swept

FINITE_VARIANCE = Domain("a finite number above 2", lambda x: np.isfinite(x) & (x > 2))
EFFECTS = ("slope", "change", "size")


class NoisyCurve(Source):
    """What `Trend`, `Hinge` and `Step` share."""

    slope: Given = swept(REAL, default=0.0)
    sd: Given = swept(POSITIVE, default=1.0)
    rho: Given = swept(CORRELATION, default=0.0)
    level: Given = swept(REAL, default=0.0)
    dof: Given = swept(FINITE_VARIANCE, default=None)
    rounding: Given = swept(POSITIVE, default=None)
    gaps: Timeline | None = None  # given as a record
    noise: Noise | None = None
    SHAPE: ClassVar[str] = "linear"

    def __post_init__(self) -> None:
        if isinstance(self.rounding, bool):
            vars(self)["rounding"] = 1.0 if self.rounding else None
        super().__post_init__()
        if self.gaps is not None:
            times, values, _ = one_record(self.named("gaps"), self.gaps)
            vars(self)["gaps"] = Timeline(times.values, ~np.isnan(values))
        if (noise := self.noise) is None:
            return
        if not isinstance(noise, Noise):
            raise InputError(f"{self.named('noise')} is {brief(noise)}; give one from ts.noise.")
        if np.any(self.rho):
            raise InputError("noise and rho are both given; rho=x means AR1(x), so leave one out.")
        for name in noise.free():
            raise InputError(f"{noise.named(name)} is missing; a source needs its value.")
        for name in noise.priors():
            raise InputError(f"{noise.named(name)} is a prior; a source needs its value.")
        for name in noise.hyperparameters().keys() & self.__dataclass_fields__.keys() - {"rho"}:
            raise InputError(f"{noise.named(name)} has the name of one of the source's; rename it.")

    def takes_prior(self, argument: str) -> bool:
        return argument in EFFECTS

    def hyperparameters(self) -> dict[str, Any]:
        """An effect that is drawn from a prior is multiplied by 1, and in the null by 0."""
        own = super().hyperparameters() | dict.fromkeys(self.priors(), 1.0)
        return own | self.true_noise().hyperparameters()

    def true_noise(self) -> Noise:
        return self.noise or AR1().replaced(rho=self.rho)

    def may_tie(self) -> bool:
        return self.rounding is not None

    def own_length(self) -> int | None:
        return self.gaps and len(self.gaps.time)

    def timeline(self, n: int) -> Timeline:
        if (record := self.gaps) is None:
            return super().timeline(n)
        return Timeline(TimeAxis(record.time).continued(n), np.resize(record.observed, n))

    def step(self, time: np.ndarray) -> float:
        return 1.0 if self.gaps is None else TimeAxis(self.gaps.time).step

    def process(self, time: np.ndarray) -> draws.Process:
        if not (priors := self.priors()):
            return self.curve(time)
        return draws.DrawnEffects(self.curve(time), jax.tree.map(lambda _: 0.0, priors))

    def curve(self, time: np.ndarray) -> draws.Curve:
        noise, shape = self.true_noise(), MODELS[self.SHAPE]
        if len(time) > 1.1 * noise.LONGEST:  # which allows for padding
            raise InputError(f"n is over {noise.LONGEST:,}, the most for this noise; give less.")
        noise.check_times(np.diff(time) / self.step(time))
        return draws.Curve(
            (time - time[0]) * 1.0,
            self.step(time),
            noise.blank(),
            shape if shape.CHANGES else None,
            self.dof is not None,
            tuple(noise.hyperparameters()),
        )

    def null(self, settings: Arrays) -> Arrays:
        drawn = {
            f"{name}_{k}" for name, one in self.priors().items() for k in one.hyperparameters()
        }
        zeroed = {*EFFECTS, "at", *drawn}
        return {name: values * (name not in zeroed) for name, values in settings.items()}


class Trend(NoisyCurve):
    """level + slope * time, in noise from a stationary start.

    Args:
        slope: Per year. From a prior, each series draws its own, and power is then assurance.
        sd: The noise's marginal sd.
        rho: The noise's correlation from one step to the next.
        level: The curve's value at the first time.
        dof: If given, innovations are Student-t with these degrees of freedom, and the same sd.
        rounding: Round values to this unit: 1, or True, for whole days.
        gaps: A real record, whose times and gaps the series copy. Longer series repeat them.
        noise: From `ts.noise`, with its arguments given, in place of `rho`.

    Example:
        >>> Trend(slope=[0, 0.01], sd=0.1, rho=0.5).sample(n=30, replicates=5).dims
        ('slope', 'replicate', 'time')
    """


class Hinge(NoisyCurve):
    """A `Trend` whose slope grows by `change`, `at` years after the start."""

    SHAPE: ClassVar = "hinge"
    change: Given = swept(REAL, kw_only=True)
    at: Given = swept(POSITIVE, kw_only=True)


class Step(NoisyCurve):
    """A `Trend` whose level shifts by `size`, from `at` years after the start."""

    SHAPE: ClassVar = "step"
    size: Given = swept(REAL, kw_only=True)
    at: Given = swept(POSITIVE, kw_only=True)


class InNoise(Source):
    """A source that is built on the noise of a `Trend`. Subclasses declare `rho` and `noise`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.latent()

    def latent(self) -> Trend:
        rho, noise = (vars(self)[name] for name in ("rho", "noise"))
        return Trend(rho=0.0 if rho is None else rho, noise=noise)

    def hyperparameters(self) -> dict[str, Any]:
        return super().hyperparameters() | self.latent().true_noise().hyperparameters()

    def null(self, settings: Arrays) -> Arrays:
        return settings | {"slope": 0 * settings["slope"]}
