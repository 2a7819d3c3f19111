"""Reads one DICOM series as a volume."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from volseg.errors import InputError
from volseg.grid import Source
from volseg.io.dicom.choice import choose_stack
from volseg.io.dicom.files import files_in
from volseg.io.dicom.geometry import lay_out, report_resampling, resample_slices, why_unplaced
from volseg.io.dicom.headers import Survey, quietly, survey_files
from volseg.io.dicom.pixels import read_slices
from volseg.io.dicom.stacks import find_stacks
from volseg.io.stored import Stored
from volseg.progress import note


@contextmanager
def surveyed(path: Path) -> Iterator[Survey]:
    """The headers of a file, folder or zip archive, whose files stay readable meanwhile."""
    with quietly(), files_in(path) as files:
        yield survey_files(files)


def largest_series(path: Path) -> int:
    """The number of stored values in the largest stack."""
    with surveyed(path) as survey:
        return max(
            (len(stack.frames) * math.prod(stack.first.shape) for stack in find_stacks(survey)), default=0
        )


def read_series(path: Path, series: str | int | None, *, as_stored: bool = False) -> Stored:
    """With `as_stored`, images that have no geometry are stacked in their stored order, not refused."""
    with surveyed(path) as survey:
        stack = choose_stack(survey, path, series)
        if stack.problem:
            if not as_stored or stack.first.is_typed("MOSAIC") or not why_unplaced(stack.first):
                raise InputError(stack.problem)
            note(f"{path} has no usable geometry, so its left, right and slice order are unknown.")
            return Stored.bare(read_slices(stack.frames, path))
        layout = lay_out(stack.frames)
        voxels = resample_slices(read_slices(stack.frames, path), layout, path)
    facts = {key: stack.describe()[key] for key in ("series", "modality", "description")}
    report_resampling(stack.frames, layout)
    if len(stack.frames) == 1 and stack.first.file.path == path:
        note(f"{path} is a single slice. To read its whole series, give its folder.")
    return Stored(voxels, layout.grid.with_source(Source(path.absolute(), series=stack.key, facts=facts)))
