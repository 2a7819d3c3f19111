"""The limits that a Linux container or batch system puts on this process, by control groups 1 or 2."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_OWN = Path("/proc/self/cgroup")


def _groups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folder and version of each group that may limit this process, with the groups above it."""
    lines = _OWN.read_text().splitlines() if _OWN.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (
                (_ROOT / controllers / part, 1 if controllers else 2) for part in (group, *group.parents)
            )


def memory_headroom() -> Iterator[int]:
    """The bytes left under each memory limit."""
    for folder, version in _groups("memory"):
        # File cache counts as used, but is given up on demand, so only anonymous memory is subtracted.
        limit, used = ("memory.limit_in_bytes", "total_rss") if version == 1 else ("memory.max", "anon")
        with suppress(OSError, ValueError, KeyError):  # No such group here, or its limit is "max".
            usage = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            yield int((folder / limit).read_text()) - int(usage[used])


@cache
def cpu_quotas() -> list[int]:
    """The cores that each CPU quota amounts to, rounded up."""
    quotas = []
    for folder, version in _groups("cpu"):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        with suppress(OSError, ValueError):  # No such group here, or its quota is "max".
            quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
            quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas
