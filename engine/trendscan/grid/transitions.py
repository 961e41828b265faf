"""How parameters move between observations.

A transition is a Markov kernel on the grid. Widths, rates and hazards are per unit of time, so
longer waits move parameters further. No transition precedes the first observation. Every number
may be a list, which makes a sweep.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.grid.arithmetic import Arithmetic
from trendscan.runtime.tuning import BAND_CELLS, LONG_GRID, MAX_SHIFTS
from trendscan.spec import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Given,
    Spec,
    static,
    swept,
)
from trendscan.special import stored

NARROW = 0.7  # in cells: below this sd a sampled Gaussian has too little variance
RADIUS = 4  # in sd
WIDEST = 3  # in grid lengths: a walk with a larger sd leaves a flat distribution just the same


class Frame(NamedTuple):
    """The grid that a transition acts on, and which way."""

    arithmetic: Arithmetic
    grids: dict[str, Array]
    prior: Array  # in the arithmetic's terms
    origin: float  # the time of the first observation
    backward: bool

    def axis(self, target: str) -> int:
        return list(self.grids).index(target)

    def spacing(self, target: str) -> Array:
        grid = self.grids[target]
        return (grid[-1] - grid[0]) / (len(grid) - 1)

    def restarted(self, mass: Array) -> Array:
        """The kernel that forgets the cell and draws it again from the prior."""
        times, total = self.arithmetic.times, self.arithmetic.total
        if self.backward:
            return jnp.broadcast_to(total(times(self.prior, mass)), mass.shape)
        return times(self.prior, total(mass))


class Wait(NamedTuple):
    """The interval between two observations."""

    start: Array
    stop: Array


Move = Callable[[Array, Wait], Array]


class Transition(Spec, ABC):
    RESTARTS: ClassVar[bool] = False  # whether it draws from the prior again
    TUNABLE: ClassVar[tuple[str, ...]] = ()  # positive arguments that the evidence is smooth in

    @abstractmethod
    def move(self, frame: Frame, elapsed: Array) -> Move:
        """The kernel across waits of length `elapsed`; its transpose if `frame.backward`."""

    def nodes(self) -> Iterator["Transition"]:
        """The transitions within this one, then itself."""
        for part in getattr(self, "parts", ()):
            yield from part.nodes()
        yield self

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """A copy with `change` applied to each of `nodes()`, in order."""
        parts = tuple(part.mapped(change) for part in getattr(self, "parts", ()))
        return change(self.replaced(parts=parts) if parts else self)

    def tunable(self) -> list[tuple["Transition", str]]:
        return [(node, name) for node in self.nodes() for name in node.TUNABLE]

    def tuned(self, values: Iterable[Any]) -> Self:
        """A copy with these values for `tunable()`."""
        remaining = iter(values)
        return self.mapped(lambda node: node.replaced(**{k: next(remaining) for k in node.TUNABLE}))


class Static(Transition):
    """The parameters stay as they are."""

    def move(self, frame: Frame, elapsed: Array) -> Move:
        return lambda mass, wait: mass


class Walk(Transition, ABC):
    """`target` takes symmetric steps, which reflect at the grid's edges.

    `reach` says how to compute them: over so many cells to each side, or by a full matrix.
    """

    target: str = static()
    reach: int | None = static(default=None, init=False)

    def reflected(self, frame: Frame, wrapped: Array) -> Move:
        """A step, given round a circle of twice the grid, as a walk between two mirrors."""
        axis, size = frame.axis(self.target), len(wrapped) // 2
        if self.reach is not None and size >= LONG_GRID:
            return _in_blocks(frame.arithmetic, axis, wrapped, min(self.reach + 1, size))
        cell = jnp.arange(size)
        matrix = stored(wrapped[jnp.abs(cell[:, None] - cell)] + wrapped[cell[:, None] + cell + 1])
        return lambda mass, wait: frame.arithmetic.transform(matrix, mass, axis)


def _mirrored(mass: Array, axis: int, before: int, after: int) -> Array:
    pads = [(before, after) if n == axis else (0, 0) for n in range(mass.ndim)]
    return stored(jnp.pad(mass, pads, "symmetric"))


def _in_blocks(arithmetic: Arithmetic, axis: int, wrapped: Array, radius: int) -> Move:
    """Steps from -`radius` to `radius` - 1. Every block of cells takes the same small matrix."""
    size, span = len(wrapped) // 2, BAND_CELLS + 2 * radius
    offset = jnp.arange(span) - radius - jnp.arange(BAND_CELLS)[:, None]
    matrix = stored(
        jnp.where((-radius <= offset) & (offset < radius), wrapped[offset % (2 * size)], 0)
    )

    def move(mass: Array, wait: Wait) -> Array:
        padded = _mirrored(mass, axis, radius, radius + -size % BAND_CELLS)
        around = partial(jax.lax.dynamic_slice_in_dim, padded, slice_size=span, axis=axis)
        windows = stored(jax.vmap(around, out_axes=axis)(jnp.arange(0, size, BAND_CELLS)))
        moved = arithmetic.transform(matrix, windows, axis + 1)
        return jax.lax.slice_in_dim(jax.lax.collapse(moved, axis, axis + 2), 0, size, axis=axis)

    return move


class RandomWalk(Walk):
    """`target` takes Gaussian steps, with sd `width` after one unit of time.

    The walk reflects at the grid's edges and is cut off at four sd. Below 0.7 cells it steps to
    the neighbouring cells with the chance that gives the right variance.
    """

    width: Given = swept(NON_NEGATIVE)
    TUNABLE: ClassVar = ("width",)

    def cells_reached(self, spacing: float, elapsed: float) -> np.ndarray:
        """The longest step in each setting, from NumPy widths."""
        sd = self.width * math.sqrt(elapsed) / spacing * (1 + 1e-5)
        return np.where(sd < NARROW, 1, np.floor(RADIUS * sd + 0.5))

    def move(self, frame: Frame, elapsed: Array) -> Move:
        axis, size = frame.axis(self.target), len(frame.grids[self.target])
        variance = (self.width / frame.spacing(self.target)) ** 2 * elapsed
        shifted = self.reach is not None and self.reach <= min(MAX_SHIFTS, size // 2)
        reach = self.reach if self.reach and shifted else RADIUS * WIDEST * size
        offsets = jnp.arange(-reach, reach + shifted)
        wide = jnp.clip(variance, NARROW**2, (WIDEST * size) ** 2)
        inside = jnp.abs(offsets) <= RADIUS * jnp.sqrt(wide) + 0.5
        sampled = jnp.where(inside, jnp.exp(-(offsets**2) / (2 * wide)), 0)
        hop = jnp.where(offsets == 0, 1 - variance, (jnp.abs(offsets) == 1) * variance / 2)
        weights = jnp.where(variance < NARROW**2, hop, sampled / sampled.sum())
        if not shifted:
            return self.reflected(frame, weights.reshape(-1, 2 * size).sum(0))

        def banded(mass: Array, wait: Wait) -> Array:
            padded = _mirrored(mass, axis, reach, reach)
            shifts = [
                jax.lax.slice_in_dim(padded, k, k + size, axis=axis) for k in range(len(offsets))
            ]
            pairs = [
                frame.arithmetic.plus(shifts[reach - k], shifts[reach + k])
                for k in range(1, reach + 1)
            ]
            return frame.arithmetic.blend(list(weights[reach:]), [shifts[reach], *pairs])

        return banded


class CauchyWalk(Walk):
    """`target` takes heavy-tailed steps: Cauchy, with half-width `scale` per unit of time."""

    scale: Given = swept(POSITIVE)
    TUNABLE: ClassVar = ("scale",)

    def move(self, frame: Frame, elapsed: Array) -> Move:
        size = len(frame.grids[self.target])
        angle = math.pi / (2 * size)
        squeeze = jnp.tanh(angle * self.scale * elapsed / frame.spacing(self.target))
        low, high = (angle * (jnp.arange(2 * size) + side) for side in (-0.5, 0.5))
        # Cell masses of the Cauchy distribution wrapped round a circle of twice the grid.
        across = jnp.sin(low) * jnp.sin(high) + squeeze**2 * jnp.cos(low) * jnp.cos(high)
        weights = jnp.arctan2(squeeze * math.sin(angle), across) / math.pi
        return self.reflected(frame, weights)


class Drift(Transition):
    """`target` changes by `rate` per unit of time.

    It moves in whole cells and stays within half a cell of its line, so nothing blurs. Mass that
    reaches an edge stays there.
    """

    target: str = static()
    rate: Given = swept(REAL)

    def move(self, frame: Frame, elapsed: Array) -> Move:
        axis, cell = frame.axis(self.target), jnp.arange(len(frame.grids[self.target]))
        speed = self.rate / frame.spacing(self.target)

        def shifted(mass: Array, wait: Wait) -> Array:
            start, stop = (jnp.floor(speed * (time - frame.origin) + 0.5 + 1e-6) for time in wait)
            landing = jnp.clip(cell + stop - start, 0, len(cell) - 1).astype(int)
            if frame.backward:
                return mass.take(landing, axis, mode="clip")
            matrix = (cell[:, None] == landing).astype(mass.dtype)
            return frame.arithmetic.transform(matrix, mass, axis)

        return shifted


class ChangePoint(Transition):
    """All parameters are drawn afresh from the prior, and the new regime starts at time `at`.

    Left out, `at` is swept over every time but the first.
    """

    at: Given = swept(REAL, default=None)
    RESTARTS: ClassVar = True

    def move(self, frame: Frame, elapsed: Array) -> Move:
        def at_the_change(mass: Array, wait: Wait) -> Array:
            now = (wait.start < self.at) & (self.at <= wait.stop)
            return jnp.where(now, frame.restarted(mass), mass)

        return at_the_change


class Reset(Transition):
    """All parameters are drawn afresh from the prior, with chance `hazard` per unit of time."""

    hazard: Given = swept(PROBABILITY)
    RESTARTS: ClassVar = True
    TUNABLE: ClassVar = ("hazard",)

    def move(self, frame: Frame, elapsed: Array) -> Move:
        log_stay = elapsed * jnp.log1p(-self.hazard)
        weights = [jnp.exp(log_stay), -jnp.expm1(log_stay)]
        return lambda mass, wait: frame.arithmetic.blend(weights, [mass, frame.restarted(mass)])


class Independent(Transition):
    """Every observation has its own parameters, drawn from the prior."""

    RESTARTS: ClassVar = True

    def move(self, frame: Frame, elapsed: Array) -> Move:
        return lambda mass, wait: frame.restarted(mass)


def _checked_parts(owner: str, parts: tuple) -> tuple[Transition, ...]:
    if not parts or not all(isinstance(part, Transition) for part in parts):
        raise InputError(f"{owner}'s parts are {parts!r}; give transitions.")
    return parts


class Together(Transition):
    """Several transitions in every wait, in the order given; change points come last."""

    parts: tuple[Transition, ...]

    def __init__(self, *parts: Transition) -> None:
        ordered = sorted(
            _checked_parts("Together", parts), key=lambda p: isinstance(p, ChangePoint)
        )
        vars(self)["parts"] = tuple(ordered)

    def move(self, frame: Frame, elapsed: Array) -> Move:
        moves = [part.move(frame, elapsed) for part in self.parts]

        def composed(mass: Array, wait: Wait) -> Array:
            for move in moves[:: -1 if frame.backward else 1]:
                mass = move(mass, wait)
            return mass

        return composed


class InTurn(Transition):
    """One transition, then another for the waits that end at time `at` or later.

    The parameters carry over; add a `ChangePoint` to cut them loose. Nest it for more periods.
    """

    parts: tuple[Transition, ...]
    at: Given = swept(REAL)

    def __init__(self, first: Transition, second: Transition, *, at: Any) -> None:
        vars(self).update(parts=_checked_parts("InTurn", (first, second)), at=at)
        self.__post_init__()

    def move(self, frame: Frame, elapsed: Array) -> Move:
        first, second = (part.move(frame, elapsed) for part in self.parts)
        return lambda mass, wait: jnp.where(
            wait.stop < self.at, first(mass, wait), second(mass, wait)
        )
