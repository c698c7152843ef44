"""A progress bar on stderr, shown only on a terminal and only once work turns out to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE = 0.5
# Work within work, such as each run of a fleet, shows no bar of its own. A forked worker inherits this.
_in_use = threading.Lock()


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a thread-safe function that takes the amount of work just done."""
    if not (sys.stderr and sys.stderr.isatty() and _in_use.acquire(blocking=False)):
        yield lambda amount: None
        return
    started, done, bar, lock = time.monotonic(), 0, None, threading.Lock()

    def advance(amount: int) -> None:
        nonlocal done, bar
        with lock:
            done += amount
            if bar is None and time.monotonic() - started > _PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bar.add_task(label, total=total or None)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        stack.callback(_in_use.release)
        yield advance
