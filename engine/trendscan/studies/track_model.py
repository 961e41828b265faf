"""Checks `track`'s prior and transition, and lays them out for the kernels."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from trendscan.errors import InputError
from trendscan.grid.cells import cells_around
from trendscan.grid.likelihoods import SCALE, Likelihood
from trendscan.grid.priors import Jeffreys, PowerLaw, Prior, Table, Uniform
from trendscan.grid.transitions import (
    NARROW,
    RADIUS,
    ChangePoint,
    RandomWalk,
    Static,
    Together,
    Transition,
)
from trendscan.runtime.options import Runtime, require_memory
from trendscan.spec import choice
from trendscan.studies.masses import log_masses
from trendscan.studies.sweeps import Axis, Family, Sweep, cross, positions

REACHES = np.array([1, 3, 6, 9, 12, 16, 20, 24])  # cells; beyond them a full matrix is quicker


def joint_priors(prior: Any, likelihood: Likelihood, runtime: Runtime) -> tuple[Axis, np.ndarray]:
    """The priors' axis, and their log masses [prior, cell] over the flattened grid."""
    grids = likelihood.grids()
    free = [name for name, grid in grids.items() if len(grid) > 1]
    if isinstance(prior, Mapping) and not prior.keys() & grids.keys():
        members = [joint_priors(member, likelihood, runtime) for member in prior.values()]
        if not members or any(axis.dims for axis, _ in members):
            raise InputError(
                f"prior's keys are {list(prior)}; use the parameters' names ({', '.join(grids)}), "
                "or names of your own for priors without sweeps."
            )
        return Axis.over("prior", [str(name) for name in prior]), np.concatenate(
            [m for _, m in members]
        )
    if isinstance(prior, Table):
        shape = tuple(len(grids[name]) for name in free)
        if prior.masses.squeeze().shape != shape:
            raise InputError(
                f"Table has shape {prior.masses.shape}; give one of shape {shape}, over {free}."
            )
        with np.errstate(divide="ignore"):
            return Axis(), np.log(prior.masses.reshape(1, -1)) - np.log(prior.masses.sum())
    if not isinstance(prior, Mapping):
        if len(free) > 1 and not (
            isinstance(prior, Jeffreys | Uniform) and not prior.hyperparameters()
        ):
            raise InputError(
                f"prior is {prior!r}, but the parameters are {free}; give a dict by name."
            )
        prior = dict.fromkeys(free, prior)
    for name in prior:
        choice("a key of prior", name, grids)
    chosen = {name: _resolved(prior.get(name, Uniform()), name, likelihood) for name in free}
    swept = Counter(
        k for one in chosen.values() for k, v in one.hyperparameters().items() if np.ndim(v)
    )
    clash = max(swept.values(), default=0) > 1
    families = {
        n: Family.of("prior", one, Prior, f"{n}_prior_" if clash else None)
        for n, one in chosen.items()
    }
    axis = cross(*(family.axis for family in families.values()))
    cells = math.prod(map(len, grids.values()))
    require_memory(
        16 * axis.size * cells, f"{axis.size:,} priors on {cells:,} cells", "sweep fewer."
    )
    joint = np.zeros((axis.size, 1))
    for name, family in families.items():
        edges = np.asarray(cells_around(grids[name]).edges)
        masses = log_masses(family, edges, runtime)[positions(family.axis, axis)]
        joint = (joint[:, :, None] + masses[:, None]).reshape(axis.size, -1)
    return axis, joint


def _resolved(prior: Any, name: str, likelihood: Likelihood) -> Prior:
    if not isinstance(prior, Prior):
        raise InputError(f"the prior for {name} is {prior!r}; give one from ts.priors.")
    if not isinstance(prior, Jeffreys):
        return prior
    parameter = likelihood.PARAMETERS.get(name)
    if parameter is None or parameter.jeffreys is None:
        raise InputError(f"no Jeffreys prior is known for {likelihood.named(name)}; give another.")
    if parameter is SCALE and len(likelihood.grids()["mean"]) == 1:
        return PowerLaw(-1)  # the second power comes from an unknown location
    return parameter.jeffreys


class Motion(NamedTuple):
    """A transition whose hyperparameters each hold a value for every element of `axis`."""

    axis: Axis
    transition: Transition
    names: dict[tuple[int, str], str]  # of each (node number, argument) in a result

    @classmethod
    def of(cls, transition: Any, grids: dict[str, np.ndarray], time: np.ndarray) -> "Motion":
        if not isinstance(transition, Transition):
            raise InputError(f"transition is {transition!r}; give one from ts.transitions.")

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

    def without_change(self) -> tuple["Motion", Axis, np.ndarray] | None:
        """If one change point's time is swept on its own: the rest, that axis, and its times."""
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
        return Motion(rest, others, self.names), Axis((name,), (count,)), change.at[:count]

    def banded(
        self, grids: dict[str, np.ndarray], longest_wait: float, sharing: int
    ) -> list[tuple[Any, Transition]]:
        """The settings in groups, each with the narrowest bands for its tiles of `sharing`."""
        walks = [node for node in self.transition.nodes() if isinstance(node, RandomWalk)]
        # Walks share one reach, or each combination would need its own program.
        needed, limit = np.zeros(self.axis.size), REACHES[-1]
        for walk in walks:
            grid = grids[walk.target]
            sd = walk.width * math.sqrt(longest_wait) / (grid[1] - grid[0]) * (1 + 1e-5)
            needed = np.maximum(needed, np.where(sd < NARROW, 1, np.floor(RADIUS * sd + 0.5)))
            limit = min(limit, max(1, len(grid) // 3))
        fitting = np.append(REACHES[limit >= REACHES], 0)
        order = np.argsort(-needed, kind="stable")
        widest_in_tile = needed[order][np.arange(len(order)) // sharing * sharing]
        reaches = fitting[np.searchsorted(fitting[:-1], widest_in_tile)]
        groups = []
        for reach in dict.fromkeys(reaches):

            def narrowed(node: Transition, cells: int | None = int(reach) or None) -> Transition:
                return node.replaced(reach=cells) if isinstance(node, RandomWalk) else node

            settings = order[reaches == reach]
            groups.append((settings, self.take(settings).mapped(narrowed)))
        return groups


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
