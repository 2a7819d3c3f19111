"""Picks the stack to read, and says what was left out."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.dicom import SeveralSeriesError
from volseg.io.dicom.geometry import why_unplaced
from volseg.io.dicom.stacks import Stack, find_stacks
from volseg.io.dicom.survey import Survey
from volseg.io.inputs import has_suffix
from volseg.progress import note

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".7z", ".rar")
_MAX_STRAYS = 3
_MAX_LISTED = 40


def _is_stray(stack: Stack, largest_of_series: int) -> bool:
    """A localizer, a screen capture, or a few odd images in a larger series."""
    count, frame = len(stack.frames), stack.first
    captured = stack.problem is not None and frame.is_typed("SECONDARY") and not frame.is_typed("MOSAIC")
    odd = count <= _MAX_STRAYS and 2 * count < largest_of_series
    return count == 1 or odd or captured or frame.is_typed("LOCALIZER")


def _main_stacks(stacks: list[Stack]) -> list[Stack]:
    largest = Counter[Any]()
    for stack in stacks:
        largest[stack.first.series] = max(largest[stack.first.series], len(stack.frames))
    main = [stack for stack in stacks if not _is_stray(stack, largest[stack.first.series])] or stacks
    return [stack for stack in main if stack.first.get("Modality") != "RTDOSE"] or main


def _called(stacks: list[Stack], series: str) -> list[Stack]:
    wanted = series.strip().casefold()

    def names(stack: Stack) -> Iterator[str]:
        yield stack.key.partition(".")[0]
        for keyword in ("SeriesInstanceUID", "SeriesDescription", "Modality"):
            yield str(stack.first.get(keyword)).strip().casefold()

    return [stack for stack in stacks if stack.key == wanted] or [
        stack for stack in stacks if wanted in names(stack)
    ]


def _listing(stacks: list[Stack]) -> str:
    more = [f"and {len(stacks) - _MAX_LISTED} more: see `volseg info`"] * (len(stacks) > _MAX_LISTED)
    return "".join(f"\n  {line}" for line in (*stacks[:_MAX_LISTED], *more))


def _refuse_missing_slices(chosen: Stack, stacks: list[Stack], survey: Survey) -> None:
    own = chosen.first.get("SeriesInstanceUID")
    uids = {stack.first.get("SeriesInstanceUID") for stack in stacks}
    for file, reason, series_uid in survey.unread:
        if series_uid in (None, own) or (own is None and series_uid not in uids):
            raise InputError(f"{file} {reason}")
    for other in stacks:
        alike = (other.first.series, other.first.shape) == (chosen.first.series, chosen.first.shape)
        aside = other.first.is_typed("SECONDARY") or other.first.is_typed("LOCALIZER")
        if alike and not aside and other is not chosen and why_unplaced(other.first):
            raise InputError(other.problem)


def _remedy_for_none(survey: Survey) -> str:
    for file in survey.segmentations:
        return f"{file.path.name} is a DICOM SEG or RTSTRUCT: give it as labels or seeds, beside its scan."
    for file in survey.others:
        if has_suffix(file.path, *_ARCHIVES):
            return f"Unpack {file.path.name}, and give the folder that it makes."
    return "Give a DICOM folder or zip file, or one NIfTI, NRRD, MetaImage, TIFF, .npy, PNG or JPEG file."


def choose_stack(survey: Survey, path: Path, series: str | int | None) -> Stack:
    """The stack that `series` names, or else the only one that is a scan."""
    stacks = find_stacks(survey.frames)
    if not stacks:
        for file, reason, _ in survey.unread:
            raise InputError(f"{file} {reason}")
        raise InputError(f"{path} holds no DICOM images. {_remedy_for_none(survey)}")
    matching = stacks if series is None else _called(stacks, str(series))
    if not matching:
        raise InputError(f"{path} has no series {series}. Choose one with --series:{_listing(stacks)}")
    chosen, *rivals = _main_stacks(matching)
    if rivals:
        error = SeveralSeriesError(
            f"{path} holds several series, phases or echoes. Choose one, as in --series {chosen.key}:"
            + _listing(matching)
        )
        error.rows = [stack.describe() for stack in matching]
        raise error
    _refuse_missing_slices(chosen, stacks, survey)
    if left_out := [stack for stack in matching if stack is not chosen]:
        names = ", ".join(stack.first.file.path.name for stack in left_out[:_MAX_LISTED])
        note(f"Localizers, doses and odd images ({names}) are left out:{_listing(left_out)}")
    if chosen.copies:
        note(f"Exact copies of slices are left out: {chosen.copies} duplicate(s).")
    if strays := [file.path.name for file in survey.others if has_suffix(file.path, ".dcm", ".ima")]:
        note(f"{len(strays)} file(s) hold no image, and are left out: {', '.join(strays[:_MAX_STRAYS])}.")
    return chosen
