"""Reads one DICOM series as a volume."""

import math
from pathlib import Path

from volseg.errors import InputError
from volseg.grid import Source
from volseg.io.dicom.calibration import calibrated
from volseg.io.dicom.choice import choose_stack
from volseg.io.dicom.geometry import lay_out, positions, report_resampling, resample_slices, why_unplaced
from volseg.io.dicom.pixels import read_slices
from volseg.io.dicom.stacks import find_stacks
from volseg.io.dicom.survey import surveyed
from volseg.io.dicom.suv import suv_factor
from volseg.io.stored import Stored
from volseg.progress import note


def largest_series(path: Path) -> int:
    """Measure a study by its headers.

    Parameters
    ----------
    path : Path
        A file, folder or zip archive.

    Returns
    -------
    int
        The number of stored values in the largest stack.
    """
    with surveyed(path) as survey:
        stacks = find_stacks(survey.frames)
        return max((len(stack.frames) * math.prod(stack.first.shape) for stack in stacks), default=0)


def read_series(path: Path, series: str | int | None, *, as_stored: bool = False) -> Stored:
    """Read one series of a study.

    Parameters
    ----------
    path : Path
        A file, folder or zip archive.
    series : str, int or None
        A key from the listing, or a description, modality or UID. `None` takes the only scan.
    as_stored : bool
        Stack images that have no geometry in their stored order, where they would be refused.

    Returns
    -------
    Stored
        Calibrated values, (z, y, x) or (z, y, x, RGB), on a perpendicular grid.
    """
    with surveyed(path) as survey:
        stack = choose_stack(survey, path, series)
        frames, first = stack.frames, stack.first
        if stack.problem and (not as_stored or first.is_typed("MOSAIC") or not why_unplaced(first)):
            raise InputError(stack.problem)
        layout = None if stack.problem else lay_out(frames)
        slices = calibrated(read_slices(frames, path), frames, path)
    if layout is None:
        note(f"{path} has no usable geometry, so its left, right and slice order are unknown.")
        return Stored.bare(slices)
    report_resampling(frames, layout)
    if len(frames) == 1 and first.file.path == path:
        note(f"{path} is a single slice. To read its whole series, give its folder.")
    source = Source(
        path.absolute(),
        series=stack.key,
        series_uid=first.get("SeriesInstanceUID"),
        slice_positions=positions(frames),
        frame_of_reference=first.get("FrameOfReferenceUID"),
        facts={key: stack.describe()[key] for key in ("series", "modality", "description")},
        suv_factor=suv_factor(frames),
    )
    return Stored(resample_slices(slices, layout, path), layout.grid.with_source(source))
