"""How the library tells its caller about stages and notes, and how the caller cancels it."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_log = logging.getLogger("volseg")


class Cancelled(Exception):
    """The observer asked for the running job to stop."""


class Observer:
    """Follows a job, when given to `observed_by`. Subclasses may show notes and progress as they come.

    Attributes
    ----------
    notes : list of str
        What volseg chose or changed for the user, each said once.
    seconds : dict of str to float
        The wall time of each outermost stage.
    cancelled : bool
        Set it, from any thread, and the job soon raises `Cancelled`.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.seconds: dict[str, float] = {}
        self.cancelled = False

    def on_note(self, text: str) -> None:
        """Called once for each distinct note.

        Parameters
        ----------
        text : str
            The note, in whole sentences.
        """

    def on_progress(self, stage: str, done: int, total: int | None) -> None:
        """Called when a stage starts and after each of its steps.

        Parameters
        ----------
        stage : str
            The stage's name, such as "cut".
        done : int
            The steps finished.
        total : int or None
            The steps in all, if known.
        """


_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)
_within_stage: ContextVar[bool] = ContextVar("within_stage", default=False)


@contextmanager
def observed_by(observer: Observer) -> Iterator[Observer]:
    """Send the notes and stages of the work in a `with` block to an observer.

    Parameters
    ----------
    observer : Observer
        Without one, notes go to the `volseg` logger.

    Yields
    ------
    Observer
        The same observer.
    """
    token = _observer.set(observer)
    try:
        yield observer
    finally:
        _observer.reset(token)


def note(text: str) -> None:
    """Tell the user of a choice made for them. Unobserved, it goes to the `volseg` logger."""
    observer = _observer.get()
    if observer is None:
        _log.warning(text)
    elif text not in observer.notes:
        observer.notes.append(text)
        observer.on_note(text)


def checkpoint() -> None:
    """Raise `Cancelled` if the observer wants the job stopped."""
    observer = _observer.get()
    if observer is not None and observer.cancelled:
        raise Cancelled


@contextmanager
def stage(name: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Time and announce a piece of work. Yields a function to call after each of its `total` steps."""
    observer = _observer.get() or Observer()
    steps = itertools.count()

    def advance() -> None:  # Any thread may call it.
        checkpoint()
        observer.on_progress(name, next(steps), total)

    advance()
    outermost = not _within_stage.get()
    token = _within_stage.set(True)
    started = time.perf_counter()
    try:
        yield advance
    finally:
        _within_stage.reset(token)
        if outermost:
            observer.seconds[name] = observer.seconds.get(name, 0.0) + time.perf_counter() - started


def counted(function: Callable[[Item], Result], advance: Callable[[], None]) -> Callable[[Item], Result]:
    """`function`, with each call counted as a step of a `stage`. For `map_threads`."""

    def step(item: Item) -> Result:
        result = function(item)
        advance()
        return result

    return step
