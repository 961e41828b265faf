"""What `sensitivity` and `power` need from an analysis, besides its public outputs."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache, partial
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from trendscan.marginal.record import Prefixes, Record
from trendscan.runtime import tuning
from trendscan.runtime.job import Cut
from trendscan.runtime.options import Runtime
from trendscan.runtime.progress import progress_bar
from trendscan.series.records import Records
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import POSITIVE, Domain, Numbers, Spec
from trendscan.study.plan import Plan
from trendscan.sweeps import Axis

Powers = tuple[float, float]  # on the prior, and on the likelihood
PLAIN: Powers = (1.0, 1.0)
DECADES = np.geomspace(0.01, 10, 31)  # around a prior's natural scale


class Statistic(Spec, ABC):
    """What a detector compares with its threshold. Larger means more evidence."""

    @abstractmethod
    def at_lengths(
        self, values: Float[Array, "time series"], prefixes: Prefixes, truth: dict[str, Array]
    ) -> Float[Array, "length series"]:
        """For the series cut short at each length. `truth` holds their source's arguments."""

    def footprint(self, times: int, lengths: int) -> int:
        """Floats of working memory per series."""
        return 8 * (times + lengths)


class Conclusion(Statistic):
    """An analysis's answer as one traceable number for each series and setting."""

    @abstractmethod
    def __call__(self, data: Any) -> Float[Array, "series setting"]:
        """`data` is a batch of records, or the few numbers of each that the analysis needs."""

    def at_length(self, number: Array) -> "Conclusion":
        """With only what belongs to one of the lengths."""
        return self

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        """The general route: one length at a time."""

        def at_length(size: int, current: tuple[Array, Array, Array]) -> Array:
            number, count, step = current
            real, kept = jnp.arange(size) < count, jnp.minimum(jnp.arange(size), count - 1)
            origin = (real * prefixes.time[:size]).sum() / count
            time, zero = jnp.asarray(prefixes.time)[kept] - origin, jnp.zeros(1)
            record = Record(time[None], zero, count[None], step[None], origin[None], zero, zero)
            return self.at_length(number)(record.with_values(values[kept].T))[:, 0]

        each = (jnp.arange(len(prefixes.counts)), prefixes.counts, prefixes.steps)
        found = [
            jax.lax.map(
                partial(at_length, size), jax.tree.map(itemgetter(slice(start, stop)), each)
            )
            for start, stop, size in prefixes.spans
        ]
        return jnp.concatenate(found)


class Data(Spec, ABC):
    @abstractmethod
    def __call__(self) -> tuple[PyTree, Numbers | int]:
        """In a kernel: a `Conclusion`'s data, and how many usable series each row stands for."""


class Held(Data):
    """Data that are already on the host."""

    data: Cut[PyTree]
    weights: Cut[Numbers | int]

    def __call__(self) -> tuple[PyTree, Numbers | int]:
        return self.data, self.weights


class Rows(ABC):
    """`count` series with the times and gaps of `records`."""

    records: Records
    count: int

    @abstractmethod
    def data(self, numbers: range) -> Data:
        """Some of them, as records."""

    @abstractmethod
    def reach(self) -> np.ndarray:
        """About how far their values lie from their middle."""

    def known(self) -> Records | None:
        """The records themselves, if the host has their values."""
        return None

    def blocks(self, floats: int, runtime: Runtime) -> Iterator[range]:
        """As many at a time as may each send so many floats back to the host."""
        step = max(1, tuning.RETURNED_FLOATS // floats)
        starts = range(0, self.count, step)
        with progress_bar(len(starts), runtime.progress) as advance:
            for start in starts:
                yield range(self.count)[start : start + step]
                advance()


class Case(NamedTuple):
    """A conclusion for some rows, and for some positions along the analysis's axis.

    If the conclusion has settings of its own, or further axes, `picks` index it for each position.
    """

    conclusion: Conclusion
    data: Data
    rows: int
    settings: np.ndarray
    footprint: float
    widest: dict[str, int]
    picks: tuple[np.ndarray, ...] = ()
    cpu_footprint: float | None = None


class Standing(NamedTuple):
    """How each prior stands towards the data.

    Attributes:
        conflict: The prior predictive's probability of data as unusual as these.
        expectation: Orders the priors by how readily they expect the conclusion. It is NaN for
            one that holds to a conclusion against the data.
    """

    conflict: np.ndarray
    expectation: np.ndarray


class Analysis(ABC):
    """An analysis on one time axis, with its settings fixed.

    Attributes:
        SETTINGS: The arguments that `sensitivity` passes on.
        THRESHOLD: The default and the domain of what counts as reaching the conclusion.
        axis: The settings that it sweeps.
        series: The batch's axis, where some of those settings are zipped with it.
    """

    SETTINGS: ClassVar[tuple[str, ...]]
    THRESHOLD: ClassVar[tuple[float, Domain]] = (3.0, POSITIVE)
    axis: Axis
    series: Axis | None = None
    meaning = "ln Bayes factor for a trend"

    @abstractmethod
    def __init__(self, times: TimeAxis, runtime: Runtime, **settings: Any) -> None: ...

    @classmethod
    def completed(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings with every default stated, so that later defaults do not matter."""
        return {name: _parameters(cls)[name].default for name in cls.SETTINGS} | settings

    @staticmethod
    @abstractmethod
    def default_sweep(times: TimeAxis, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        """What `sensitivity` sweeps unless it is told."""

    @abstractmethod
    def plan(self) -> Plan:
        """The public call's outputs."""

    @abstractmethod
    def cases(self, rows: Rows) -> Iterator[Case]:
        """Conclusions that between them cover each row and setting once."""

    @abstractmethod
    def standing(self, values: np.ndarray) -> Standing:
        """How the priors stand towards one series."""

    def bounds(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Any limits on one series' answer over whole classes of priors, along `axis`."""
        return {}

    def bar(self, threshold: float) -> float:
        """What the conclusion must exceed."""
        return float(np.log(threshold))


@cache
def _parameters(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def two_sided(tail: np.ndarray) -> np.ndarray:
    return np.clip(2 * np.minimum(tail, 1 - tail), 0, 1)


def two_figures(value: float) -> float:
    """Rounded, so that the labels of a default sweep are easy to read."""
    return float(f"{value:.2g}")
