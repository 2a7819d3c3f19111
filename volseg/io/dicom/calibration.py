"""Turns stored values into those that the header says they stand for."""

from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.pixels import apply_color_lut

from volseg.errors import InputError
from volseg.io.dicom.headers import PALETTE_KEYWORDS, Frame
from volseg.io.first_release import as_first_release
from volseg.io.inputs import decoding
from volseg.io.stored import require_room, rescale
from volseg.progress import note

_WORD = 2**16


def _stated(frame: Frame, keyword: str, default: float) -> float:
    if frame.get(keyword) is not None and frame.numbers(keyword, 1) is None:
        raise InputError(f"{frame.file} has a {keyword} that is not a number. Export the scan again.")
    return frame.number(keyword) or default


def _rescale(frame: Frame) -> tuple[float, float]:
    if frame.get("DoseGridScaling") is not None:
        return _stated(frame, "DoseGridScaling", 1.0), 0.0
    return _stated(frame, "RescaleSlope", 1.0), _stated(frame, "RescaleIntercept", 0.0)


def _unit(mapping: Any) -> str:
    return "".join(
        str(code.get("CodeValue", "")) for code in mapping.get("MeasurementUnitsCodeSequence") or []
    )


def _mappings(frame: Frame) -> list[Any]:
    """The real-world value maps to apply: those in the first one's unit, each for a range of values."""
    stated = [
        each
        for each in frame.get("RealWorldValueMappingSequence") or []
        if each.get("RealWorldValueSlope") or each.get("RealWorldValueLUTData") is not None
    ]
    if not stated or (frame.get("Modality") in ("CT", "PT") and _rescale(frame) != (1, 0)):
        return []  # The rescale of these has a unit of its own, which thresholds are given in.
    return [each for each in stated if _unit(each) == _unit(stated[0])]


def mapped_unit(frame: Frame) -> str | None:
    """The code of the unit to which a real-world value map brings the frame, if one applies."""
    return str(_unit(mappings[0])) if (mappings := _mappings(frame)) else None


def _line(frame: Frame) -> tuple[float, float] | None:
    """The frame's slope and intercept; `None` if it needs a table."""
    with decoding(frame.file, "DICOM"):
        if not (mappings := _mappings(frame)):
            return None if frame.get("ModalityLUTSequence") else _rescale(frame)
        if len(mappings) > 1 or not mappings[0].get("RealWorldValueSlope"):
            return None
        return float(mappings[0].RealWorldValueSlope), float(mappings[0].get("RealWorldValueIntercept") or 0)


def _as_pixel(value: int, frame: Frame) -> int:
    """Files do not always say whether a 16-bit attribute is signed. It is if the pixels are."""
    return (value + _WORD // 2) % _WORD - _WORD // 2 if frame.get("PixelRepresentation") else value % _WORD


def _looked_up(plane: np.ndarray, table: Any, first: float) -> np.ndarray:
    """Values beyond the table take its nearest end."""
    return np.take(table, plane.astype(np.intp) - int(first), mode="clip")


def _by_modality_table(plane: np.ndarray, frame: Frame) -> np.ndarray:
    table = frame.get("ModalityLUTSequence")[0]
    count, first = table.LUTDescriptor[0] % _WORD or _WORD, _as_pixel(table.LUTDescriptor[1], frame)
    entries = table.LUTData
    if isinstance(entries, bytes):
        entries = np.frombuffer(entries, "<u2" if frame.syntax.is_little_endian else ">u2")
    entries = np.array(entries, ndmin=1).astype("<u2")
    if len(entries) < count and table.LUTDescriptor[2] <= 8:
        entries = entries.view(np.uint8)
    if len(entries) < count:
        raise ValueError("its lookup table ends early")
    return _looked_up(plane, entries[:count], first)


def _mapped_end(mapping: Any, end: str, frame: Frame) -> float:
    exact = mapping.get(f"DoubleFloatRealWorldValue{end}ValueMapped")
    return _as_pixel(mapping[f"RealWorldValue{end}ValueMapped"].value, frame) if exact is None else exact


def _by_mappings(plane: np.ndarray, frame: Frame) -> np.ndarray:
    """Each value follows the map whose range holds it, or else the nearest."""
    values, distances = [], []
    for mapping in _mappings(frame):
        first, last = (float(_mapped_end(mapping, end, frame)) for end in ("First", "Last"))
        distances.append(np.abs(plane - np.clip(plane, first, last)))
        if slope := mapping.get("RealWorldValueSlope"):
            values.append(plane * float(slope) + (mapping.get("RealWorldValueIntercept") or 0))
        else:
            values.append(_looked_up(plane, np.array(mapping.RealWorldValueLUTData, ndmin=1), first))
    return np.take_along_axis(np.array(values), np.argmin(distances, axis=0)[None], axis=0)[0]


def palette_colours(indices: np.ndarray, frame: Frame) -> np.ndarray:
    """Look up a frame's palette.

    Parameters
    ----------
    indices : ndarray
        Stored values, of any shape.
    frame : Frame
        A frame in palette colour.

    Returns
    -------
    ndarray
        RGB along a new last axis, in the palette's 8 or 16 bits.
    """
    palette: Any = Dataset()
    palette.file_meta = FileMetaDataset()
    palette.file_meta.TransferSyntaxUID = frame.syntax
    with decoding(frame.file, "DICOM"):
        for keyword in filter(frame.get, PALETTE_KEYWORDS):
            value = frame.get(keyword)
            palette.add_new(keyword, *(("OW", value) if isinstance(value, bytes) else ("US", list(value))))
        return apply_color_lut(indices.astype(np.int32), palette)


def calibrated(slices: np.ndarray, frames: list[Frame], name: object) -> np.ndarray:
    """Apply each frame's own calibration.

    Parameters
    ----------
    slices : ndarray
        Stored values, (frame, row, column) or (frame, row, column, RGB). It may be overwritten.
    frames : list of Frame
        The frame of each slice.
    name : object
        What a message calls them.

    Returns
    -------
    ndarray
        Real values in the same shape; palette colours gain an RGB axis.
    """
    first = frames[0]
    # In nuclear medicine the stored values are counts, and a palette is only a way to show them.
    if first.get("PhotometricInterpretation") == "PALETTE COLOR" and first.get("Modality") != "NM":
        require_room(name, (*slices.shape, 3), 4)
        return np.array(list(map(palette_colours, slices, frames)))
    if as_first_release.get():
        plain = [
            (_stated(each, "RescaleSlope", 1.0), _stated(each, "RescaleIntercept", 0.0)) for each in frames
        ]
        return rescale(slices, [slope for slope, _ in plain], [intercept for _, intercept in plain], name)
    lines = list(map(_line, frames))
    if (mappings := _mappings(first)) and not np.allclose(lines[0] or np.nan, _rescale(first)):
        note(f"The values of {name} follow its real-world value map, in {_unit(mappings[0]) or 'no unit'}.")
    if None in lines:
        require_room(name, slices.shape, 4)
        stored, slices = slices, np.empty(slices.shape, np.float32)
        for target, plane, frame, line in zip(slices, stored, frames, lines, strict=True):
            with decoding(frame.file, "DICOM"):
                table = _by_mappings if _mappings(frame) else _by_modality_table
                target[...] = plane if line else table(plane, frame)
    slopes, intercepts = np.transpose([line or (1, 0) for line in lines])
    return rescale(slices, slopes, intercepts, name)
