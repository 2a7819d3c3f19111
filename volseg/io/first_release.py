"""Reads values as release 0.1 did, with fewer calibrations. Its stroke journals know their image by those."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

as_first_release: ContextVar[bool] = ContextVar("as_first_release", default=False)


@contextmanager
def reading_as_first_release() -> Iterator[None]:
    """Within this, only NIfTI's and DICOM's slope and intercept apply."""
    token = as_first_release.set(True)
    try:
        yield
    finally:
        as_first_release.reset(token)
