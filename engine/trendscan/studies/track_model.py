"""Checks `track`'s likelihood, prior and transition, and lays them out for the kernels."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trendscan.errors import InputError
from trendscan.grid.cells import cells_around
from trendscan.grid.likelihoods import SCALE, Binomial, Custom, Likelihood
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
from trendscan.runtime.user_function import UserFunction
from trendscan.spec import choice
from trendscan.studies.masses import log_masses
from trendscan.studies.series import Batch
from trendscan.studies.sweeps import Axis, Family, Sweep, cross, positions

MAX_CELLS = 2**24
REACHES = np.array([1, 3, 6, 9, 12, 16, 20, 24])  # cells; beyond them a full matrix is quicker
SHARING = 4  # settings in a tile, which share each likelihood


def checked_likelihood(likelihood: Any) -> Likelihood:
    if not isinstance(likelihood, Likelihood):
        raise InputError(
            f"likelihood is {likelihood!r}; give one from ts.likelihoods, such as Gaussian()."
        )
    if not isinstance(likelihood, Custom):
        return likelihood
    function, grids = likelihood.function, likelihood.grids()

    def probe() -> Any:
        mesh = jnp.ix_(*(jnp.ones(len(grid)) for grid in grids.values()))
        found = function(jnp.ones(()), **dict(zip(grids, mesh, strict=True)))
        return jnp.broadcast_to(found, tuple(map(len, grids.values())))

    rule = f"Custom's function must take (value, {', '.join(grids)}) and use jax.numpy on each cell"
    return likelihood.replaced(function=UserFunction.of(function, probe, rule))


def with_default_grids(
    likelihood: Likelihood, batch: Batch, companion: np.ndarray | None, transition: Any
) -> Likelihood:
    nodes = transition.nodes() if isinstance(transition, Transition) else ()
    moving = any(hasattr(node, "target") for node in nodes)
    data: Any = _Spread(batch, likelihood, companion, moving)
    grids = likelihood.grids()
    for name in (name for name, grid in grids.items() if grid is None):
        grids[name] = grid = likelihood.PARAMETERS[name].default_grid(data)
        if grid is None:
            raise InputError(
                f"y pins {name} down more finely than a default grid resolves; give "
                f"{likelihood.named(name)} as a grid around the values of interest."
            )
        if not (np.isfinite(grid).all() and (np.diff(grid) > 0).all()):
            raise InputError(
                f"y is constant or too short to suggest a grid; give {likelihood.named(name)}."
            )
    if (cells := math.prod(map(len, grids.values()))) > MAX_CELLS:
        raise InputError(
            f"the grids have {cells:,} cells in all; give coarser ones, up to {MAX_CELLS:,}."
        )
    return likelihood.with_grids(grids)


class _Spread:
    """The batch's `Spread`. The data are read only if a default grid asks about them."""

    def __init__(
        self, batch: Batch, likelihood: Likelihood, companion: np.ndarray | None, moving: bool
    ) -> None:
        self._batch, self._likelihood, self._companion = batch, likelihood, companion
        self.moving, self.count = moving, len(batch.time)
        if companion is not None and isinstance(likelihood, Binomial):
            self.count = max(1, np.nansum(companion, 1).max())

    @property
    def mean_error(self) -> float:
        error, errors = self.sd / math.sqrt(self.count), self._companion
        if errors is None or not (errors > 0).any():
            return error
        scatter = self._likelihood.grids().get("sd")
        if scatter is None or len(scatter) > 1:
            return error
        variance = np.where(errors > 0, errors**2 + scatter**2, np.inf)
        return min(error, (1 / variance).sum(1).max() ** -0.5)

    def __getattr__(self, name: str) -> float:
        return self._moments[name]

    @cached_property
    def _moments(self) -> dict[str, float]:
        blocks = []
        for _, rows in self._batch.blocks(2**21):
            seen = ~np.isnan(rows)
            if not seen.any():
                continue
            values, row = rows[seen], np.nonzero(seen)[0]
            means = np.bincount(row, values)[row] / np.bincount(row)[row]
            jumps = np.diff(values)[np.diff(row) == 0]
            sums = (values.size, values.sum(), ((values - means) ** 2).sum(), (jumps**2).sum())
            blocks.append((values.min(), values.max(), *sums))
        if not blocks:
            raise InputError("y is empty: every value is missing; give a series with values.")
        table = np.array(blocks)
        total, squares, jumps = table[:, 3:].sum(0) / table[:, 2].sum()
        return {
            "low": table[:, 0].min(),
            "high": table[:, 1].max(),
            "mean": total,
            "sd": math.sqrt(squares),
            "jump_sd": math.sqrt(jumps / 2),
        }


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
        self, grids: dict[str, np.ndarray], longest_wait: float
    ) -> list[tuple[Any, Transition]]:
        """The settings in groups, each with the narrowest bands that hold its walks."""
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
        widest_in_tile = needed[order][np.arange(len(order)) // SHARING * SHARING]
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
