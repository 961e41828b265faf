"""Checks `track`'s prior, and lays it out on the joint grid."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trendscan.errors import InputError, brief
from trendscan.grid.cells import cells_around
from trendscan.grid.likelihoods import SCALE, Likelihood
from trendscan.grid.priors import Jeffreys, PowerLaw, Prior, Table, Uniform
from trendscan.runtime.options import Runtime, require_memory
from trendscan.spec import choice
from trendscan.study.masses import log_masses
from trendscan.sweeps import Axis, Family, cross, positions


def joint_priors(prior: Any, likelihood: Likelihood, runtime: Runtime) -> tuple[Axis, np.ndarray]:
    """The priors' axis, and their log masses [prior, cell] over the flattened grid."""
    grids = likelihood.grids()
    free = {name: grid for name, grid in grids.items() if len(grid) > 1}
    if isinstance(prior, Table):
        return Axis(), _joint_table(prior, free)
    if not isinstance(prior, Mapping):
        suits_all = isinstance(prior, Jeffreys | Uniform) and not prior.hyperparameters()
        if len(free) > 1 and not suits_all:
            raise InputError(
                f"prior is {brief(prior)}, but the parameters are {list(free)}; give a dict by "
                "name."
            )
        prior = dict.fromkeys(free, prior)
    elif not prior.keys() & grids.keys():
        return _alternatives(prior, likelihood, runtime)
    for name in prior:
        choice("a key of prior", name, grids)
    chosen = {name: _resolved(prior.get(name, Uniform()), name, likelihood) for name in free}
    return _independent(chosen, free, runtime)


def _joint_table(prior: Table, grids: dict[str, np.ndarray]) -> np.ndarray:
    shape = tuple(map(len, grids.values()))
    if prior.masses.squeeze().shape != shape:
        raise InputError(
            f"Table has shape {prior.masses.shape}; give one of shape {shape}, over {list(grids)}."
        )
    with np.errstate(divide="ignore"):
        return np.log(prior.masses.reshape(1, -1)) - np.log(prior.masses.sum())


def _alternatives(
    priors: Mapping, likelihood: Likelihood, runtime: Runtime
) -> tuple[Axis, np.ndarray]:
    """Whole priors under names of the user's own."""
    members = [joint_priors(member, likelihood, runtime) for member in priors.values()]
    if not members or any(axis.dims for axis, _ in members):
        raise InputError(
            f"prior's keys are {list(priors)}; use the parameters' names "
            f"({', '.join(likelihood.grids())}), or names of your own for priors without sweeps."
        )
    masses = np.concatenate([table for _, table in members])
    return Axis.over("prior", [str(name) for name in priors]), masses


def _independent(
    priors: dict[str, Prior], grids: dict[str, np.ndarray], runtime: Runtime
) -> tuple[Axis, np.ndarray]:
    """The product of one prior for each parameter."""
    swept = [
        name
        for prior in priors.values()
        for name, value in prior.hyperparameters().items()
        if np.ndim(value)
    ]
    clash = len(set(swept)) < len(swept)
    families = {
        name: Family.of("prior", prior, Prior, f"{name}_prior_" if clash else None)
        for name, prior in priors.items()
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
        raise InputError(f"the prior for {name} is {brief(prior)}; give one from ts.priors.")
    if not isinstance(prior, Jeffreys):
        return prior
    parameter = likelihood.PARAMETERS.get(name)
    if parameter is None or parameter.jeffreys is None:
        raise InputError(f"no Jeffreys prior is known for {likelihood.named(name)}; give another.")
    if parameter is SCALE and len(likelihood.grids()["mean"]) == 1:
        return PowerLaw(-1)  # the second power comes from an unknown location
    return parameter.jeffreys
