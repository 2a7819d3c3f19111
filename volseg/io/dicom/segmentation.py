"""Reads DICOM segmentation objects: binary, fractional and label maps."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.uid import RTStructureSetStorage, SegmentationStorage, SurfaceSegmentationStorage

from volseg.errors import InputError
from volseg.grid import Box, Grid, Source, bounding_box
from volseg.io.dicom.calibration import palette_colours
from volseg.io.dicom.files import File
from volseg.io.dicom.geometry import refuse_varying_pixels, why_unplaced
from volseg.io.dicom.headers import PREAMBLE_BYTES, Frame, is_dicom, open_body, quietly, read_header
from volseg.io.dicom.pixels import for_each_decoded
from volseg.io.dicom.slabs import lay_out_slabs
from volseg.io.dicom.stacks import by_orientation, by_position
from volseg.io.inputs import decoding, unsupported
from volseg.io.layers import Piece, stack_layers
from volseg.io.legend import checked_colour
from volseg.io.stored import require_room
from volseg.volume import MAX_LABEL, Colour, LabelMap

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_CLASSES = (SegmentationStorage, SurfaceSegmentationStorage, _LABEL_MAP_STORAGE)


def _stated_class(path: Path) -> str | None:
    with quietly(), decoding(path, "DICOM"), path.open("rb") as stream:
        if not is_dicom(stream.read(PREAMBLE_BYTES)):
            return None
        stream.seek(0)
        if stated := open_body(stream)[2]:
            return stated
        stream.seek(0)  # Planning systems often leave out the file's meta header.
        return read_header(File(path, 0), stream, {})[0].get("SOPClassUID")


def is_segmentation(path: Path) -> bool:
    return _stated_class(path) in _CLASSES


def is_structure_set(path: Path) -> bool:
    return _stated_class(path) == RTStructureSetStorage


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


def _masks(frames: list[Frame], values: np.ndarray) -> list[tuple[int, Frame, Box, np.ndarray]]:
    """Each segment's value, frame and mask, cropped to a box (row, column). Empty masks are left out."""
    found = []

    def keep(frame: Frame, stored: np.ndarray) -> None:
        if frame.get("SegmentationType") == "LABELMAP":
            masks = ((int(values[each]), stored == each) for each in np.unique(stored) if values[each])
        else:
            masks = ((int(frame.get("ReferencedSegmentNumber")), _mask(frame, each)) for each in [stored])
        for value, mask in masks:
            if box := bounding_box(mask[None]):
                found.append((value, frame, box[1:], mask[box[1:]].copy()))

    for_each_decoded(frames, keep)
    return found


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


def read(path: Path, grid: Grid | None = None) -> list[LabelMap]:
    """The segments as layers, on a grid of their own from the first stored slice to the last.

    The `grid` of the scan that they are for tells how far apart sparse or uneven slices are.
    """
    with quietly(), decoding(path, "a DICOM SEG"):
        frames = _frames(path)
        first, slices, values = frames[0], by_position(frames), _label_values(frames[0])
        segments = {int(values[each.SegmentNumber]): each for each in first.get("SegmentSequence") or []}
        segments.pop(0, None)
        names = {
            value: str(each.SegmentLabel) for value, each in segments.items() if each.get("SegmentLabel")
        }
        colours = {value: colour for value, each in segments.items() if (colour := _colour(each, first))}
        masks = _masks(frames, values)
        slice_of = {frame: number for number, alike in enumerate(slices) for frame in alike}
        has_empty = len({slice_of[frame] for _, frame, _, _ in masks}) < len(slices)
        slabs = lay_out_slabs([alike[0] for alike in slices], grid, complete=has_empty)
        require_room(path, slabs.grid.shape, 2)
        pieces: dict[int, list[Piece]] = defaultdict(list)
        for value, frame, box, mask in masks:
            depth, *across = slabs.boxes[slice_of[frame]]
            moved = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(across, box, strict=True))
            pieces[value].append(((depth, *moved), mask))
        source = Source(path.absolute(), frame_of_reference=first.get("FrameOfReferenceUID"))
        return stack_layers(sorted(pieces.items()), slabs.grid.with_source(source), names, colours)
