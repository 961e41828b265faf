"""What every source of series shares."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr

from trendscan.marginal.noise import Noise
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime, require_memory
from trendscan.sampling import draws
from trendscan.series.time_axis import MAX_LENGTH, TimeAxis
from trendscan.spec import Spec, whole
from trendscan.study.study import WAYS_OUT, Study
from trendscan.sweeps import Axis, Sweep

MAX_REPLICATES = 2**31 - 1
MEASURING, CALIBRATING = range(2)  # independent streams of draws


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
        """The wait that the noise's lags are counted in."""
        return TimeAxis(time).step

    def true_noise(self) -> Noise | None:
        """Its noise, whose arguments and `sd` are among the settings, if it has one."""
        return None

    def may_tie(self) -> bool:
        """Whether successive values can be equal."""
        return True

    def own_length(self) -> int | None:
        return None

    def settled(self, is_plan: bool) -> "Source":
        """With any default stated that depends on whether a length was chosen for it."""
        return self

    def extremes(self) -> tuple["Source", ...]:
        """If its noise is uncertain: the source in a kind noise, and in a harsh one."""
        return ()

    def independent(self, lengths: np.ndarray) -> np.ndarray:
        """The most replicates of each length that do not repeat each other."""
        return np.full(len(lengths), np.inf)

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
        source = self.settled(n is not None)
        n = whole("n", self.own_length() if n is None else n, 1, MAX_LENGTH)
        replicates, seed = checked_draws(replicates, seed)
        settings = {"source": source, "n": n, "replicates": replicates}
        study = Study("sample", settings, options, seed=seed)
        axis = self.sweep().axis
        require_memory(8 * axis.size * replicates * n, "this sample", WAYS_OUT)
        axes = (
            axis,
            Axis.over("replicate", np.arange(replicates)),
            Axis.over("time", source.timeline(n).time),
        )
        values = source.draw(n, range(replicates), seed, study.runtime)
        result = study.label({"value": axes}, {"value": values})
        return result.value.assign_attrs(result.attrs)
