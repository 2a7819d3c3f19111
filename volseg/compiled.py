"""The one way that volseg compiles a function."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
from numba.core import event

from volseg.progress import note


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile with Numba on first use: cached on disk, free of the GIL, unchecked.

    Use as `@kernel` or `@kernel(fastmath=True)`. The cache is keyed on the kernel's own file, so it
    does not notice a change to a kernel that it calls in another file.
    """
    if function is None:
        return partial(kernel, **options)
    compile_ = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return compile_(cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        return compile_()


@cache
def _announce_compiling() -> None:
    note("Compiling kernels for this machine. They are cached, so later runs start faster.")


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce_compiling()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())
