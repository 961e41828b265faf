"""Synthetic sources of series."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr

from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime, require_memory
from trendscan.sampling import draws
from trendscan.spec import CORRELATION, POSITIVE, PROBABILITY, REAL, Domain, Spec, swept, whole
from trendscan.studies.series import MAX_LENGTH, continued, one_record, sampling_step
from trendscan.studies.study import WAYS_OUT, Study
from trendscan.studies.sweeps import Axis, Sweep

MAX_REPLICATES = 2**31 - 1
MEASURING, CALIBRATING = range(2)  # independent streams of draws
FINITE_VARIANCE = Domain("a finite number above 2", lambda x: np.isfinite(x) & (x > 2))


class Timeline(NamedTuple):
    time: np.ndarray
    observed: np.ndarray


def checked_draws(replicates: Any, seed: Any) -> tuple[int, int]:
    return whole("replicates", replicates, 1, MAX_REPLICATES), whole("seed", seed, 0, 2**63 - 1)


class Source(Spec, ABC):
    """Something to draw series from. Lists among its arguments are sweeps."""

    @abstractmethod
    def process(self, time: np.ndarray) -> draws.Process:
        """The sampler for these times."""

    @abstractmethod
    def null(self, settings: Arrays) -> Arrays:
        """The same settings without the trend."""

    def sweep(self) -> Sweep:
        return Sweep.of(self.hyperparameters())

    def timeline(self, n: int) -> Timeline:
        return Timeline(np.arange(n), np.ones(n, bool))

    def step(self, time: np.ndarray) -> float:
        """The wait across which the noise's correlation is rho."""
        return sampling_step(time)

    def own_length(self) -> int | None:
        return None

    def provenance(self) -> dict[str, Any]:
        """What a result's `attrs` should say of any real record behind the source."""
        return {}

    def draw(self, n: int, replicates: range, seed: int, runtime: Runtime) -> np.ndarray:
        """Values [setting, replicate, time]."""
        sweep, length = self.sweep(), padded_length(n, len(replicates))
        time, observed = self.timeline(n)
        inputs = {
            "process": self.process(pad(time, length)),
            "settings": Along("setting", sweep.values),
            "key": draws.stream_key(seed, MEASURING),
            "replicates": Along("replicate", replicates),
        }
        axes = {"setting": sweep.axis.size, "replicate": len(replicates)}
        job = Job(draws.draw, axes, inputs, {"length": length}, footprint=6 * length)
        values = run(job, runtime)["values"][..., :n]
        values[..., ~observed] = np.nan
        return values

    def sample(
        self,
        n: int | None = None,
        replicates: int = 1,
        seed: int = 0,
        **options: Unpack[RunOptions],
    ) -> xr.DataArray:
        """Draw series of length `n`, over any swept dimensions, `replicate` and `time`.

        Replicate k is the same series whatever `replicates` is, and the one that `power` and
        `sensitivity` see under the same seed. `n` may be left out where the source has a record.
        """
        n = whole("n", self.own_length() if n is None else n, 1, MAX_LENGTH)
        replicates, seed = checked_draws(replicates, seed)
        settings = {"source": self, "n": n, "replicates": replicates}
        study = Study("sample", settings, options, seed=seed)
        axis = self.sweep().axis
        require_memory(8 * axis.size * replicates * n, "this sample", WAYS_OUT)
        axes = (
            axis,
            Axis.over("replicate", np.arange(replicates)),
            Axis.over("time", self.timeline(n).time),
        )
        values = self.draw(n, range(replicates), seed, study.runtime)
        result = study.label({"value": axes}, {"value": values})
        return result.value.assign_attrs(result.attrs)


class NoisyCurve(Source):
    """What `Trend`, `Hinge` and `Step` share."""

    slope: Any = swept(REAL, default=0.0)
    sd: Any = swept(POSITIVE, default=1.0)
    rho: Any = swept(CORRELATION, default=0.0)
    level: Any = swept(REAL, default=0.0)
    dof: Any = swept(FINITE_VARIANCE, default=None)
    rounding: Any = swept(POSITIVE, default=None)
    gaps: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.rounding, bool):
            vars(self)["rounding"] = 1.0 if self.rounding else None
        super().__post_init__()
        if self.gaps is not None:
            time, values, _ = one_record(self.named("gaps"), self.gaps)
            vars(self)["gaps"] = Timeline(time, ~np.isnan(values))

    def own_length(self) -> int | None:
        return self.gaps and len(self.gaps.time)

    def timeline(self, n: int) -> Timeline:
        if (record := self.gaps) is None:
            return super().timeline(n)
        time = continued(record.time, n, sampling_step(record.time))
        return Timeline(time, np.resize(record.observed, n))

    def step(self, time: np.ndarray) -> float:
        return 1.0 if self.gaps is None else sampling_step(self.gaps.time)

    def process(self, time: np.ndarray) -> draws.Process:
        lags = np.diff(time, prepend=time[0]) / self.step(time)
        even = np.allclose(lags[lags > 0], 1)
        return draws.Curve((time - time[0]) * 1.0, None if even else lags, self.dof is not None)

    def null(self, settings: Arrays) -> Arrays:
        effects = ("slope", "change", "size", "at")
        return {
            name: values * 0.0 if name in effects else values for name, values in settings.items()
        }


class Trend(NoisyCurve):
    """level + slope * time, in AR(1) noise from a stationary start.

    Args:
        slope: Per year.
        sd: The noise's marginal sd.
        rho: The noise's correlation from one step to the next.
        level: The curve's value at the first time.
        dof: If given, innovations are Student-t with these degrees of freedom, and the same sd.
        rounding: Round values to this unit: 1, or True, for whole days.
        gaps: A real record, whose times and gaps the series copy. Longer series repeat them.

    Example:
        >>> Trend(slope=[0, 0.01], sd=0.1, rho=0.5).sample(n=30, replicates=5).dims
        ('slope', 'replicate', 'time')
    """


class Hinge(NoisyCurve):
    """A `Trend` whose slope grows by `change`, `at` years after the start."""

    change: Any = swept(REAL, kw_only=True)
    at: Any = swept(POSITIVE, kw_only=True)


class Step(NoisyCurve):
    """A `Trend` whose level shifts by `size`, from `at` years after the start."""

    size: Any = swept(REAL, kw_only=True)
    at: Any = swept(POSITIVE, kw_only=True)


class Bernoulli(Source):
    """Independent changes of +1 with chance `p`, and otherwise -1: n values make n - 1 changes."""

    p: Any = swept(PROBABILITY)

    def process(self, time: np.ndarray) -> draws.Process:
        return draws.Walk()

    def null(self, settings: Arrays) -> Arrays:
        return {"p": np.full_like(settings["p"], 0.5)}
