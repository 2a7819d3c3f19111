"""Reads DICOM segmentation objects: binary, fractional and label maps."""

from collections import Counter
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from pydicom.uid import SegmentationStorage, SurfaceSegmentationStorage

from volseg.errors import InputError
from volseg.grid import Grid, Source
from volseg.io.dicom.calibration import palette_colours
from volseg.io.dicom.files import File
from volseg.io.dicom.geometry import refuse_varying_pixels, why_unplaced
from volseg.io.dicom.headers import Frame, open_body, quietly, read_header
from volseg.io.dicom.pixels import for_each_decoded
from volseg.io.dicom.slabs import lay_out_slabs
from volseg.io.dicom.stacks import by_orientation, by_position
from volseg.io.inputs import decoding, unsupported
from volseg.io.legend import checked_colour
from volseg.io.stored import require_room
from volseg.progress import note
from volseg.volume import MAX_LABEL, Colour, LabelMap

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_CLASSES = (SegmentationStorage, SurfaceSegmentationStorage, _LABEL_MAP_STORAGE)
_HIDDEN_SHARE = 0.9  # A segment with this much of it under later ones lies inside them.


def is_segmentation(path: Path) -> bool:
    """Tell a DICOM SEG from other DICOM files.

    Parameters
    ----------
    path : Path
        A DICOM file.

    Returns
    -------
    bool
        Whether its stated class is a segmentation.
    """
    with quietly(), decoding(path, "DICOM"), path.open("rb") as stream:
        return open_body(stream)[2] in _CLASSES


def _frames(path: Path) -> list[Frame]:
    file = File(path, path.stat().st_size)
    with file.open() as stream:
        values, frames = read_header(file, stream, {})
    if values.get("SOPClassUID") == SurfaceSegmentationStorage:
        raise unsupported(path, "a DICOM surface", "Export it as labels.")
    if not frames:
        raise EOFError("it ends before its pixels")
    if any(map(why_unplaced, frames)):
        raise unsupported(path, "a DICOM SEG with no position in a patient", "Export it as a label image.")
    if len(list(by_orientation(frames))) > 1:
        raise InputError(f"{path} has slices that are not parallel. Export it as .seg.nrrd or NIfTI.")
    refuse_varying_pixels(frames)
    return frames


def _mask(frame: Frame, values: np.ndarray) -> np.ndarray:
    if frame.get("SegmentationType") == "FRACTIONAL":
        return values >= (frame.number("MaximumFractionalValue") or 255) / 2
    return values != 0


def _paint_segments(planes: dict[Frame, np.ndarray], labels: np.ndarray, names: dict[int, str]) -> None:
    """The later segment wins, unless that would hide one that lies inside it. `planes` view `labels`."""
    sizes, lock = Counter[int](), Lock()

    def paint(frame: Frame, values: np.ndarray, on_top: bool = False) -> None:
        mask, number, plane = _mask(frame, values), frame.get("ReferencedSegmentNumber"), planes[frame]
        with lock:
            np.copyto(plane, plane.dtype.type(number), where=mask if on_top else mask & (plane < number))
            sizes[number] += 0 if on_top else int(np.count_nonzero(mask))

    def kept() -> Counter[int]:
        return Counter(dict(enumerate(np.bincount(labels[labels != 0]))))

    for_each_decoded(list(planes), paint)
    visible = kept()
    for number, size in sizes.most_common():
        if visible[number] < (1 - _HIDDEN_SHARE) * size:
            own = [frame for frame in planes if frame.get("ReferencedSegmentNumber") == number]
            for_each_decoded(own, partial(paint, on_top=True))
    if lost := sizes - kept():
        listed = ", ".join(f"{names.get(number, number)} {count:,}" for number, count in sorted(lost.items()))
        note(
            f"Segments of {next(iter(planes)).file} overlap. A voxel takes the inner or else the later "
            f"segment, so these lose voxels: {listed}."
        )


def _label_values(frame: Frame) -> np.ndarray:
    """The label for each segment number. A label map may have another background than 0; the two swap."""
    values = np.arange(MAX_LABEL + 1, dtype=np.uint16)
    if frame.get("SegmentationType") == "LABELMAP" and (background := int(frame.number("PixelPaddingValue"))):
        values[[0, background]] = background, 0
    return values


def _colour(segment: Any, frame: Frame) -> Colour | None:
    import cv2

    if lab := segment.get("RecommendedDisplayCIELabValue"):
        scaled = np.array([[lab]]) / 0xFFFF * (100, 255, 255) - (0, 128, 128)
        shares = cv2.cvtColor(scaled.astype(np.float32), cv2.COLOR_Lab2RGB)[0, 0]
    elif frame.get("PhotometricInterpretation") == "PALETTE COLOR":
        entry = palette_colours(np.array([segment.SegmentNumber]), frame)[0]
        shares = entry / np.iinfo(entry.dtype).max
    else:
        return None
    return checked_colour(round(255 * float(share)) for share in shares)


def read_segmentation(path: Path, grid: Grid | None = None) -> LabelMap:
    """Read a DICOM SEG, one label a voxel.

    Parameters
    ----------
    path : Path
        The file.
    grid : Grid, optional
        The grid of the scan that it is for, which tells how far apart sparse or uneven slices are.

    Returns
    -------
    LabelMap
        Segment numbers (z, y, x) on a grid of their own, from the first stored slice to the last.
    """
    if not is_segmentation(path):
        raise InputError(f"{path} is not a DICOM SEG. Give a segmentation, or a label image.")
    with quietly(), decoding(path, "a DICOM SEG"):
        frames = _frames(path)
        first, slices, values = frames[0], by_position(frames), _label_values(frames[0])
        segments = {int(values[each.SegmentNumber]): each for each in first.get("SegmentSequence") or []}
        segments.pop(0, None)
        names = {
            value: str(each.SegmentLabel) for value, each in segments.items() if each.get("SegmentLabel")
        }
        colours = {value: colour for value, each in segments.items() if (colour := _colour(each, first))}
        require_room(path, (len(slices), *first.shape), 4)
        stack = np.zeros((len(slices), *first.shape), np.uint16)
        planes = {frame: plane for plane, alike in zip(stack, slices, strict=True) for frame in alike}
        if first.get("SegmentationType") == "LABELMAP":
            for_each_decoded(frames, lambda frame, stored: np.take(values, stored, out=planes[frame]))
        else:
            _paint_segments(planes, stack, names)
        slabs = lay_out_slabs([alike[0] for alike in slices], grid, complete=not stack.any(axis=(1, 2)).all())
        require_room(path, slabs.grid.shape, 2)
        array = np.zeros(slabs.grid.shape, np.min_scalar_type(stack.max()))
        for plane, box in zip(stack, slabs.boxes, strict=True):
            array[box] = plane
    source = Source(path.absolute(), frame_of_reference=first.get("FrameOfReferenceUID"))
    return LabelMap(array, slabs.grid.with_source(source), names, colours)
