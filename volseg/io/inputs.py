"""What every reader does first, and how a library's failure becomes a message."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from volseg.errors import InputError, VolsegError
from volseg.io.atomic import PathLike, protect_inputs
from volseg.progress import Cancelled

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".nxs")


def hdf5_file_of(path: Path) -> Path | None:
    """The HDF5 file that `path` is, or names a dataset in."""
    return next(
        (each for each in (path, *path.parents) if has_suffix(each, *HDF5_SUFFIXES) and each.is_file()), None
    )


def input_path(path: PathLike, *, folder_too: bool = False) -> Path:
    """Check that `path` is a file with something in it, and keep outputs from replacing it."""
    source = Path(path)
    if not source.exists() and (container := hdf5_file_of(source)):
        protect_inputs(container)
        return source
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
def itk_path(path: PathLike) -> Iterator[str]:
    """A name by which SimpleITK can read the file: its own if that is ASCII, and otherwise a copy's.

    SimpleITK aborts on a name that is not UTF-8, and on Windows it fails on any that is not ASCII.
    """
    if (name := os.fspath(path)).isascii():
        yield name
        return
    # On Windows, the temporary folder has the user's name in it.
    parent = next(filter(str.isascii, (tempfile.gettempdir(), os.environ.get("PROGRAMDATA", "/tmp"))))
    suffix = Path(path).suffix
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield str(shutil.copyfile(path, Path(folder, "copy" + suffix * suffix.isascii())))


def unsupported(name: object, what: str, remedy: str) -> InputError:
    """The error for a sound file that holds `what`, which volseg does not read."""
    return InputError(f"{name} holds {what}, which volseg does not read. {remedy}")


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
        if isinstance(error, NotImplementedError | ImportError):
            raise unsupported(
                name, f"a variant of its format ({detail})", "Export it another way."
            ) from error
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{name} needs {error.filename}, which is missing. Copy that too.") from error
        raise InputError(
            f"{name} is truncated, damaged or not {format_name} ({detail}). Copy or export it again."
        ) from error
