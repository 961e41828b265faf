"""Runs a job's tiles and merges them in order."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from trendscan import __version__
from trendscan.runtime.checkpoint import fingerprint
from trendscan.runtime.job import Along, Arrays, Job, Tiling
from trendscan.runtime.options import Runtime, cores, find_devices
from trendscan.runtime.programs import Program
from trendscan.runtime.progress import progress_bar

TILES_PER_TASK = 64  # for a cluster or a checkpoint, where each task costs milliseconds
FEWEST_TASKS = 16  # so that a modest job still spreads out, and resumes part of the way
MAX_DRIVERS = 8
HASTY_TILES, HASTY_NUMBERS = 4, 8192  # below both, optimising costs more than it saves
WORKER_NAME = "trendscan"

# Drivers (`concurrently`) wait for workers (`in_threads`), and each kind runs nested work of its
# own kind in place. No thread waits for its own pool, so a full pool cannot deadlock.
_driver = threading.local()


def run(job: Job, runtime: Runtime) -> Arrays:
    """Return the kernel's outputs over the whole of the job's axes."""
    tiling = Tiling(job, runtime)
    hasty = runtime.one_off and _is_small(tiling)
    program = Program(job.kernel, tuple(job.static.items()), runtime.precision, hasty, tiling.loop)
    merger = _Merger(tiling)
    if runtime.executor is None and runtime.checkpoint is None:
        devices = find_devices(runtime.device)

        def run_tile(index: int) -> Arrays | None:
            outputs = program(tiling.inputs(index), devices[index % len(devices)])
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
            if getattr(_driver, "abandoned", None) and _driver.abandoned.is_set():
                raise CancelledError
    return merger.result


def _is_small(tiling: Tiling) -> bool:
    if len(tiling) > HASTY_TILES:
        return False
    return sum(map(np.size, jax.tree.leaves(tiling.inputs(0)))) < HASTY_NUMBERS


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


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, WORKER_NAME)


def in_threads(work: Callable[[Any], Any], items: range | list, workers: int) -> Iterator[Any]:
    """Yield `work(item)` in order, computed on `workers` threads."""
    nested = threading.current_thread().name.startswith(WORKER_NAME)
    if len(items) == 1 or workers == 1 or nested:
        yield from map(work, items)
        return
    done, crowd = 0, max(2, workers // 2)  # a lone driver needs the pool to overlap its tiles
    # While other drivers fill the cores, handing work over would only cost two wake-ups.
    while done < len(items) and len(getattr(_driver, "busy", ())) >= crowd:
        yield work(items[done])
        done += 1
    yield from _in_order((_pool(workers).submit(work, item) for item in items[done:]), 4 * workers)


def concurrently(calls: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Make calls that each run jobs, overlapping their compilation and their work on the host."""
    calls = iter(calls)
    first = list(itertools.islice(calls, 2))
    calls = itertools.chain(first, calls)
    if len(first) < 2 or hasattr(_driver, "abandoned"):
        yield from (call() for call in calls)
        return
    abandoned, count = threading.Event(), min(cores() + 1, MAX_DRIVERS)
    busy: set[int] = set()

    def drive(call: Callable[[], Any]) -> Any:
        _driver.abandoned, _driver.busy = abandoned, busy
        busy.add(threading.get_ident())
        try:
            return call()
        finally:
            busy.remove(threading.get_ident())

    with ThreadPoolExecutor(count) as drivers:
        try:
            yield from _in_order((drivers.submit(drive, call) for call in calls), 2 * count)
        finally:
            abandoned.set()  # after an error or Ctrl-C, the others stop at their next tile


def _in_order(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Submit only a little ahead: memory stays flat, and Ctrl-C leaves little to finish."""
    futures = iter(futures)
    pending = deque(itertools.islice(futures, ahead))
    try:
        while pending:
            result = pending[0].result()
            pending.popleft()
            pending.extend(itertools.islice(futures, 1))
            yield result
    finally:
        for future in pending:
            future.cancel()


def _run_task(program: Program, tiles: list[dict], device: str | None, number: int) -> Arrays:
    devices = find_devices(device)
    outputs = [program(inputs, devices[number % len(devices)]) for inputs in tiles]
    return {name: np.stack([tile[name] for tile in outputs]) for name in outputs[0]}


def _run_as_tasks(program: Program, tiling: Tiling, runtime: Runtime) -> Iterator[Arrays]:
    """Yield each tile's outputs, from runs of tiles that a checkpoint holds or that run now."""
    client, checkpoint, job = runtime.executor, runtime.checkpoint, tiling.job
    size = min(TILES_PER_TASK, -(-len(tiling) // FEWEST_TASKS))
    inputs = jax.tree.map(lambda leaf: leaf.tree if isinstance(leaf, Along) else leaf, job.inputs)
    identity = (__version__, job.kernel, job.static, runtime.precision, job.axes, tiling.shape)
    # The structure tells apart jobs with equal numbers, such as two detectors on one source.
    prefix = fingerprint((identity, inputs, str(jax.tree.structure(inputs)))) if checkpoint else ""

    def finish(number: int) -> Arrays:
        name = f"{prefix}-{number}"
        if checkpoint and (kept := checkpoint.load(name)):
            return kept
        indices = range(len(tiling))[number * size : (number + 1) * size]
        tiles = [tiling.inputs(index) for index in indices]
        task = partial(_run_task, program, tiles, runtime.device, number)
        outputs = client.submit(task, pure=False).result() if client else task()
        if checkpoint:
            checkpoint.save(name, outputs)
        return outputs

    workers = 2 * max(1, sum(client.nthreads().values())) if client else runtime.workers
    for outputs in in_threads(finish, range(-(-len(tiling) // size)), workers):
        for values in zip(*outputs.values(), strict=True):
            yield dict(zip(outputs, map(np.asarray, values), strict=True))
