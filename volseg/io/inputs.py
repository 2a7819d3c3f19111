"""What every reader does first, and how a library's failure becomes a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from volseg.errors import InputError, VolsegError
from volseg.io.atomic import PathLike, protect_inputs
from volseg.progress import Cancelled


def input_path(path: PathLike, *, folder_too: bool = False) -> Path:
    """Check that `path` is a file with something in it, and keep outputs from replacing it."""
    source = Path(path)
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the name and the folder.")
    if source.is_dir():
        if not folder_too:
            raise InputError(f"{source} is a folder. Name a file in it.")
    elif not source.is_file():
        raise InputError(f"{source} is not a regular file. Save the data to a file first.")
    elif source.stat().st_size == 0:
        raise InputError(f"{source} is empty. Copy or export it again.")
    protect_inputs(source)
    return source


def has_suffix(path: PathLike, *suffixes: str) -> bool:
    """Whether the name ends in one of `suffixes`, in any letter case."""
    return Path(path).name.lower().endswith(suffixes)


@contextmanager
def decoding(name: object, format_name: str) -> Iterator[None]:
    """Blame the file for a failure inside: on damaged data, decoders raise errors of every type."""
    try:
        yield
    except (VolsegError, Cancelled, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot open {name}: {error.strerror}. Check its permissions.") from error
    except Exception as error:
        detail = (str(error).strip().splitlines() or [type(error).__name__])[-1][:200].rstrip(". ")
        raise InputError(
            f"{name} is truncated, damaged or not {format_name} ({detail}). Copy or export it again."
        ) from error
