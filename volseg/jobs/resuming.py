"""Where a job on a large volume keeps its blocks until its outputs are in place."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from volseg.blocks.store import use_blocks
from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group


@contextmanager
def resumable_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None], scheduler: str | None = None
) -> Iterator[None]:
    """An `output_group`, with blocks beside its first output; without one, in this folder if on a cluster.

    A job that is interrupted, or that fails for want of a disk, memory or a worker, leaves them for the next.
    """
    named = [Path(path) for path in outputs if path is not None]
    if not named and scheduler is None:
        with output_group([], inputs):
            yield
        return
    first = named[0] if named else Path("report")
    folder = first.with_name(f"{first.name}.volseg-blocks")
    is_new = not folder.exists()
    try:
        with output_group(named, inputs), use_blocks(folder, scheduler):
            yield
    except InputError as error:
        if is_new and not getattr(error.__cause__, "errno", None):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)
