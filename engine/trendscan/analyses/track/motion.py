"""Checks `track`'s transition, and lays it out for the kernels."""

import math
from collections import Counter
from typing import Any, NamedTuple

import jax
import numpy as np

from trendscan.errors import InputError, brief
from trendscan.grid.transitions import (
    ChangePoint,
    RandomWalk,
    Static,
    Together,
    Transition,
    Walk,
)
from trendscan.runtime.tuning import FULL_MATRIX_COLUMNS, LONG_GRID, MAX_SHIFTS
from trendscan.spec import choice
from trendscan.sweeps import Axis, Sweep

REACHES = [1, 3, 6, 9, 12, 16, 20, 26, MAX_SHIFTS]  # cells
LONG_REACHES = [2**power - 1 for power in range(6, 21)]


class Motion(NamedTuple):
    """A transition whose hyperparameters each hold a value for every element of `axis`."""

    axis: Axis
    transition: Transition
    names: dict[tuple[int, str], str]  # of each (node number, argument) in a result

    @classmethod
    def of(cls, transition: Any, grids: dict[str, np.ndarray], time: np.ndarray) -> "Motion":
        if not isinstance(transition, Transition):
            raise InputError(f"transition is {brief(transition)}; give one from ts.transitions.")

        def dated(node: Transition) -> Transition:
            if isinstance(node, ChangePoint) and node.at is None:
                return ChangePoint(time[1:]) if len(time) > 1 else Static()
            if hasattr(node, "target"):
                steps = np.diff(grids[choice(node.named("target"), node.target, grids)])
                if not len(steps) or np.ptp(steps) > 1e-6 * steps[0]:
                    raise InputError(
                        f"{node.target} moves; give it an evenly spaced grid of 2 points or more."
                    )
            return node

        transition = transition.mapped(dated)
        nodes = list(transition.nodes())
        given = {
            (n, k): v for n, node in enumerate(nodes) for k, v in node.hyperparameters().items()
        }
        names = _distinct_names(nodes, given)
        sweep = Sweep.of({names[key]: value for key, value in given.items()})
        flat = iter(sweep.values.values())
        filled = transition.mapped(
            lambda node: node.replaced(**{k: next(flat) * 1.0 for k in node.hyperparameters()})
        )
        return cls(sweep.axis, filled, names)

    @property
    def restarts(self) -> bool:
        return any(node.RESTARTS for node in self.transition.nodes())

    @property
    def mixes(self) -> bool:
        """Whether mass flows between cells, which is slow in logarithms."""
        return not all(
            isinstance(n, Static | ChangePoint | Together) for n in self.transition.nodes()
        )

    def take(self, settings: Any) -> Transition:
        return jax.tree.map(lambda values: values[settings], self.transition)

    def without_change(self) -> tuple["Motion", np.ndarray] | None:
        """If one change point's time is swept on its own: the rest, and those times."""
        parts = (
            self.transition.parts if isinstance(self.transition, Together) else (self.transition,)
        )
        change = parts[-1]
        if not isinstance(change, ChangePoint):
            return None
        name = self.names[len([n for part in parts for n in part.nodes()]) - 1, "at"]
        if (
            self.axis.dims[-1:] != (name,)
            or np.ptp(change.at.reshape(-1, self.axis.shape[-1]), 0).any()
        ):
            return None
        count = self.axis.shape[-1]
        rest = Axis(self.axis.dims[:-1], self.axis.shape[:-1])
        others = Together(*parts[:-1] or [Static()])
        if any(np.ptp(values.reshape(-1, count), 1).any() for values in jax.tree.leaves(others)):
            return None  # something is zipped with the times
        others = jax.tree.map(lambda values: values[::count], others)
        return Motion(rest, others, self.names), np.asarray(change.at[:count])

    def banded(
        self, grids: dict[str, np.ndarray], longest_wait: float, per_tile: int, series: int
    ) -> list[tuple[np.ndarray, Transition]]:
        """The settings in groups, each with the narrowest bands for its tiles of `per_tile`."""
        size = max(self.walked_sizes(grids), default=1)
        columns = series * math.prod(map(len, grids.values())) / size
        reaches = _reaches(size, columns)
        # Bounded walks share one reach, or each combination would need its own program.
        needed = np.zeros(self.axis.size)
        for walk in _walks(self.transition):
            if isinstance(walk, RandomWalk):
                spacing = np.diff(grids[walk.target][:2]).item()
                needed = np.maximum(needed, walk.cells_reached(spacing, longest_wait))
        order = np.argsort(-needed, kind="stable")
        widest_in_tile = needed[order][np.arange(len(order)) // per_tile * per_tile]
        chosen = np.searchsorted(reaches[:-1], widest_in_tile)  # type: ignore[arg-type]
        groups = []
        for number in dict.fromkeys(chosen):

            def narrowed(node: Transition, reach: int | None = reaches[number]) -> Transition:
                own = reach if isinstance(node, RandomWalk) else reaches[-1]
                return node.replaced(reach=own) if isinstance(node, Walk) else node

            settings = order[chosen == number]
            groups.append((settings, self.take(settings).mapped(narrowed)))
        return groups

    def walked_sizes(self, grids: dict[str, np.ndarray]) -> list[int]:
        return [len(grids[walk.target]) for walk in _walks(self.transition)]


def _reaches(size: int, columns: float) -> list[int | None]:
    """The reaches worth having on a grid that so many columns share. The last serves any walk."""
    reaches = [reach for reach in REACHES if reach <= size // 2]
    if size < LONG_GRID:
        return [*reaches, None]
    if columns < FULL_MATRIX_COLUMNS:
        return [*reaches, *(reach for reach in LONG_REACHES if reach < size), size]
    return [*reaches, *(reach for reach in LONG_REACHES if reach < size // 3), None]


def has_large_matrix(transition: Transition, grids: dict[str, np.ndarray]) -> bool:
    return any(
        len(grids[walk.target]) >= LONG_GRID and not 0 < (walk.reach or 0) <= MAX_SHIFTS
        for walk in _walks(transition)
    )


def _walks(transition: Transition) -> list[Walk]:
    return [node for node in transition.nodes() if isinstance(node, Walk)]


def _distinct_names(nodes: list[Transition], given: dict[tuple[int, str], Any]) -> dict:
    """The argument's name; where two share it, with the target or kind in front; then numbered."""
    names = {key: key[1] for key in given}
    for attempt in range(2):
        counts, seen = Counter(names.values()), Counter[str]()
        for (number, argument), name in names.items():
            if counts[name] > 1:
                seen[name] += 1
                owner = getattr(nodes[number], "target", type(nodes[number]).__name__.lower())
                names[number, argument] = f"{name}_{seen[name]}" if attempt else f"{owner}_{name}"
    return names
