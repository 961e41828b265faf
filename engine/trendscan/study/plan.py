"""An analysis's outputs, and how blocks of series fill them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trendscan.runtime.job import Arrays
from trendscan.runtime.threads import in_threads
from trendscan.series.status import Status, screen
from trendscan.sweeps import Axis

ENDS = ("", "_lower", "_upper")


class Lookup(NamedTuple):
    """An output that is `table[rows]`, left unmade so that it is written only once.

    Rows past the table's end stand for its last.
    """

    table: np.ndarray
    rows: np.ndarray

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.table.take(self.rows, 0, mode="clip")


def _written(target: np.ndarray, positions: np.ndarray, found: Any) -> np.ndarray:
    """`target`, with `found` at these increasing positions."""
    run = target[positions[0] : positions[-1] + 1]
    if len(run) > len(positions):
        target[positions] = np.asarray(found).reshape(-1, *target.shape[1:])
    elif isinstance(found, Lookup):
        table = found.table.astype(target.dtype, copy=False)
        table.take(found.rows, 0, run.reshape(*found.rows.shape, *table.shape[1:]), mode="clip")
    elif len(run) == len(target):  # the only block, so no other thread holds `target`
        return found.reshape(target.shape).astype(target.dtype, copy=False)
    else:
        run[:] = found.reshape(run.shape)
    return target


@dataclass(frozen=True)
class Plan:
    """An analysis with its settings fixed, ready for any rows on one time axis.

    Attributes:
        outputs: Each variable's axes after the series'.
        compute: From usable rows to the outputs, and optionally a "status".
        shortest: The fewest values that a series needs.
        must_vary: Whether a constant series has no answer.
        dtypes: Of the outputs that do not follow `precision`.
        with_rows: Whether `compute` also takes the rows' positions in the batch.
        check: Gives the status of rows that are otherwise usable.
        kept: Where `compute` puts whatever it keeps besides. From workers, it gets the future
            of each chunk's own list.
    """

    outputs: dict[str, tuple[Axis, ...]]
    compute: Callable[..., Arrays]
    shortest: int
    must_vary: bool = True
    dtypes: dict[str, type] = field(default_factory=dict)
    with_rows: bool = False
    check: Callable[[np.ndarray], np.ndarray] | None = None
    kept: list = field(default_factory=list)

    def computed(self, values: np.ndarray, rows: np.ndarray) -> Arrays:
        return self.compute(values, rows) if self.with_rows else self.compute(values)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(axis.size for axis in axes) for name, axes in self.outputs.items()}

    @cached_property
    def floats_per_series(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def empty(self, series: int, dtype: np.dtype) -> Arrays:
        """Room for the outputs and status of so many series."""
        return {"status": np.empty(series, np.int8)} | {
            name: np.empty((series, *self.shapes[name]), self.dtypes.get(name, dtype))
            for name in self.outputs
        }

    def fill(self, arrays: Arrays, positions: np.ndarray, values: np.ndarray, workers: int) -> None:
        """Analyse the rows at these positions. Unusable ones get NaN.

        Threads may fill one `arrays` at once, at different positions.
        """
        status = screen(values, self.shortest, self.must_vary)
        if self.check:
            status[status == Status.OK] = self.check(values[status == Status.OK])
        usable = status == Status.OK
        if not usable.all():
            for array in arrays.values():
                array[positions[~usable]] = np.nan if array.dtype.kind == "f" else 0
            values = values[usable]
        if len(kept := positions[usable]):
            found = self.computed(values, kept)
            status[usable] = found.get("status", Status.OK)

            def write(name: str) -> None:
                arrays[name] = _written(arrays[name], kept, found[name])

            # Filling fresh memory is slow enough to share out.
            large = len(kept) * self.floats_per_series > 2**18
            list(in_threads(write, list(self.outputs), workers if large else 1))
        arrays["status"][positions] = status
