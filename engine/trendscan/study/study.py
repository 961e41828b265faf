"""What every analysis shares: its options, its pass over the series, and its labelled result."""

import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from trendscan import __version__
from trendscan.errors import InputError
from trendscan.runtime.checkpoint import Checkpoint, fingerprint
from trendscan.runtime.job import Arrays
from trendscan.runtime.options import RunOptions, Runtime, client_for_chunks, require_memory
from trendscan.runtime.progress import progress_bar
from trendscan.runtime.threads import concurrently
from trendscan.runtime.tuning import BLOCK_FLOATS, BLOCK_RESULT_FLOATS, GPU_BLOCK_FLOATS
from trendscan.series.batch import Batch
from trendscan.series.status import refusal
from trendscan.spec import Spec, choice
from trendscan.study.adjustments import ADJUSTMENTS, Adjustments, Planner
from trendscan.study.ensemble import ensemble_dim, mean_of_members, merged
from trendscan.study.on_workers import analysed_on_workers, worded
from trendscan.study.plan import Plan
from trendscan.study.variables import attrs_of
from trendscan.sweeps import Axis, cross

WAYS_OUT = (
    "ask for fewer extras, sweep fewer settings, analyse the series in parts, or use "
    "ts.sensitivity or ts.power, which keep only summaries over replicates."
)
OF_THE_DATA = ("frequency", "ensemble", *ADJUSTMENTS)  # the settings that no analysis sees


class Study:
    """One public call."""

    def __init__(
        self,
        analysis: str,
        settings: dict[str, Any],
        options: RunOptions,
        batch: Batch | None = None,
        seed: int | None = None,
        adjustments: Adjustments | None = None,
    ) -> None:
        for name in options:
            choice(f"an argument of {analysis}", name, [*settings, *RunOptions.__annotations__])
        self.batch, self.adjustments = batch, adjustments
        self.ensemble = settings.get("ensemble", False)
        described = json.dumps(_text_keys({"analysis": analysis, **settings}), default=describe)
        chosen: dict[str, Any] = dict(options)
        if (folder := chosen.get("checkpoint")) is not None:
            identity = (
                __version__,
                described,
                seed,
                chosen.get("precision", "float64"),
                batch and batch.digest,
            )
            chosen["checkpoint"] = Checkpoint(folder, fingerprint(identity))
        self.runtime = Runtime(**chosen)
        self.attrs: dict[str, Any] = {
            "analysis": analysis,
            "settings": described,
            "seed": "none" if seed is None else seed,
            "precision": self.runtime.precision,
            "device": self.runtime.hardware.name,
            "version": __version__,
            **(batch.attrs if batch else {}),
        }

    @classmethod
    def of(cls, analysis: str, y: Any, settings: dict[str, Any], options: RunOptions) -> "Study":
        """Of `y`, under any settings that are `OF_THE_DATA`."""
        batch = Batch(y, settings["frequency"], client=client_for_chunks(options))
        if "covariates" not in settings:
            return cls(analysis, settings, options, batch)
        adjustments = Adjustments(batch, *(settings[name] for name in ADJUSTMENTS))
        stated = adjustments.settings | {"ensemble": ensemble_dim(batch, settings["ensemble"])}
        return cls(analysis, settings | stated, options, adjustments.batch, None, adjustments)

    def over_ensemble(self, run: Callable[[Batch], xr.Dataset], level: Any) -> xr.Dataset:
        """`run` of the batch, with one answer for the members of any ensemble."""
        assert self.batch is not None
        if not self.ensemble:
            return run(self.batch)
        of_mean = run(mean_of_members(self.batch, self.ensemble))
        return merged(of_mean, run(self.batch).compute(), self.ensemble, level)

    def run_adjusted(self, planner: Planner, batch: Batch, settings: dict[str, Any]) -> xr.Dataset:
        """`run` of a plan that is made for each lag of any covariates, and for any errors."""
        if self.adjustments is None:
            return self.run(planner(batch.times), batch)
        return self.run(self.adjustments.plan(planner, batch, self.runtime, settings), batch)

    def run(self, plan: Plan, batch: Batch | None = None) -> xr.Dataset:
        """Apply `plan` to the batch or to a part of it, a block of series at a time."""
        batch, dtype = batch or self.batch, self.runtime.dtype
        assert batch is not None
        series, per_series = batch.axis.size, plan.floats_per_series
        if not (batch.client and self.runtime.lazy):
            require_memory(series * per_series * dtype.itemsize, "this result", WAYS_OUT)
        rows = _block_rows(series, batch.raw_length, per_series, self.runtime)
        filled = analysed_on_workers if batch.client else _analysed_here
        arrays = filled(plan, batch, rows, self.runtime)
        if batch.alone and (message := refusal(arrays["status"][0], plan.shortest)):
            raise InputError(message)
        arrays["status"] = worded(arrays["status"])
        return self.label({**plan.outputs, "status": ()}, arrays, batch.axis)

    def label(
        self, outputs: Mapping[str, tuple[Axis, ...]], arrays: Arrays, series: Axis | None = None
    ) -> xr.Dataset:
        """Name the flat axes of each array. The series' axis, if given, comes first in all."""
        series = series or Axis()
        axes = {id(axis): axis for listed in outputs.values() for axis in listed}.values()
        coords = {name: labels for axis in axes for name, labels in axis.coords.items()}
        taken = {*outputs, *coords, *(dim for axis in axes for dim in axis.dims)}
        renamed = {name: f"series_{name}" for name in taken & {*series.dims, *series.coords}}
        for name, labels in series.coords.items():
            if renamed:
                labels = xr.as_variable(labels)
                labels = ([renamed.get(str(d), d) for d in labels.dims], labels.data, labels.attrs)
            coords[renamed.get(name, name)] = labels
        lead = tuple(renamed.get(dim, dim) for dim in series.dims)
        variables = {}
        for name, listed in outputs.items():
            dims = lead + tuple(dim for axis in listed for dim in axis.dims)
            if name in coords or len(set(dims)) < len(dims):
                raise InputError(f"a swept DataArray's names clash with {name}{dims}; rename them.")
            shape = series.shape + tuple(size for axis in listed for size in axis.shape)
            variables[name] = xr.Variable(
                dims, arrays[name].reshape(shape), attrs_of(name, self.attrs), fastpath=True
            )
        device = " and ".join(sorted(self.runtime.used)) or self.attrs["device"]
        result = xr.Dataset(variables, coords or None, self.attrs | {"device": device})
        for axis in axes:
            for dim in set(axis.given) & set(series.dims):
                cross(series, axis)  # refuses unequal labels
                result = _zipped(result, dim, renamed[dim])
        return result


def _analysed_here(plan: Plan, batch: Batch, rows: int, runtime: Runtime) -> Arrays:
    arrays = plan.empty(batch.axis.size, runtime.dtype)

    def analyse(positions: np.ndarray, block: np.ndarray) -> None:
        plan.fill(arrays, positions, batch.prepared(block), runtime.host_workers)

    with progress_bar(math.ceil(batch.axis.size / rows), runtime.progress) as advance:
        for _ in concurrently(partial(analyse, *block) for block in batch.raw_blocks(rows)):
            advance()
    return arrays


def _block_rows(series: int, length: int, outputs: int, runtime: Runtime) -> int:
    """A power of two, which makes whole tiles; or every series, rather than leave a stub."""
    floats = BLOCK_FLOATS if runtime.hardware.is_cpu else GPU_BLOCK_FLOATS
    if runtime.fits_this_cpu:  # each core then gets whole tasks
        floats *= min(max(runtime.workers // 4, 1), 8)
    fitting = min(floats // length, BLOCK_RESULT_FLOATS // outputs)
    if runtime.fits_this_cpu:  # larger blocks repeat less, if there are still enough to overlap
        share = series // max(runtime.workers, 4)
        fitting = min(max(fitting, share), 8 * floats // length, 4 * BLOCK_RESULT_FLOATS // outputs)
    rows = 2 ** int(math.log2(max(fitting, 1)))
    return series if series < 1.5 * rows else rows


def _zipped(result: xr.Dataset, swept: str, own: str) -> xr.Dataset:
    """Keep each series' own value of a hyperparameter that shares a dimension with the data."""
    if own not in result.dims:
        return result
    diagonal = xr.Variable(swept, np.arange(result.sizes[swept]))
    return result.isel({swept: diagonal, own: diagonal}).drop_vars(own, errors="ignore")


def _text_keys(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """A dict of priors may have any keys, such as tuples; JSON's must be text."""
    return {str(k): _text_keys(v) if isinstance(v, Mapping) else v for k, v in settings.items()}


def describe(value: Any) -> Any:
    """Settings as JSON data."""
    if isinstance(value, Spec):
        described = {"kind": type(value).__name__, **value.arguments()}
        if type(value).__module__.startswith("trendscan."):
            return described
        methods = [item for item in vars(type(value)).values() if hasattr(item, "__code__")]
        return described | {"digest": fingerprint(methods)}  # so that an edited part is another
    if isinstance(value, xr.DataArray):
        return {"dims": value.dims, "values": value.values}
    if isinstance(value, np.ndarray | np.generic):
        return np.where(value == value, value, np.array(None)).tolist()  # JSON has no NaN
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "describe_settings"):
        return value.describe_settings()
    return getattr(value, "__qualname__", None) or np.asarray(value).astype(str).tolist()
