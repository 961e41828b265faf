"""A progress bar that appears only when work turns out to be long, and only on a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PATIENCE_SECONDS = 1.0
_outermost = threading.Lock()


@contextmanager
def progress_bar(total: int, wanted: bool) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `total` steps. Nested bars stay hidden."""
    shown = wanted and total > 1 and sys.stderr is not None and sys.stderr.isatty()
    if not (shown and _outermost.acquire(blocking=False)):
        yield lambda: None
        return
    started, done, bar = time.monotonic(), 0, None
    with ExitStack() as stack:
        stack.callback(_outermost.release)

        def advance() -> None:
            nonlocal done, bar
            done += 1
            if bar is None and time.monotonic() - started > PATIENCE_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bar.add_task("Working", total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance
