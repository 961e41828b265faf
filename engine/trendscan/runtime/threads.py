"""The one thread pool."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from trendscan.runtime.options import MAX_THREADS, cores
from trendscan.runtime.tuning import BLOCKS_IN_FLIGHT

# Threads start only when none is idle, and each caller limits its own. So work that waits for
# nested work never fills the pool.
_pool = ThreadPoolExecutor(2 * MAX_THREADS, "trendscan")
_thread = threading.local()  # `siblings` at work beside it, and whether they were `abandoned`


def in_threads[Result](
    work: Callable[[Any], Result], items: range | list, workers: int
) -> Iterator[Result]:
    """Yield `work(item)` in order, with up to `workers` in flight."""
    done, crowd = 0, max(2, workers // 2)
    alone = len(items) == 1 or workers == 1
    # While its siblings fill the cores, handing work over would only cost two wake-ups.
    while done < len(items) and (alone or len(getattr(_thread, "siblings", ())) >= crowd):
        yield work(items[done])
        done += 1
    yield from in_order((_pool.submit(work, item) for item in items[done:]), workers)


def concurrently[Result](calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Make calls that each run jobs, overlapping their compilation and their work on the host."""
    calls = iter(calls)
    first = list(itertools.islice(calls, 2))
    calls = itertools.chain(first, calls)
    if len(first) < 2 or hasattr(_thread, "siblings"):
        yield from (call() for call in calls)
        return
    abandoned, siblings = threading.Event(), set[int]()
    places = threading.Semaphore(count := min(cores() + 1, BLOCKS_IN_FLIGHT))

    def make(call: Callable[[], Result]) -> Result:
        with places:
            _thread.abandoned, _thread.siblings = abandoned, siblings
            siblings.add(threading.get_ident())
            try:
                stop_if_abandoned()
                return call()
            finally:
                siblings.remove(threading.get_ident())
                vars(_thread).clear()

    try:
        yield from in_order((_pool.submit(make, call) for call in calls), 2 * count)
    finally:
        abandoned.set()  # after an error or Ctrl-C, the others stop at their next tile
        for _ in range(count):
            places.acquire()
        places.release(count)


@contextmanager
def in_sequence() -> Iterator[None]:
    """Within the block, `concurrently` makes its calls one after another."""
    _thread.siblings = set()
    try:
        yield
    finally:
        del _thread.siblings


def stop_if_abandoned() -> None:
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise CancelledError


def in_order[Result](futures: Iterable[Future[Result]], ahead: int) -> Iterator[Result]:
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
