"""3D Slicer's segmentations: NRRD files whose header describes each segment."""

import itertools
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from volseg.grid import Box, Grid, bounding_box
from volseg.io.formats import write_stored
from volseg.io.inputs import decoding
from volseg.io.legend import checked_colour, legend_fields, one_line
from volseg.io.stored import Stored
from volseg.progress import note
from volseg.volume import MAX_LABEL, Colour, LabelMap

_LEAST_VISIBLE = 0.1  # A segment of which later layers leave a smaller share lies inside them.


@dataclass(frozen=True)
class _Segment:
    name: str
    colour: Colour | None
    layer: int
    value: int | None  # Early files give each segment a layer, in which any value but 0 counts.


def is_segmentation(fields: Container[str]) -> bool:
    return "Segment0_ID" in fields


def _segments(fields: Mapping[str, str]) -> Iterator[_Segment]:
    for number in itertools.takewhile(lambda number: f"Segment{number}_ID" in fields, itertools.count()):
        key = f"Segment{number}_"
        shares = fields.get(f"{key}Color") or fields.get(f"{key}DefaultColor")
        yield _Segment(
            fields.get(f"{key}Name", fields[f"{key}ID"]),
            checked_colour(round(255 * float(share)) for share in shares.split()) if shares else None,
            int(fields.get(f"{key}Layer", number)),
            int(fields[f"{key}LabelValue"]) if f"{key}LabelValue" in fields else None,
        )


def _grid(stored: Stored) -> Grid:
    """Early files leave their crop out of the origin, and state it as an extent."""
    if "Segmentation_Extent" not in stored.fields:
        return stored.grid
    matrix = stored.grid.world_from_index.copy()
    matrix[:3, 3] = stored.grid.to_world(
        [int(end) for end in stored.fields["Segmentation_Extent"].split()[4::-2]]
    )
    return Grid(stored.grid.shape, matrix).with_source(stored.grid.source)


def _values(segments: list[_Segment]) -> list[int]:
    """Each segment keeps its value, unless an earlier layer has it."""
    wanted = [segment.value or 1 for segment in segments]
    if not all(0 < value <= MAX_LABEL for value in wanted):
        raise ValueError(f"a label value is not between 1 and {MAX_LABEL}")
    spare = itertools.filterfalse(set(wanted).__contains__, itertools.count(1))
    first_use = {value: position for position, value in reversed(list(enumerate(wanted)))}
    return [value if first_use[value] == position else next(spare) for position, value in enumerate(wanted)]


def read_segmentation(stored: Stored, path: Path) -> LabelMap:
    """One label a voxel. Where segments overlap, the later layer wins, unless it would hide one."""
    with decoding(path, "a Slicer segmentation"):
        segments = list(_segments(stored.fields))
        values = _values(segments)
        layers = stored.array if stored.array.ndim == 4 else stored.array[..., None]
        merged = np.zeros(stored.grid.shape, np.uint8 if max(values) < 256 else np.uint16)
        if merged.size > 1:  # Slicer saves a segmentation with nothing in it as one voxel.
            _merge_layers(merged, layers, dict(zip(values, segments, strict=True)), path)
        names = {value: segment.name for segment, value in zip(segments, values, strict=True)}
        colours = {value: part.colour for part, value in zip(segments, values, strict=True) if part.colour}
        return LabelMap(merged, _grid(stored), names, colours)


def _paint(merged: np.ndarray, layer: np.ndarray, segments: Mapping[int, _Segment]) -> np.ndarray:
    """Paint `segments`, which are of one layer, and count the voxels of each value."""
    lookup, counts = np.zeros(MAX_LABEL + 1, merged.dtype), np.zeros(MAX_LABEL + 1, int)
    for value, segment in sorted(segments.items(), key=lambda item: item[1].value is not None):
        lookup[slice(1, None) if segment.value is None else segment.value or []] = value
    layer = LabelMap.of(layer).array
    for z in np.flatnonzero(layer.any(axis=(1, 2))):
        plane = lookup[layer[z]]
        counts += np.bincount(plane[plane != 0], minlength=len(counts))
        np.copyto(merged[z], plane, where=plane != 0)
    return counts


def _merge_layers(
    merged: np.ndarray, layers: np.ndarray, segments: Mapping[int, _Segment], path: Path
) -> None:
    sizes = np.zeros(MAX_LABEL + 1, int)
    for layer in sorted({segment.layer for segment in segments.values()}):
        own = {value: segment for value, segment in segments.items() if segment.layer == layer}
        sizes += _paint(merged, layers[..., layer], own)
    if not (overlap := sizes.sum() - np.count_nonzero(merged)):
        return
    visible = LabelMap.of(merged).counts
    for value in sorted(segments, key=lambda value: -sizes[value]):
        if visible.get(value, 0) < _LEAST_VISIBLE * sizes[value]:
            _paint(merged, layers[..., segments[value].layer], {value: segments[value]})
    note(f"Segments of {path} overlap in {overlap:,} voxels, which take the inner or else the later segment.")


def _extent(box: Box | None) -> str:
    return " ".join(f"{along.start} {along.stop - 1}" for along in box[::-1]) if box else "0 -1 0 -1 0 -1"


def write(path: Path, labels: LabelMap) -> None:
    fields = legend_fields(labels) | {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    extent = _extent(bounding_box(labels.array))
    for number, value in enumerate(sorted({*labels.counts, *labels.names} - {0})):
        segment = {
            "ID": f"Segment_{value}",
            "Name": one_line(labels.name_of(value)),
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{channel / 255:.6g}" for channel in labels.colour_of(value)),
            "ColorAutoGenerated": "0",
            "LabelValue": str(value),
            "Layer": "0",
            "Extent": extent,
        }
        fields |= {f"Segment{number}_{key}": text for key, text in segment.items()}
    write_stored(path, Stored(labels.array, labels.grid, fields))
