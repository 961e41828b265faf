"""Where a job runs, and how large its tiles are on a GPU."""

import math
from dataclasses import replace
from functools import partial

from trendscan.runtime import tuning
from trendscan.runtime.job import Job, Tiling
from trendscan.runtime.options import Runtime, find_devices
from trendscan.runtime.programs import Program


def placed(job: Job, runtime: Runtime) -> Runtime:
    """Unless a device was named, the CPU keeps what is too small or too sequential for a GPU."""
    if runtime.device is not None or runtime.hardware.is_cpu or not runtime.hardware.has_cpu:
        return runtime
    if job.work >= tuning.WORTH_A_GPU:
        steps = _program(job, runtime).steps(Tiling(job, runtime).inputs(0))
        if steps <= tuning.MOST_GPU_STEPS:
            return runtime
    return runtime.on_cpu


def tiled(job: Job, runtime: Runtime) -> Tiling:
    """On a GPU, the compiler's report of a tile's memory replaces the job's own guess."""
    tiling, budget, may_grow = Tiling(job, runtime), runtime.hardware.tile_bytes, True
    while not runtime.hardware.is_cpu:
        ask = partial(_memory, _program(job, runtime), tiling.inputs(0), runtime.device)
        held = runtime.executor.submit(ask, pure=False).result() if runtime.executor else ask()
        too_small = may_grow and 4 * held < budget and len(tiling) > tuning.WORTH_FITTING
        if held <= 2 * budget and not too_small:
            break
        footprint = max(held / (8 * math.prod(tiling.shape.values())), 1)
        refitted, may_grow = Tiling(replace(job, footprint=footprint), runtime), False
        if refitted.shape == tiling.shape:
            break
        tiling = refitted
    return tiling


def _program(job: Job, runtime: Runtime) -> Program:
    return Program(job.kernel, tuple(job.static.items()), runtime.precision)


def _memory(program: Program, inputs: dict, device: str | None) -> int:
    return program.memory(inputs, find_devices(device)[0])
