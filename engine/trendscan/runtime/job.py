"""A job: a kernel, its inputs, and the tiles that they are cut into."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from trendscan.runtime.options import Runtime
from trendscan.runtime.tuning import (
    MANY_SERIES,
    SHARING_TILES_PER_CALL,
    TILES_PER_CALL,
    WORTH_FITTING,
)

Arrays = dict[str, np.ndarray]
Window = dict[str, slice]
type Positions = np.ndarray | slice


class Along:
    """A pytree whose leaves all start with the named axes of a job.

    A `range` leaf stands for its numbers without holding them. With `shared`, an axis of length
    1 serves the whole of the job's, and stays 1 in every tile. An axis named `_` is left whole.
    """

    def __init__(self, axes: str, tree: Any, shared: bool = False) -> None:
        self.axes, self.tree, self.shared = tuple(axes.split()), tree, shared

    def cuts(self, leaf: Any, position: int) -> bool:
        return self.axes[position] != "_" and not (self.shared and leaf.shape[position] == 1)

    def positions(self, axis: str) -> list[int | None]:
        """Where each leaf is cut along `axis`, if it is."""
        leaves = jax.tree.leaves(self.tree)
        if axis not in self.axes:
            return [None] * len(leaves)
        position = self.axes.index(axis)
        return [position if self.cuts(leaf, position) else None for leaf in leaves]


class Cut[Tree]:
    """The type of a spec's field that is given as an `Along`, and read as a tile's part of it."""

    if TYPE_CHECKING:

        def __get__(self, spec: object, owner: type) -> Tree: ...

        def __set__(self, spec: object, value: Along | Tree) -> None: ...


class Reduction(NamedTuple):
    """The kernel reduces its tile along `axis`, the job's last; `merge` joins tiles in order."""

    axis: str
    merge: Callable[[Arrays, Arrays], Arrays]
    finish: Callable[[Arrays], Arrays] = dict


def add(first: Arrays, second: Arrays) -> Arrays:
    return {name: first[name] + second[name] for name in first}


def side_by_side(first: Arrays, second: Arrays) -> Arrays:
    """Join outputs [series, setting, ...] along their settings."""
    return {name: np.concatenate([first[name], second[name]], 1) for name in first}


def per_case(tree: Any) -> Along:
    """Mark leaves [series or 1, setting or 1, ...] for a job over those two axes."""
    return Along("series setting", tree, shared=True)


def assembled(parts: Sequence[tuple[Positions, Arrays]], rows: int) -> Arrays:
    """Join the outputs of some rows, each given with their positions."""
    if len(parts) == 1:
        return parts[0][1]
    joined: Arrays = {}
    for positions, arrays in parts:
        for name, array in zip(arrays, map(np.asarray, arrays.values()), strict=True):
            if name not in joined:
                joined[name] = np.empty((rows, *array.shape[1:]), array.dtype)
            joined[name][positions] = array
    return joined


@dataclass(frozen=True)
class Job:
    """One kernel over the product of some axes.

    Attributes:
        kernel: A pure module-level function of `inputs` and `static`. It returns a dict of
            arrays, each starting with the job's axes, less a reduced one.
        axes: Each axis's length. Tiles are filled from the last axis.
        inputs: Pytrees of arrays. Those wrapped in `Along` are cut; the rest go to every tile.
        static: Hashable arguments that shape the compiled program.
        footprint: About how many floats of working memory an element of a tile needs. On a GPU
            it is a first guess, which the compiler's own figure corrects.
        cpu_footprint: The same on a CPU, if it differs.
        passes: About how many times the kernel works over that memory.
        widest: Limits on a CPU tile's length along some axes.
        fill_first: An axis to fill tiles from instead, because its elements share work.
        shares_work: Whether much of the kernel's work is the same in every tile.
    """

    kernel: Callable[..., dict[str, Any]]
    axes: dict[str, int]
    inputs: dict[str, Any]
    static: dict[str, Any] = field(default_factory=dict)
    footprint: float = 1
    widest: dict[str, int] = field(default_factory=dict)
    reduction: Reduction | None = None
    fill_first: str | None = None
    shares_work: bool = False
    cpu_footprint: float | None = None
    passes: float = 32

    @property
    def work(self) -> float:
        return math.prod(self.axes.values()) * self.footprint * self.passes


class Loop(NamedTuple):
    """A task that its program works through one tile at a time, along the job's first axis.

    `positions` says where each input leaf has that axis, or is None for a leaf without it.
    """

    tile_length: int
    tiles: int
    positions: tuple[int | None, ...]


class Tiling:
    """A job's tiles, addressed by index. All have one shape, so that one program serves."""

    def __init__(self, job: Job, runtime: Runtime) -> None:
        self.job = job
        self._fill(runtime, {axis: _padded_count(size) for axis, size in job.axes.items()})
        # Padding along one axis is repeated in every tile along the others. Where those are
        # many, a closer fit is worth a program of its own.
        fitted = dict(self.shape)
        for (axis, size), count in zip(job.axes.items(), self.counts, strict=True):
            if len(self) >= WORTH_FITTING * count:
                unit = max(1, self.shape[axis] // 8)
                fitted[axis] = -(-size // (count * unit)) * unit
            elif count > 1:
                fitted[axis] = _padded_count(size)  # it may grow into the room that is freed
        if len(self) >= WORTH_FITTING:
            self._fill(runtime, fitted)
        self.loop = self._join() if self._worth_joining(runtime) else None

    def _worth_joining(self, runtime: Runtime) -> bool:
        enough = self.counts[0] >= TILES_PER_CALL and len(self) >= TILES_PER_CALL * runtime.workers
        return enough and runtime.fits_this_cpu and not self.job.reduction

    def _join(self) -> Loop:
        """Join tiles into tasks along the first axis. `shape` is then a task's."""
        axis = next(iter(self.job.axes))
        length, plenty = self.shape[axis], self.counts[0] >= 2 * SHARING_TILES_PER_CALL
        tiles = SHARING_TILES_PER_CALL if self.job.shares_work and plenty else TILES_PER_CALL
        self.shape[axis], self.counts[0] = tiles * length, -(-self.counts[0] // tiles)
        positions = [
            given.positions(axis) if isinstance(given, Along) else [None]
            for given in jax.tree.leaves(self.job.inputs)
        ]
        return Loop(length, tiles, tuple(itertools.chain(*positions)))

    def _fill(self, runtime: Runtime, wanted: dict[str, int]) -> None:
        hardware, job = runtime.hardware, self.job
        if hardware.is_cpu:
            room = hardware.tile_bytes / (8 * (job.cpu_footprint or job.footprint))
        else:
            share = math.prod(wanted.values()) / hardware.devices  # so that each gets a tile
            room = min(hardware.tile_bytes / (8 * job.footprint), share)
        widest = job.widest if hardware.is_cpu else {}
        self.shape: dict[str, int] = {}
        axes = sorted(self.job.axes, key=lambda axis: axis == self.job.fill_first)
        for axis in reversed(axes):
            limit = max(1, min(room, widest.get(axis, room)))
            fits = wanted[axis] if wanted[axis] <= limit else 2 ** int(math.log2(limit))
            self.shape[axis] = min(fits, runtime.tile or fits)
            room /= self.shape[axis]
        self.counts = [-(-size // self.shape[axis]) for axis, size in self.job.axes.items()]

    def __len__(self) -> int:
        return math.prod(self.counts)

    def window(self, index: int) -> Window:
        window = {}
        for axis, count in zip(reversed(self.job.axes), reversed(self.counts), strict=True):
            index, position = divmod(index, count)
            start = position * self.shape[axis]
            window[axis] = slice(start, min(start + self.shape[axis], self.job.axes[axis]))
        return window

    def inputs(self, index: int) -> dict[str, Any]:
        window = self.window(index)
        inputs = jax.tree.map(
            lambda leaf: self._cut(leaf, window) if isinstance(leaf, Along) else leaf,
            self.job.inputs,
        )
        if self.loop is None:
            return inputs
        along = window[next(iter(self.job.axes))]
        return {"inputs": inputs, "tiles": -(-(along.stop - along.start) // self.loop.tile_length)}

    def _cut(self, along: Along, window: Window) -> Any:
        def cut(leaf: Any) -> np.ndarray:
            if isinstance(leaf, range):
                (axis,) = along.axes
                return leaf[window[axis].start] + np.arange(self.shape[axis])
            for position, axis in enumerate(along.axes):
                if not along.cuts(leaf, position):
                    continue
                leaf = leaf[(slice(None),) * position + (window[axis],)]
                if leaf.shape[position] < self.shape[axis]:  # repeats are valid input, cut later
                    leaf = leaf.take(np.arange(self.shape[axis]), position, mode="clip")
            return leaf

        return jax.tree.map(cut, along.tree)


def _padded_count(count: int) -> int:
    """1, 4, 16, then powers of two: few sizes, and so few compilations."""
    power = (count - 1).bit_length()
    return 2 ** (power + power % 2 if power < 4 else power)


def padded_length(length: int, lanes: int = 1) -> int:
    """Round a series' length up, so that nearby lengths share a compiled program.

    Padding is wasted work, so it is finer when many lanes of work pay for it.
    """
    octave = 2 ** (max(length, 32) - 1).bit_length()
    many_lanes = lanes >= MANY_SERIES
    divisions = 32 if many_lanes or length > 2048 else 4
    unit = max(8, octave // divisions)
    shortest = 8 if many_lanes else 32
    return -(-max(length, shortest) // unit) * unit


def pad(array: np.ndarray, length: int, fill: float | None = None) -> np.ndarray:
    """Lengthen the last axis with `fill`, or with repeats of its last value."""
    if array.shape[-1] == length:
        return array
    padded = np.empty((*array.shape[:-1], length), array.dtype)
    padded[..., : array.shape[-1]] = array
    padded[..., array.shape[-1] :] = array[..., -1:] if fill is None else fill
    return padded
