"""Runs a job's tiles and merges them in order."""

import threading
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from trendscan.runtime import tuning
from trendscan.runtime.checkpoint import fingerprint
from trendscan.runtime.job import Along, Arrays, Job, Tiling
from trendscan.runtime.options import MAX_THREADS, Runtime, find_devices
from trendscan.runtime.placement import placed, tiled
from trendscan.runtime.programs import Program
from trendscan.runtime.progress import progress_bar
from trendscan.runtime.threads import in_threads, stop_if_abandoned


def run(job: Job, runtime: Runtime) -> Arrays:
    """Return the kernel's outputs over the whole of the job's axes."""
    runtime = placed(job, runtime)
    runtime.used.add(runtime.hardware.name)
    tiling = tiled(job, runtime)
    optimised = not (runtime.one_off and runtime.hardware.is_cpu and _is_small(tiling))
    program = Program(
        job.kernel, tuple(job.static.items()), runtime.precision, optimised, tiling.loop
    )
    merger = _Merger(tiling)
    if runtime.executor is None and runtime.checkpoint is None:
        devices = find_devices(runtime.device)

        def run_tile(index: int) -> Arrays | None:
            outputs = program(tiling.inputs(index), devices[next(runtime.turns) % len(devices)])
            if job.reduction:
                return outputs
            merger.take(index, outputs)  # gathering needs no order, so workers share the copying
            return None

        finished = in_threads(run_tile, range(len(tiling)), runtime.workers)
    else:
        finished = _run_as_tasks(program, tiling, runtime)
    with progress_bar(len(tiling), runtime.progress) as advance:
        for index, outputs in enumerate(finished):
            if outputs is not None:
                merger.take(index, outputs)
            advance()
            stop_if_abandoned()
    return merger.result


def _is_small(tiling: Tiling) -> bool:
    if len(tiling) > tuning.UNOPTIMISED_TILES:
        return False
    return sum(map(np.size, jax.tree.leaves(tiling.inputs(0)))) < tuning.UNOPTIMISED_NUMBERS


class _Merger:
    """Copies tiles into `result`. A reduction needs them in order; gathering is thread-safe."""

    def __init__(self, tiling: Tiling) -> None:
        self.tiling, self.reduction = tiling, tiling.job.reduction
        reduced = self.reduction and self.reduction.axis
        self.kept = {axis: size for axis, size in tiling.job.axes.items() if axis != reduced}
        self.result: Arrays = {}
        self.running: Arrays = {}
        self.allocating = threading.Lock()

    def take(self, index: int, outputs: Arrays) -> None:
        window = self.tiling.window(index)
        if self.reduction:
            along, merge = window[self.reduction.axis], self.reduction.merge
            outputs = self.running = merge(self.running, outputs) if along.start else outputs
            if along.stop < self.tiling.job.axes[self.reduction.axis]:
                return
            outputs = self.reduction.finish(outputs)
        target = tuple(window[axis] for axis in self.kept)
        unpadded = tuple(slice(part.stop - part.start) for part in target)
        for name, values in outputs.items():
            with self.allocating:
                if name not in self.result:
                    shape = (*self.kept.values(), *values.shape[len(target) :])
                    self.result[name] = np.empty(shape, values.dtype)
            self.result[name][target] = values[unpadded]


def _run_task(program: Program, tiles: list[dict], device: str | None, number: int) -> Arrays:
    devices = find_devices(device)
    outputs = [program(inputs, devices[number % len(devices)]) for inputs in tiles]
    return {name: np.stack([tile[name] for tile in outputs]) for name in outputs[0]}


def _run_as_tasks(program: Program, tiling: Tiling, runtime: Runtime) -> Iterator[Arrays]:
    """Yield each tile's outputs, from runs of tiles that a checkpoint holds or that run now."""
    client, checkpoint, job = runtime.executor, runtime.checkpoint, tiling.job
    size = min(tuning.TILES_PER_TASK, -(-len(tiling) // tuning.FEWEST_TASKS))
    inputs = jax.tree.map(lambda leaf: leaf.tree if isinstance(leaf, Along) else leaf, job.inputs)
    identity = (job.kernel, job.static, runtime.precision, job.axes, tiling.shape)
    # The structure tells apart jobs with equal numbers, such as two detectors on one source.
    prefix = fingerprint((identity, inputs, str(jax.tree.structure(inputs)))) if checkpoint else ""

    def finish(number: int) -> Arrays:
        name = f"{prefix}-{number}"
        if checkpoint and (kept := checkpoint.load(name)):
            return kept
        indices = range(len(tiling))[number * size : (number + 1) * size]
        tiles = [tiling.inputs(index) for index in indices]
        task = partial(_run_task, program, tiles, runtime.device, next(runtime.turns))
        outputs = client.submit(task, pure=False).result() if client else task()
        if checkpoint:
            checkpoint.save(name, outputs)
        return outputs

    threads = sum(client.nthreads().values()) if client else 0
    workers = min(max(4 * threads, tuning.BACKLOG), MAX_THREADS) if client else runtime.workers
    for outputs in in_threads(finish, range(-(-len(tiling) // size)), workers):
        for values in zip(*outputs.values(), strict=True):
            yield dict(zip(outputs, map(np.asarray, values), strict=True))
