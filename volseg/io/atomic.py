"""Outputs appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from volseg.errors import InputError

PathLike = str | os.PathLike[str]

ZARR_MARK = "volseg"  # The attribute of a Zarr that volseg wrote.


@dataclass
class _Group:
    inputs: list[Path]
    cleanup: ExitStack
    moves: list[tuple[Path, Path]] = field(default_factory=list)


_group: ContextVar[_Group | None] = ContextVar("output_group", default=None)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _check_folder(target: Path) -> None:
    """Only a Zarr that holds nothing but what volseg wrote is replaced, as all that is in it goes."""
    if not target.name.lower().endswith(".zarr"):
        raise InputError(f"{target} is a folder. Give the output a file name.")
    header = target / "zarr.json"
    is_own = header.is_file() and f'"{ZARR_MARK}":'.encode() in header.read_bytes()
    if any(not (is_own and (each == header or each.name.isdigit())) for each in target.iterdir()):
        raise InputError(
            f"{target} holds what volseg did not write. Choose another output name, or delete it."
        )


def _check_target(target: Path, inputs: list[Path]) -> None:
    if target.is_dir():
        _check_folder(target)
    if target.is_dir() or any(map(is_zarr, target.absolute().parents)):
        place = target.resolve()
        for source in map(Path.resolve, inputs):
            if place in source.parents or (source in place.parents and is_zarr(source)):
                raise InputError(f"{target} holds or lies in the input {source}. Choose another output name.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {target}: {folder} is not a writable folder. Choose another place.")
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(
            f"{target} is an input, and volseg never writes over one. Choose another output name."
        )
    # The mode counts by itself, as the superuser has access to every file.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise InputError(f"{target} is write-protected. Choose another output name, or allow writing to it.")


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Check the free space and the folder's permissions, and that no program holds the file open."
        ) from error


def protect_inputs(*paths: PathLike) -> None:
    """Readers name here each file that they open, so that the enclosing `output_group` cannot replace it."""
    if (group := _group.get()) is not None:
        group.inputs.extend(map(Path, paths))


@contextmanager
def output_group(
    outputs: Iterable[PathLike | None] = (), inputs: Iterable[PathLike | None] = ()
) -> Iterator[list[Path]]:
    """Check `outputs` at once, and put every file written inside in place only if the whole block succeeds.

    Yields the protected inputs, to which the readers add.
    """
    targets, sources = ([Path(path) for path in paths if path is not None] for paths in (outputs, inputs))
    for position, target in enumerate(targets):
        _check_target(target, sources)
        if target.resolve() in (earlier.resolve() for earlier in targets[:position]):
            raise InputError(f"{target} is named for two outputs. Give each its own name.")
    if (enclosing := _group.get()) is not None:
        protect_inputs(*sources)
        yield enclosing.inputs
        return
    with ExitStack() as cleanup:
        group = _Group(sources, cleanup)
        cleanup.callback(_group.reset, _group.set(group))
        yield group.inputs
        for _, target in group.moves:
            _check_target(target, group.inputs)
        for draft, target in group.moves:
            with _writing(target):
                if target.exists():
                    shutil.copymode(target, draft)
                    if (
                        draft.is_dir()
                    ):  # No folder can be renamed onto another. The old one goes with the drafts.
                        target.replace(draft.with_name("replaced"))
                draft.replace(target)


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a draft path of the same name. It, and any file written beside it, then replaces `path`."""
    target = Path(path)
    with output_group([target]), _writing(target):
        group = _group.get()
        assert group is not None
        folder = target.with_name(f".volseg-{secrets.token_hex(6)}")
        # On Windows, a private folder gives its files an owner-only ACL, which they keep when they move.
        folder.mkdir(0o777 if os.name == "nt" else 0o700, parents=True)
        group.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder / target.name
        # The named file goes last, so that a header never appears before its data.
        for draft in sorted(folder.iterdir(), key=lambda draft: draft.name == target.name):
            for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            group.moves.append((draft, target.with_name(draft.name)))
