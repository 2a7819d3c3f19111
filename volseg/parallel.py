"""Threads for kernels that release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from volseg.errors import InputError
from volseg.progress import checkpoint

Item = TypeVar("Item")
Result = TypeVar("Result")

_RANGES_PER_THREAD = 4  # Evens out uneven work, and lets Ctrl-C in between ranges.
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The number of threads that volseg may use here."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or cores or 1


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the enclosed work on `count` threads; `None` means every core."""
    if count is not None and count < 1:
        raise InputError(f"The thread count must be at least 1, not {count}.")
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


@cache
def _pool(size: int, _process: int) -> ThreadPoolExecutor:
    # Keyed on the process, because a forked child inherits a pool without its threads.
    return ThreadPoolExecutor(size, thread_name_prefix="volseg")


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order. Calls nested inside it run serially."""

    def run(item: Item) -> Result:
        checkpoint()
        with use_threads(1):
            return function(item)

    pending = list(items)
    if len(pending) == 1:
        checkpoint()
        return [function(pending[0])]
    if thread_count() == 1:
        return [run(item) for item in pending]
    pool = _pool(thread_count(), os.getpid())
    futures = [pool.submit(copy_context().run, run, item) for item in pending]
    try:
        return [future.result() for future in futures]
    finally:
        # After a failure, no thread may go on writing to the caller's arrays.
        wait([future for future in futures if not future.cancel()])


def map_ranges(function: Callable[..., Result], count: int, *arguments: Any) -> list[Result]:
    """Split `range(count)` among the threads, calling `function(start, stop, *arguments)` on each part."""
    parts = max(1, min(count, _RANGES_PER_THREAD * thread_count()))
    bounds = pairwise(count * part // parts for part in range(parts + 1))
    return map_threads(lambda span: function(*span, *arguments), bounds)
