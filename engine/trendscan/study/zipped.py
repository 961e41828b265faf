"""Hyperparameters that share a dimension with the data, such as each station's own rho.

An analysis crosses its series with its settings, and `Study` keeps the pairs that belong together.
Working in small parts keeps that waste from growing with the square of the batch. Where a pair is
costly, `run_own_pairs` works out only those that are kept.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from trendscan.runtime.execute import run as run_job
from trendscan.runtime.job import Along, Arrays, Job, per_case
from trendscan.runtime.options import RunOptions, Runtime, require_memory
from trendscan.runtime.tuning import MAX_CROSSED
from trendscan.series.batch import Batch
from trendscan.series.time_axis import TimeAxis
from trendscan.study.analysis import Analysis
from trendscan.study.plan import Plan
from trendscan.study.study import OF_THE_DATA, WAYS_OUT, Study
from trendscan.sweeps import Axis, Zip, cross, positions


def opened(
    name: str, kind: type[Analysis], y: Any, settings: dict[str, Any], options: RunOptions
) -> tuple[Study, dict[str, Any]]:
    """A public call's study, and the settings for its analysis."""
    settings = kind.completed(settings)
    own = {key: value for key, value in settings.items() if key not in OF_THE_DATA}
    return Study.of(name, y, settings, options), own


def run_in_parts(study: Study, analysis: Callable[..., Analysis], settings: dict) -> xr.Dataset:
    """Run an analysis with these settings on the study's batch."""
    return study.over_ensemble(partial(_in_parts, study, analysis, settings), settings.get("level"))


def _in_parts(
    study: Study, analysis: Callable[..., Analysis], settings: dict, whole: Batch
) -> xr.Dataset:
    # A dict of priors holds no sweeps, and JAX would sort it; a list of numbers may be long.
    given, structure = jax.tree.flatten(
        tuple(settings.values()), lambda n: isinstance(n, dict | list)
    )
    shared: set[Any] = set()
    for leaf in given:
        if isinstance(leaf, xr.DataArray) and (dims := {*leaf.dims} & {*whole.axis.dims}):
            cross(whole.axis, Axis.of("", leaf))  # refuses other lengths or labels
            shared |= dims

    def run(batch: Batch, leaves: list) -> xr.Dataset:
        sizes = {
            d: n for d, n in zip(batch.axis.dims, batch.axis.shape, strict=True) if d in shared
        }
        if math.prod(sizes.values()) <= MAX_CROSSED:
            given = dict(zip(settings, jax.tree.unflatten(structure, leaves), strict=True))

            def planner(times: TimeAxis) -> Plan:
                made = analysis(times, study.runtime, **given)
                made.series = batch.axis if shared else None
                return made.plan()

            result = study.run_adjusted(planner, batch, given)
            if batch is not whole:
                size = result.nbytes * whole.axis.size / batch.axis.size
                require_memory(size, "this result", WAYS_OUT)
            return result
        dim = max(sizes, key=sizes.__getitem__)
        middle = 2 ** (sizes[dim] - 1).bit_length() // 2  # so that most parts share one program
        halves = [
            run(batch.part(dim, window), [_cut(leaf, dim, window) for leaf in leaves])
            for window in (slice(middle), slice(middle, None))
        ]
        return xr.concat(
            halves, dim, data_vars="minimal", coords="minimal", compat="override", join="override"
        )

    result = run(whole, given)
    return result.unify_chunks() if whole.client and study.runtime.lazy else result


def _cut(leaf: Any, dim: str, window: slice) -> Any:
    labelled = isinstance(leaf, xr.DataArray)
    return leaf.isel({dim: window}, missing_dims="ignore") if labelled else leaf


def run_own_pairs(
    job: Job, runtime: Runtime, series: Axis, rows: np.ndarray, settings: Axis
) -> Arrays:
    """Run a job over these `rows` of `series` and the `settings`, whose inputs are `per_case`.

    Along a zipped dimension, each row gets the outputs of its own setting throughout.
    """
    rest, table, places = Zip.of(series, settings)
    own, among_rest = table[places[rows]], positions(rest, settings)

    def picked(leaf: np.ndarray) -> np.ndarray:
        places = own.reshape(own.shape + (1,) * (leaf.ndim - 2))
        return leaf if leaf.shape[1] == 1 else np.take_along_axis(leaf, places, 1)

    inputs = {
        name: per_case(jax.tree.map(picked, given.tree))
        for name, given in job.inputs.items()
        if isinstance(given, Along) and "setting" in given.axes
    }
    job = replace(job, axes=job.axes | {"setting": rest.size}, inputs=job.inputs | inputs)
    return {name: found[:, among_rest] for name, found in run_job(job, runtime).items()}
