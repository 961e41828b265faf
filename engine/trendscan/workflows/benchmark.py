"""Times the workloads on whatever hardware is here, and compares saved runs."""

import inspect
import json
import multiprocessing
import os
import platform
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from trendscan import __version__
from trendscan.errors import InputError
from trendscan.io.results import open_result
from trendscan.runtime.memory import memory_limit
from trendscan.runtime.options import RunOptions, Runtime, cores
from trendscan.runtime.progress import progress_bar
from trendscan.spec import choices
from trendscan.workflows.timing import timed
from trendscan.workflows.workloads import FLOAT64_ONLY, WORKLOADS

SIZES = {"small": 0.25, "standard": 1, "large": 4, "16x": 16, "64x": 64, "256x": 256}
PRECISIONS = ("float64", "float32")
FULL_GAIN, LONGEST_SECONDS = 1.15, 2  # sizes grow while they gain more, and take less
RUN = ("workload", "size", "precision")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        platform.processor(),
    )


def _sizes_of(name: str, sizes: list[str], options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One row for each size and precision, until the device is full."""
    standard, last = inspect.signature(WORKLOADS[name]).parameters["count"].default, 0
    for size in sizes:
        rows, exact = [], None
        for precision in PRECISIONS[: 1 if name in FLOAT64_ONLY else None]:
            # A fresh process has compiled nothing, and its peak memory is this workload's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                given = name, round(standard * SIZES[size]), options | {"precision": precision}
                row, answer = process.submit(timed, *given).result()
            exact = answer if exact is None else exact
            # A detection year is either the same or not, so its error is the share that differ.
            differing = 1 - np.isclose(answer, exact, equal_nan=True).mean()
            row["error"] = differing if row.pop("dated") else np.abs(answer - exact).max()
            rows.append(row | dict(zip(RUN, (name, size, precision), strict=True)))
        yield from rows
        row = rows[0]
        is_full = row["throughput"] < FULL_GAIN * last or row["seconds"] > LONGEST_SECONDS
        if is_full or 8 * row["peak_memory"] > memory_limit():
            return
        last = row["throughput"]


def measure(
    workloads: Sequence[str] = (), quick: bool = False, **options: Unpack[RunOptions]
) -> xr.Dataset:
    """Time each workload at growing sizes, in each precision. Those not run are NaN."""
    names = choices("workload", workloads, WORKLOADS) or tuple(WORKLOADS)
    chosen: dict[str, Any] = dict(options)
    runtime, rows = Runtime(**chosen), list[dict[str, Any]]()
    device = runtime.hardware.name
    if not runtime.hardware.is_cpu:
        chosen["device"] = runtime.device or "gpu"  # or the small sizes would stay on the CPU
    with progress_bar(len(names), True) as advance:
        for name in names:
            rows += _sizes_of(name, ["small"] if quick else list(SIZES), chosen)
            advance()
    table = pd.DataFrame(rows).astype({"noisy": float})
    labels = {dim: table[dim].unique().tolist() for dim in RUN}
    units = table.groupby("workload", sort=False).unit.first().tolist()
    table = table.set_index(list(RUN)).reindex(pd.MultiIndex.from_product([*labels.values()]))
    shape = [*map(len, labels.values())]
    table = table.drop(columns="unit").fillna({"shapes": ""})
    variables = {name: (RUN, np.reshape(table[name].tolist(), shape)) for name in table}
    coords = labels | {"unit": ("workload", units)}
    attrs = {
        "analysis": "bench",
        "settings": json.dumps({"analysis": "bench", "quick": quick, "threads": runtime.workers}),
        "device": device,
        "processor": f"{_processor()}, {cores()} cores",
        "system": platform.platform(),
        "version": __version__,
        "versions": ", ".join(
            [
                f"Python {platform.python_version()}",
                *(f"{n} {version(n)}" for n in ("jax", "jaxlib", "numpy")),
            ]
        ),
    }
    return xr.Dataset(variables, coords, attrs)


def saved_run(path: str | os.PathLike) -> xr.Dataset:
    run = open_result(path)
    if run.attrs.get("analysis") != "bench":
        raise InputError(f"{path} is not a saved run of trendscan bench; make one with --output.")
    return run.assign_attrs(name=Path(path).name)


def compared(old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    """The throughputs that two runs share, and `speed_up`, the second's over the first's."""
    first, second = xr.align(old.throughput, new.throughput)
    if not (second / first).count():
        raise InputError("the two runs share no workload and size; run both alike.")
    described = {
        age: f"{run.attrs.get('name', 'this run')}: {run.device}, {run.processor}; {run.versions}"
        for age, run in (("old", old), ("new", new))
    }
    attrs = {"analysis": "bench comparison", "settings": "{}", "version": __version__, **described}
    return xr.Dataset({"old": first, "new": second, "speed_up": second / first}, attrs=attrs)
