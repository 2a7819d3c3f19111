"""Refuses a job before it runs the machine, or its container, out of memory."""

from collections.abc import Iterator

import psutil

from volseg.cgroups import memory_headroom
from volseg.errors import TooLargeError

_NEGLIGIBLE_BYTES = 32 * 2**20


def _address_space_headroom() -> Iterator[int]:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def available_bytes() -> int:
    """Memory that this process can still take."""
    return max(0, min([psutil.virtual_memory().available, *memory_headroom(), *_address_space_headroom()]))


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    """Raise `TooLargeError` unless `needed_bytes` more are free. Its message runs from `job` to `remedy`."""
    if needed_bytes > _NEGLIGIBLE_BYTES and needed_bytes > (free := available_bytes()):
        raise TooLargeError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )
