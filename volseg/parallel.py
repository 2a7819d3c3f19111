"""Threads for kernels that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from volseg.cgroups import cpu_quotas
from volseg.errors import InputError
from volseg.progress import checkpoint

Item = TypeVar("Item")
Result = TypeVar("Result")

_RANGES_PER_THREAD = 4  # Evens out uneven work, and lets Ctrl-C in between ranges.
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The number of threads that volseg may use here."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or min([cores or 1, *cpu_quotas()])


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the work in a `with` block on a given number of threads. No result depends on that number.

    Parameters
    ----------
    count : int or None
        `None` means every core that this process may use, within its container's CPU quota.
    """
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
    """`function` of each item, in order, or the first item's error. Calls nested inside it run serially."""
    pending = list(items)
    if len(pending) == 1:
        checkpoint()
        return [function(pending[0])]
    turns = iter(range(len(pending)))
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def take_turns() -> None:
        with use_threads(1):
            for turn in turns:
                try:
                    checkpoint()
                    results[turn] = function(pending[turn])
                except BaseException as error:
                    errors[turn] = error
                    deque(turns, maxlen=0)

    # The caller works too, so a short job is over before a sleeping thread could have started on it.
    pool, threads = _pool(thread_count(), os.getpid()), min(thread_count(), len(pending))
    helpers = [pool.submit(copy_context().run, take_turns) for _ in range(threads - 1)]

    def finish() -> None:
        deque(turns, maxlen=0)
        wait([helper for helper in helpers if not helper.cancel()])

    try:
        take_turns()
        finish()
    except BaseException:
        # Ctrl-C can break off the first wait, and no thread may go on writing to the caller's arrays.
        finish()
        raise
    if errors:
        raise errors[min(errors)]
    return [results[turn] for turn in range(len(pending))]


def map_ranges(function: Callable[..., Result], count: int, *arguments: Any) -> list[Result]:
    """Split `range(count)` among the threads, calling `function(start, stop, *arguments)` on each part."""
    parts = max(1, min(count, _RANGES_PER_THREAD * thread_count()))
    bounds = pairwise(count * part // parts for part in range(parts + 1))
    return map_threads(lambda span: function(*span, *arguments), bounds)
