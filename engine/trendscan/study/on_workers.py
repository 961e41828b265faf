"""A plan applied to a Dask-backed batch on the workers that read it."""

import io
import pickle
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from trendscan.runtime.job import Arrays
from trendscan.runtime.options import Runtime
from trendscan.runtime.progress import progress_bar
from trendscan.runtime.threads import in_sequence
from trendscan.series.batch import Batch
from trendscan.series.status import STATUS_TEXT
from trendscan.study.plan import Plan


class _Outcome(NamedTuple):
    positions: np.ndarray
    arrays: Arrays
    kept: list
    used: set[str]


def analysed_on_workers(plan: Plan, batch: Batch, rows: int, runtime: Runtime) -> Arrays:
    """The outputs and status, as Dask arrays if the runtime is lazy."""
    held = batch.on_workers(partial(_analysed, _packed((plan, batch, runtime))), rows)
    plan.kept.extend(held.each(attrgetter("kept")))
    arrays = plan.empty(0 if runtime.lazy else batch.axis.size, runtime.dtype)
    wanted = ("used",) if runtime.lazy else ("used", "positions", "arrays")
    finished = held.each(lambda outcome: [getattr(outcome, name) for name in wanted])
    with progress_bar(len(finished), runtime.progress) as advance:
        for future in finished:
            used, *sent = future.result()
            runtime.used.update(used)
            if sent:
                for name, values in sent[1].items():
                    arrays[name][sent[0]] = values
            advance()
    if not runtime.lazy:
        return arrays
    return {
        name: held.array(partial(_output, name), empty.shape[1:], empty.dtype)
        for name, empty in arrays.items()
    }


def worded(status: Any) -> Any:
    """Status codes as text, lazily if they are lazy."""
    if isinstance(status, np.ndarray):
        return STATUS_TEXT[status]
    return status.map_blocks(STATUS_TEXT.take, dtype=STATUS_TEXT.dtype)


def called_on_a_worker(client: Any, function: Callable[..., Any], *held: Any) -> Any:
    """`function` of futures and Dask arrays, which do not come here."""
    from dask import delayed

    return client.compute(delayed(_called)(_packed(function), *held)).result()


def _called(packed: bytes, *held: Any) -> Any:
    return pickle.loads(packed)(*held)


def _output(name: str, outcome: _Outcome) -> np.ndarray:
    return outcome.arrays[name]


def _analysed(packed: bytes, positions: np.ndarray, block: np.ndarray) -> _Outcome:
    plan, batch, runtime = pickle.loads(packed)

    def compute(values: np.ndarray, rows: np.ndarray) -> Arrays:
        return plan.computed(values, positions[rows])

    arrays = plan.empty(len(block), runtime.dtype)
    own = replace(plan, compute=compute, with_rows=True)
    with in_sequence():  # the worker's other threads have chunks of their own
        own.fill(arrays, np.arange(len(block)), batch.prepared(block), 1)
    return _Outcome(positions, arrays, plan.kept, runtime.used)


def _packed(work: Any) -> bytes:
    """For a worker, where any runtime runs locally and any batch is without its values."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, Runtime):
                given = {name: getattr(item, name) for name in ("precision", "device", "tile")}
                return partial(Runtime, **given, threads=1, progress=False), ()
            if isinstance(item, Batch):
                return object.__new__, (Batch,), vars(item.without_values())
            if isinstance(item, type(threading.Lock())):
                return threading.Lock, ()
            return super().reducer_override(item)

    Packer(packed := io.BytesIO()).dump(work)
    return packed.getvalue()
