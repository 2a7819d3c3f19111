"""Refuses a job before it runs the machine, or its container, out of memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from volseg.errors import TooLargeError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_NEGLIGIBLE_BYTES = 32 * 2**20


def _cgroup_headroom() -> Iterator[int]:
    """What is left under the limit of each control group, version 1 or 2, that holds this process."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if controllers not in ("", "memory"):
            continue
        # File cache counts as used, but is given up on demand, so only anonymous memory is subtracted.
        limit_file, used_key = (
            ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        )
        group = Path(name.lstrip("/"))
        for folder in (_CGROUP_ROOT / controllers / part for part in (group, *group.parents)):
            with suppress(OSError, ValueError, KeyError):  # No such group here, or its limit is "max".
                usage = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit_file).read_text()) - int(usage[used_key])


def _address_space_headroom() -> Iterator[int]:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def available_bytes() -> int:
    """Memory that this process can still take."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_headroom(), *_address_space_headroom()]))


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    """Raise `TooLargeError` unless `needed_bytes` more are free. Its message runs from `job` to `remedy`."""
    if needed_bytes > _NEGLIGIBLE_BYTES and needed_bytes > (free := available_bytes()):
        raise TooLargeError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )
