"""Sorts the files of a study into images, unreadable files and the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydicom import uid

from volseg.errors import TooLargeError
from volseg.io.atomic import protect_inputs
from volseg.io.dicom.files import File, files_in
from volseg.io.dicom.headers import PREAMBLE_BYTES, Frame, is_dicom, quietly, read_header
from volseg.io.inputs import has_suffix
from volseg.progress import checkpoint

_DAMAGED = "is truncated or damaged. Copy it again, or remove it to do without it."
_NO_PIXELS = "is truncated, or was saved without its pixels. Export it again, or remove it to do without it."


class Unread(NamedTuple):
    """A file that may be a slice. `reason` ends a sentence that starts with its name."""

    file: File
    reason: str
    series_uid: str | None = None


@dataclass
class Survey:
    """Every frame found, and the files that gave none."""

    frames: list[Frame] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    segmentations: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    blank: list[File] = field(default_factory=list)


def _add_file(survey: Survey, file: File, known: dict[Any, Any]) -> None:
    with file.open() as stream:
        if not is_dicom(start := stream.read(PREAMBLE_BYTES)):
            (survey.others if any(start) else survey.blank).append(file)
            return
        protect_inputs(file.path)
        stream.seek(0)
        values, frames = read_header(file, stream, known)
    sop_class = uid.UID(values.pop("SOPClassUID", ""))
    if values.get("Modality") in ("SEG", "RTSTRUCT"):
        survey.segmentations.append(file)
    elif frames:
        survey.frames += frames
    elif "Image Storage" in sop_class.name or (not values and sop_class != uid.MediaStorageDirectoryStorage):
        # The UID comes before the number of rows, so it is then whole.
        survey.unread.append(
            Unread(file, _NO_PIXELS, values.get("SeriesInstanceUID") if "Rows" in values else None)
        )
    else:
        survey.others.append(file)


def _without_lone_uids(frames: list[Frame]) -> list[Frame]:
    """Some scanners and anonymisers give each slice UIDs of its own, which then tell nothing apart."""
    keywords = ("SeriesInstanceUID", "FrameOfReferenceUID", "StudyInstanceUID")
    holders = defaultdict(set)
    for frame in frames:
        image = frame.get("ImagePositionPatient"), frame.get("InstanceNumber"), frame.index
        for keyword in keywords:
            holders[keyword, frame.get(keyword)].add(image)
    blanked = {}
    for frame in frames:
        lone = [keyword for keyword in keywords if len(holders[keyword, frame.get(keyword)]) == 1]
        if "SeriesInstanceUID" in lone and frame.get("ImagePositionPatient"):
            blanked[frame] = replace(frame, values={**frame.values, **dict.fromkeys(lone)})
    sizes = Counter(frame.series for frame in blanked.values())
    return [
        blanked[frame] if frame in blanked and sizes[blanked[frame].series] > 1 else frame for frame in frames
    ]


def _name_pattern(file: File) -> str:
    return re.sub(r"[0-9]+", "0", file.path.name)


def _survey(files: list[File]) -> Survey:
    survey = Survey()
    known: dict[Any, Any] = {}
    for file in files:
        checkpoint()
        try:
            _add_file(survey, file, known)
        except PermissionError:
            survey.unread.append(Unread(file, "cannot be opened. Check its permissions."))
        except Exception as error:  # Refused later, and only if the file may belong to the series wanted.
            survey.unread.append(Unread(file, str(error) if isinstance(error, TooLargeError) else _DAMAGED))
    if survey.blank:  # A failed copy leaves nothing, or zeros, under a name like those of the slices.
        patterns = {_name_pattern(frame.file) for frame in survey.frames}
        for file in survey.blank:
            if has_suffix(file.path, ".dcm", ".ima") or _name_pattern(file) in patterns:
                survey.unread.append(Unread(file, _DAMAGED))
    return replace(survey, frames=_without_lone_uids(survey.frames))


@contextmanager
def surveyed(path: Path) -> Iterator[Survey]:
    """Read the headers of a study.

    Parameters
    ----------
    path : Path
        A file, folder or zip archive.

    Yields
    ------
    Survey
        What it holds. The files stay readable meanwhile.
    """
    with quietly(), files_in(path) as files:
        yield _survey(files)
