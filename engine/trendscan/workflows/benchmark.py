"""Times the workloads on whatever hardware is here, and compares saved runs."""

import inspect
import json
import mmap
import os
import platform
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import jax
import numpy as np
import xarray as xr

from trendscan import __version__
from trendscan.errors import InputError
from trendscan.io.results import open_result
from trendscan.runtime.options import RunOptions, Runtime, cores, find_devices
from trendscan.runtime.programs import jax_settings
from trendscan.runtime.progress import progress_bar
from trendscan.spec import choices
from trendscan.workflows.workloads import WORKLOADS, Workload

SIZES = {"small": 0.25, "standard": 1, "large": 4}
PRECISIONS = ("float64", "float32")
FIELDS = ("compile_seconds", "seconds", "throughput", "peak_memory", "share_of_limit", "error")


def best_time(work: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def hardware_limits(runtime: Runtime) -> tuple[float, float]:
    """Matrix-product flops a second, and bytes a second through a copy, over the devices in use."""
    devices, on_cpu = find_devices(runtime.device), runtime.hardware.is_cpu
    side = 2048 if on_cpu else 8192
    with jax_settings(runtime.precision):
        matrix = jax.device_put(np.ones((side, side), runtime.dtype), devices[0])
        product, shift = jax.jit(lambda a: a @ a), jax.jit(lambda a: a + 1, donate_argnums=0)
        flops = 2 * side**3 / best_time(lambda: product(matrix).block_until_ready(), 4)
        held = [jax.device_put(np.ones(8 * side**2, runtime.dtype), devices[0])]
        seconds = best_time(lambda: held.append(shift(held.pop()).block_until_ready()), 4)
    count = 1 if on_cpu else len(devices)
    return count * flops, count * 2 * held[0].nbytes / seconds


def _resident_bytes() -> int:
    """What this process holds in memory, on Linux; elsewhere 0."""
    pages = Path("/proc/self/statm")
    return int(pages.read_text().split()[1]) * mmap.PAGESIZE if pages.exists() else 0


@contextmanager
def _peak_memory(runtime: Runtime) -> Iterator[list[int]]:
    """The most that the process, plus any GPU, holds during the block; sampled every 2 ms."""
    peak, done = [0], threading.Event()
    gpus = () if runtime.hardware.is_cpu else find_devices(runtime.device)

    def watch() -> None:
        while True:
            on_gpus = sum((gpu.memory_stats() or {}).get("bytes_in_use", 0) for gpu in gpus)
            peak[0] = max(peak[0], _resident_bytes() + on_gpus)
            if done.wait(0.002):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def _timed(
    workload: Workload, runtime: Runtime, limits: tuple[float, float], options: dict
) -> tuple[list, np.ndarray]:
    call = partial(workload.call, **{**options, "precision": runtime.precision, "progress": False})
    first = best_time(call, 1)
    with _peak_memory(runtime) as peak:
        result = call()
    seconds = best_time(call)
    moved = result.nbytes + sum(getattr(given, "nbytes", 0) for given in workload.given.values())
    share = max(workload.flops / limits[0], moved / limits[1]) / seconds
    return [max(first - seconds, 0), seconds, workload.items / seconds, peak[0], share], result[
        workload.answer
    ].values


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        platform.processor(),
    )


def measure(
    workloads: Sequence[str] = (), quick: bool = False, **options: Unpack[RunOptions]
) -> xr.Dataset:
    """Time each workload at each size and precision. `error` is the largest against float64."""
    names = choices("workload", workloads, WORKLOADS) or tuple(WORKLOADS)
    sizes = ["small"] if quick else list(SIZES)
    chosen: dict[str, Any] = dict(options)
    runtimes = [Runtime(**chosen, precision=precision) for precision in PRECISIONS]
    limits = [hardware_limits(runtime) for runtime in runtimes]
    table, units = np.empty((len(names), len(sizes), len(PRECISIONS), len(FIELDS))), {}
    with progress_bar(table[..., 0].size, True) as advance:
        for row, column in np.ndindex(table.shape[:2]):
            build = WORKLOADS[names[row]]
            workload = build(
                round(inspect.signature(build).parameters["count"].default * SIZES[sizes[column]])
            )
            units[names[row]], exact = workload.unit, None
            for layer, runtime in enumerate(runtimes):
                figures, answer = _timed(workload, runtime, limits[layer], chosen)
                exact = answer if exact is None else exact
                # A detection year is either the same or not, so its error is the share that differ.
                dated = workload.answer == "first_detection"
                error = (
                    1 - np.isclose(answer, exact, equal_nan=True).mean()
                    if dated
                    else np.abs(answer - exact).max()
                )
                table[row, column, layer] = *figures, error
                advance()
    dims = ("workload", "size", "precision")
    variables: dict[str, Any] = {name: (dims, table[..., n]) for n, name in enumerate(FIELDS)}
    variables |= dict(
        zip(
            ("flops_limit", "bandwidth_limit"),
            (("precision", list(part)) for part in zip(*limits, strict=True)),
            strict=True,
        )
    )
    coords = {
        "workload": list(names),
        "size": sizes,
        "precision": list(PRECISIONS),
        "unit": ("workload", list(units.values())),
    }
    attrs = {
        "analysis": "bench",
        "settings": json.dumps(
            {"analysis": "bench", "quick": quick, "threads": runtimes[0].workers}
        ),
        "device": runtimes[0].hardware.name,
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


def compared(old: str | os.PathLike, new: str | os.PathLike) -> xr.Dataset:
    """The throughputs that two saved runs share, and `speed_up`, the second's over the first's."""
    runs = [open_result(path) for path in (old, new)]
    for path, run in zip((old, new), runs, strict=True):
        if run.attrs.get("analysis") != "bench":
            raise InputError(
                f"{path} is not a saved run of trendscan bench; make one with --output."
            )
    first, second = xr.align(runs[0].throughput, runs[1].throughput)
    if not first.size:
        raise InputError(f"{old} and {new} share no workload and size; run both alike.")
    described = {
        name: f"{Path(path).name}: {run.device}, {run.processor}; {run.versions}"
        for name, path, run in zip(("old", "new"), (old, new), runs, strict=True)
    }
    attrs = {"analysis": "bench comparison", "settings": "{}", "version": __version__, **described}
    return xr.Dataset({"old": first, "new": second, "speed_up": second / first}, attrs=attrs)
