"""What the kernels know of a trend model."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.record import Record
from trendscan.marginal.regression import Fit, Regression
from trendscan.marginal.wander import Wander
from trendscan.spec import Numbers, Spec

MIN_SEGMENT = 3  # the least that is chosen for a record
AUTO = 0  # as a `min_segment`: a tenth of the record, and 5 values if it has room
_column_counts: dict[type, int] = {}


class Landmarks(NamedTuple):
    """The times that a model's columns may refer to, less `origin` like the times they are for."""

    changes: tuple[Numbers | float, ...] = ()
    first: Numbers | float = 0.0
    last: Numbers | float = 0.0
    origin: Numbers | float = 0.0

    @classmethod
    def of(cls, record: Record, changes: tuple[Array, ...] = ()) -> "Landmarks":
        """`changes` are places in the record."""
        time = jnp.asarray(record.time)
        return cls(tuple(time[place] for place in changes), time[0], time[-1], record.origin)


class Candidates(NamedTuple):
    """A model's fit [candidate, node] for each choice of its change points.

    Attributes:
        admissible: [candidate]; those that are have equal prior chances, unless it holds odds.
        wander: Any random columns, whose amplitudes are then the candidates.
        changes: For each change point, its place in the record.
    """

    fit: Fit
    admissible: Array
    changes: tuple[Array, ...] = ()
    wander: Wander | None = None


class TrendModel(Spec, ABC):
    """To add one: give its `name`, its `words` and its `columns`."""

    name: ClassVar[str]
    words: ClassVar[str]
    CHANGES: ClassVar[int] = 0
    SHARED: ClassVar[int] = 0  # values that belong to the segments on both sides of a change
    COEFFICIENTS: ClassVar[tuple[str, ...]] = ()  # as a `Conjugate` prior names them
    EFFECTS: ClassVar[dict[str, tuple[float, ...]]] = {}  # sums of its coefficients to report

    @abstractmethod
    def columns(self, time: Numbers, landmarks: Landmarks) -> list[Numbers]:
        """The columns besides the level, at times counted from the record's mean time."""

    def rates(self, time: Array, landmarks: Landmarks) -> list[Numbers]:
        return jax.jvp(lambda at: self.columns(at, landmarks), (time,), (jnp.ones_like(time),))[1]

    def random_columns(self, time: Array, landmarks: Landmarks) -> Array:
        """[column, ...], with Normal coefficients. `candidates` must then give a `wander`."""
        return jnp.zeros((0, *time.shape), time.dtype)

    def variances_left_out(
        self, time: Array, landmarks: Landmarks, wander: Wander
    ) -> tuple[Array, Array]:
        """Of the curve and of its rate, that `random_columns` do not hold."""
        return 0 * time, 0 * time

    def column_count(self) -> int:
        if type(self) not in _column_counts:
            one = self.replaced(**dict.fromkeys(self.hyperparameters(), 1.0))
            columns = one.columns(np.ones(1), Landmarks((0.0,) * self.CHANGES, 0.0, 2.0))
            _column_counts[type(self)] = len(columns)
        return _column_counts[type(self)]

    def shortest(self, min_segment: int = AUTO) -> int:
        """The fewest values that it needs."""
        segments = (self.CHANGES + 1) * (min_segment or MIN_SEGMENT) - self.CHANGES * self.SHARED
        return max(segments if self.CHANGES else 0, 2 * MIN_SEGMENT, self.column_count() + 3)

    def floats(self, length: int) -> int:
        """The working memory of `candidates`, for each node."""
        return (self.column_count() + 1) * length ** (self.CHANGES + 1)

    def admits(
        self, changes: tuple[Numbers, ...], count: Numbers, min_segment: Numbers | int
    ) -> Any:
        """Whether these change points leave every segment long enough."""
        xp = count.__array_namespace__()
        starts, stops = [0 * count, *changes], [*(place + self.SHARED for place in changes), count]
        lengths = xp.broadcast_arrays(*(b - a for a, b in zip(starts, stops, strict=True)))
        room = xp.minimum(xp.maximum(5, -(-count // 10)), count // (self.CHANGES + 1))
        least = xp.where(min_segment == AUTO, xp.maximum(room, MIN_SEGMENT), min_segment)
        return xp.stack(lengths).min(0) >= least if changes else xp.ones(1, bool)

    def candidates(self, regression: Regression, min_segment: Numbers | int) -> Candidates:
        """By the general route. A model may bring a quicker one."""
        record = regression.record
        places = jnp.indices((len(record.time),) * self.CHANGES)
        changes = tuple(place.ravel() for place in places)
        columns = self.columns(record.time[:, None], Landmarks.of(record, changes))
        fit = regression.fit([jnp.asarray(column) for column in columns])
        return Candidates(fit, self.admits(changes, record.count, min_segment), changes)
