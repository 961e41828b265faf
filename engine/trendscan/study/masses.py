"""A sweep of priors as a table of log masses on one grid."""

import jax
import numpy as np

from trendscan.errors import ImproperPrior, InputError
from trendscan.grid import priors
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Job
from trendscan.runtime.options import Runtime, require_memory
from trendscan.sweeps import Family


def log_masses(family: Family, edges: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Return [prior, cell], normalised."""
    count, cells = family.axis.size, len(edges) - 1
    require_memory(16 * count * cells, f"{count:,} priors on {cells:,} cells", "sweep fewer.")
    tables = []
    for prior, sweep in family.members:
        if isinstance(prior, priors.Uniform) and not jax.tree.leaves(prior):
            widths = np.diff(edges)  # nothing to sweep, so not worth a compilation
            tables.append(np.log(widths / widths.sum())[None])
            continue
        inputs = {"prior": prior.blank(), "values": Along("prior", sweep.values), "edges": edges}
        job = Job(priors.log_masses, {"prior": sweep.axis.size}, inputs, footprint=16 * cells)
        tables.append(run(job, runtime)["log_mass"])
        if np.isnan(tables[-1]).any():
            raise InputError(
                f"a {type(prior).__name__} prior has no mass on the grid from {edges[0]:g} to "
                f"{edges[-1]:g}; move the prior, or change the grid."
            )
    return np.concatenate(tables)


def require_proper(power: float, least: float) -> None:
    """Refuse to flatten a prior so far that its tails can no longer be normalised."""
    if power <= least:
        raise ImproperPrior(
            f"the prior's power is {power:g}, which makes it improper; give one above {least:.3g}."
        )


def tempered(log_mass: np.ndarray, edges: np.ndarray, power: float) -> np.ndarray:
    """The priors with their densities raised to `power`, normalised again."""
    if power == 1:
        return log_mass
    raised = power * log_mass + (1 - power) * np.log(np.maximum(np.diff(edges), 1e-300))
    return raised - np.logaddexp.reduce(raised, 1, keepdims=True)


def log_mass_within(log_prior: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(log_prior[:, cells], 1, initial=-np.inf)
