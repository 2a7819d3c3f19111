"""Failures that the user can mend. Each message names the cause and the remedy."""

import importlib
from types import ModuleType


class VolsegError(Exception):
    """The command prints these without a traceback and exits with status 2."""


class InputError(VolsegError, ValueError):
    """A file, array or option cannot be used as given."""


class TooLargeError(VolsegError):
    """The job is past a stated limit, or would not fit in memory."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's optional extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise VolsegError(
            f'This needs {module}, which did not load ({error}). Run: pip install "volseg[{extra}]"'
        ) from error
