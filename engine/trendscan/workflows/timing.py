"""Times one workload at one size and precision. It expects a process of its own."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from trendscan.runtime.options import Runtime, find_devices
from trendscan.runtime.programs import jax_settings, timed_programs
from trendscan.runtime.threads import in_sequence
from trendscan.workflows.workloads import WORKLOADS

REPEATS = 5
NOISY = 0.2  # a spread of the timings, or a change in a limit while they were taken


def timings(work: Callable[[], Any], repeats: int) -> np.ndarray:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return np.array(times)


def hardware_limits(runtime: Runtime) -> np.ndarray:
    """Matrix-product flops a second, and bytes a second through a copy, over the devices in use."""
    devices, on_cpu = find_devices(runtime.device), runtime.hardware.is_cpu
    side = 1536 if on_cpu else 4096
    with jax_settings(runtime.precision):
        matrix = np.random.default_rng(0).random((side, side), runtime.dtype)
        matrix = jax.device_put(matrix, devices[0])
        product, shift = jax.jit(lambda a: a @ a), jax.jit(lambda a: a + 1, donate_argnums=0)
        flops = 2 * side**3 / timings(lambda: product(matrix).block_until_ready(), 4).min()
        held = [jax.numpy.tile(matrix, 16)]
        seconds = timings(lambda: held.append(shift(held.pop()).block_until_ready()), 4).min()
    return (1 if on_cpu else len(devices)) * np.array([flops, 2 * held[0].nbytes / seconds])


def _peak_bytes(runtime: Runtime) -> float:
    """The most that this process has held, with any GPUs. Windows does not say."""
    if sys.platform == "win32":
        return np.nan
    import resource

    gpus = () if runtime.hardware.is_cpu else find_devices(runtime.device)
    on_gpus = sum((gpu.memory_stats() or {}).get("peak_bytes_in_use", 0) for gpu in gpus)
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + on_gpus


def timed(name: str, count: int, options: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
    """The figures, and the answer."""
    os.environ["TRENDSCAN_CACHE"] = ""  # so that compiling is timed
    workload, runtime = WORKLOADS[name](count), Runtime(**options)
    call, idle = partial(workload.call, **options, progress=False), _peak_bytes(runtime)
    (first,) = timings(call, 1)
    peak, before = _peak_bytes(runtime) - idle, hardware_limits(runtime)
    times = timings(call, REPEATS)
    after, best = hardware_limits(runtime), times.min()
    with in_sequence():
        result = call(threads=1)  # which may need programs of its own
        with timed_programs() as laps:
            (whole,) = timings(partial(call, threads=1), 1)
    moved = result.nbytes + sum(getattr(given, "nbytes", 0) for given in workload.given.values())
    limits, spread = np.maximum(before, after), np.median(times) / best - 1
    share = (np.array([workload.flops, moved]) / limits).max() / best
    transfer = sum(lap.transfer_seconds for lap in laps) / whole
    kernel = sum(lap.kernel_seconds for lap in laps) / whole
    figures = {
        "items": workload.items,
        "unit": workload.unit,
        "compile_seconds": max(first - best, 0),
        "seconds": best,
        "spread": spread,
        "throughput": workload.items / best,
        "peak_memory": peak,
        "flops": workload.flops,
        "bytes": moved,
        "flops_limit": limits[0],
        "bandwidth_limit": limits[1],
        "share_of_limit": share,
        "noisy": share > 1 or max(spread, *(np.abs(before - after) / limits)) > NOISY,
        "host_share": 1 - transfer - kernel,
        "transfer_share": transfer,
        "kernel_share": kernel,
        "shapes": "; ".join(dict.fromkeys(f"{lap.kernel} {lap.shape}" for lap in laps)),
        "dated": workload.answer == "first_detection",
    }
    return figures, result[workload.answer].values.ravel()[: 2**20]
