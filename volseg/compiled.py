"""The one way that volseg compiles a function."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event

from volseg.progress import note

_IMPORT = re.compile(rb"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile with Numba on first use: cached on disk, free of the GIL, unchecked.

    Use as `@kernel` or `@kernel(fastmath=True)`.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError, OSError):  # No folder is writable, or the sources are not at hand.
        compiled._cache = _KernelCache(function)
    return compiled


@cache
def _source_and_imports(name: str) -> tuple[bytes, list[str]]:
    """A module's source, and the modules that its top level may import, of volseg or of its own package."""
    source = Path(inspect.getfile(sys.modules[name])).read_bytes()
    imported = []
    for parent, members, whole in _IMPORT.findall(source):
        imported += [parent or whole, *(parent + b"." + member for member in re.findall(rb"\w+", members))]
    packages = "volseg", name.partition(".")[0]
    return source, [each for each in map(bytes.decode, imported) if each.partition(".")[0] in packages]


@cache
def _sources_digest(module: str) -> str:
    """A digest of every source file from which a kernel of `module` can take a function or a constant."""
    reached = [module]
    for name in reached:
        reached += sorted((set(_source_and_imports(name)[1]) & sys.modules.keys()) - set(reached))
    return hashlib.sha256(b"".join(_source_and_imports(name)[0] for name in reached)).hexdigest()[:16]


class _KernelCache(caching.FunctionCache):
    """Numba's own cache notices changes to the kernel's file only, and stops at an unusable cache file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # With the digest in the files' names, even an interrupted save cannot pair old code with new sources.
        digest = _sources_digest(function.__module__)
        self._cache_file = caching.IndexDataCacheFile(
            self.cache_path, f"{self._impl.filename_base}.{digest}", digest
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file raises errors of every type.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            note(f"Compiled kernels cannot be kept in {self.cache_path}, so each run compiles them again.")


@cache
def _announce_compiling() -> None:
    note("Compiling kernels for this machine. They are cached, so later runs start faster.")


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce_compiling()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())
