"""Power over one source's sweep and the detectors'."""

from functools import reduce
from typing import Any

import jax
import numpy as np
import xarray as xr

from trendscan.montecarlo.detectors.detector import Detector
from trendscan.montecarlo.power.simulation import Draws, Simulation
from trendscan.montecarlo.sources.source import Source
from trendscan.runtime.job import Arrays, assembled, side_by_side
from trendscan.runtime.options import require_memory
from trendscan.sweeps import Axis, Family, Sweep, cross, positions

CELL_BYTES = 400  # for each setting, rule and length: thresholds, counts, outputs and their copies
SETTING_BYTES = 500  # for sorting each setting beside its null


def surface(source: Source, detector: Any, draws: Draws, rate: float | None) -> tuple[Axis, Arrays]:
    """The swept axis, and the outputs along it and the lengths."""

    def family_of(given: Any) -> Family:
        return Family.of("detector", given, Detector, None, lambda one: one.sweep(draws.runtime))

    def crossed(sources: Sweep, family: Family) -> Arrays:
        simulation = Simulation(source, sources, draws)
        each = [simulation.surface(*member, rate) for member in family.members]
        found = reduce(side_by_side, each)
        return {name: array.reshape(-1, len(draws.lengths)) for name, array in found.items()}

    sources, family = source.sweep(), family_of(detector)
    swept = cross(sources.axis, family.axis)
    size = sources.axis.size * SETTING_BYTES + swept.size * CELL_BYTES * len(draws.lengths)
    require_memory(size, "this power surface", "sweep fewer settings or lengths.")
    sizes = dict(zip(*sources.axis[:2], strict=True))
    if not (shared := [dim for dim in sizes if dim in family.axis.dims]):
        return swept, crossed(sources, family)
    # Each position along a zip has its own sources and rules, and only those are paired.
    zipped = Axis(tuple(shared), tuple(sizes[dim] for dim in shared))
    of_source, of_pair, parts = positions(zipped, sources.axis), positions(zipped, swept), []
    for number, index in enumerate(np.ndindex(zipped.shape)):
        own = {name: values[of_source == number] for name, values in sources.values.items()}
        some = Sweep(Axis.over("setting", range(sources.axis.size // zipped.size)), own)
        rules = family_of(_at(detector, dict(zip(shared, index, strict=True))))
        parts.append((np.flatnonzero(of_pair == number), crossed(some, rules)))
    return swept, assembled(parts, swept.size)


def _at(detector: Any, index: dict[str, int]) -> Any:
    def cut(leaf: Any) -> Any:
        if not isinstance(leaf, xr.DataArray):
            return leaf
        leaf = leaf.isel(index, drop=True, missing_dims="ignore")
        return leaf if leaf.ndim else leaf.item()

    return jax.tree.map(cut, detector)
