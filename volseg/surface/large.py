"""The surface of large labels. Blocks are meshed with a margin, and joined at the vertices that they share.

A vertex is known by its label and its lattice edge, so the joint is closed whatever the smoothing did.
Parts are simplified with their rims held, and again as they grow, so that only the result is ever in memory.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import corner_of, holds, relative, tiles, uniform, with_margin
from volseg.blocks.options import block_options
from volseg.blocks.store import Blocks, Facts, at_hand, facts_of, map_blocks, natural_sides
from volseg.errors import InputError
from volseg.grid import Box, Grid
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.progress import note, stage
from volseg.surface.decimation import collapse_edges
from volseg.surface.extents import Extent, label_extents, refuse_scan
from volseg.surface.extract import in_world, label_surfaces, note_cut_off
from volseg.surface.options import SurfaceOptions
from volseg.surface.simplification import simplify
from volseg.volume import LabelMap

# Matching each block's volume by itself would leave a step at the next.
_SMOOTHING = SurfaceOptions(volume_steps=0)
_BYTES_PER_FACE = 250
_SLACK = 1.25  # Times the limit, of faces that are joined at once.


def _survey(labels: Any, box: Box) -> tuple[None, Facts]:
    if uniform(labels, box) == 0 or not (extents := label_extents(block := labels[box])):
        return None, {}
    refuse_scan(block, len(extents))
    ends = [[(part.start, part.stop) for part in extent.box] for extent in extents.values()]
    sides: Any = 0
    for axis, (part, size) in enumerate(zip(box, labels.shape, strict=True)):
        layers = np.moveaxis(block, axis, 0)
        changes = layers[1:] != layers[:-1]
        sides += np.count_nonzero(layers[1:][changes]) + np.count_nonzero(layers[:-1][changes])
        sides += np.count_nonzero(layers[[0] * (part.start == 0) + [-1] * (part.stop == size)])
    sizes = [(value, extent.voxels) for value, extent in extents.items()]
    return None, {"sizes": sizes, "ends": ends + corner_of(box)[:, None], "faces": 2 * sides}


def survey(labels: Any) -> tuple[dict[int, Extent], int]:
    """As `label_extents`, and about how many faces the surfaces have."""
    counts: Counter[int] = Counter()
    ends: dict[int, list[np.ndarray]] = {}
    found = facts_of("survey", partial(_survey, labels), labels, natural_sides(labels))
    for facts in found:
        for (value, count), own in zip(np.asarray(facts["sizes"]).tolist(), facts["ends"], strict=True):
            counts[value] += count
            ends.setdefault(value, []).append(own)
    boxes = {
        value: map(slice, np.min(own, (0, 2)).tolist(), np.max(own, (0, 2)).tolist())
        for value, own in ends.items()
    }
    extents = {value: Extent(counts[value], tuple(boxes[value])) for value in sorted(counts)}
    return extents, int(sum(facts["faces"] for facts in found))


@dataclass(frozen=True)
class _Patch:
    """`points` are array indices. `edges` (n, 4) are twice the middle of each one's edge, and its label."""

    points: np.ndarray
    edges: np.ndarray
    faces: np.ndarray

    @classmethod
    def joined(cls, patches: list["_Patch"]) -> "_Patch":
        starts = np.cumsum([0, *(len(patch.points) for patch in patches)], dtype=np.int32)
        faces = np.concatenate([patch.faces + start for patch, start in zip(patches, starts, strict=False)])
        points, edges = (
            np.concatenate([getattr(patch, name) for patch in patches]) for name in ("points", "edges")
        )
        return cls(points, edges, faces)

    def welded(self) -> "_Patch":
        keys = np.ravel_multi_index((self.edges + 1).T, self.edges.max(axis=0) + 2)
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        return _Patch(self.points[first], self.edges[first], numbers.astype(np.int32).take(self.faces))

    def only(self, faces: np.ndarray) -> "_Patch":
        used = np.zeros(len(self.points), bool)
        used[faces] = True
        return _Patch(self.points[used], self.edges[used], (used.cumsum(dtype=np.int32) - 1).take(faces))

    def simplified(self, max_faces: float, box: Box, grid: Grid) -> "_Patch":
        """Faces at the rim, which lies in the sides of `box`, are allowed on top."""
        sides = 2 * np.array([(part.start or -1, part.stop) for part in box]).T
        rim = (self.edges[:, None, :3] == sides).any(axis=(1, 2))
        if len(self.faces) <= (target := int(max_faces + 1.5 * rim.sum())):
            return self
        points, faces, kept, _ = collapse_edges(self.points * grid.spacing, self.faces, target, rim)
        return _Patch((points / grid.spacing).astype(np.float32), self.edges[kept], faces)


def _patch(labels: Any, grid: Grid, smooth: bool, box: Box) -> _Patch | None:
    """The faces of the cells whose lowest corner lies in `box`, or just outside the image there."""
    wide = with_margin(box, grid.shape)
    value = uniform(labels, wide)
    if value == 0 or (
        value and all(part.start > 0 and part.stop < size for part, size in zip(box, grid.shape, strict=True))
    ):
        return None
    if not (block := np.ascontiguousarray(labels[wide])).any():
        return None
    patches, corner = [], corner_of(wide).astype(np.int32)
    for part in label_surfaces(block, grid.spacing, _SMOOTHING if smooth else None):
        doubled, faces = (
            (2 * part.crossings.positions(np.float32(0.5))).astype(np.int32),
            part.crossings.faces,
        )
        cells = sum(doubled.take(corners, axis=0) for corners in faces.T) // 6
        edges = np.column_stack([doubled + 2 * corner, np.full(len(doubled), part.value, np.int32)])
        patch = _Patch((part.points + corner).astype(np.float32), edges, faces)
        patches.append(patch.only(faces[holds(relative(box, wide), np.maximum(cells, 0))]))
    return patch if len((patch := _Patch.joined(patches)).faces) else None


def _as_facts(patch: _Patch, allowed: float) -> tuple[None, Facts]:
    return None, vars(patch) | {"allowed": allowed, "count": len(patch.faces)}


def _mesh_block(labels: Any, grid: Grid, smooth: bool, share: float, box: Box) -> tuple[None, Facts]:
    if (patch := _patch(labels, grid, smooth, box)) is None:
        return None, {}
    return _as_facts(patch.simplified(allowed := share * len(patch.faces), box, grid), allowed)


def _gathered(parts: Blocks, boxes: Iterable[Box]) -> tuple[_Patch, float] | None:
    if not (found := [facts for facts in map(parts.facts, boxes) if facts]):
        return None
    patches = [_Patch(facts["points"], facts["edges"], facts["faces"]) for facts in found]
    return _Patch.joined(patches).welded(), sum(facts["allowed"] for facts in found)


def _join_blocks(parts: Blocks, grid: Grid, box: Box) -> tuple[None, Facts]:
    if (gathered := _gathered(parts, tiles(box, parts.sides))) is None:
        return None, {}
    return _as_facts(gathered[0].simplified(gathered[1], box, grid), gathered[1])


def _face_count(parts: Blocks) -> int:
    return int(sum(parts.facts(box, "count").get("count", 0) for box in parts.boxes))


def surface_in_blocks(labels: LabelMap, smooth: bool, max_faces: int | None) -> Mesh:
    """As `extract_surface`, with a limit on the faces where `max_faces` sets none."""
    voxels, grid, limit = (
        at_hand(labels.voxels),
        labels.grid,
        max(max_faces or 0, block_options.get().most_faces),
    )
    extents, expected = survey(voxels)
    if not extents:
        raise InputError(
            "There is nothing to mesh: every voxel is 0. Give a label image with an object in it."
        )
    share = min(1.0, limit / max(expected, 1))
    parts = map_blocks("surface", partial(_mesh_block, voxels, grid, smooth, share), grid.shape)
    count, before = _face_count(parts), np.inf
    while _SLACK * limit < count < 0.9 * before and len(parts.boxes) > 8:
        sides = [2 * side for side in parts.sides]
        parts = map_blocks("join", partial(_join_blocks, parts, grid), grid.shape, sides=sides)
        count, before = _face_count(parts), count
    remedy = "It has very many pieces: remove them with `volseg clean --min-island`, or crop it."
    require_memory(_BYTES_PER_FACE * count, "This surface", remedy)
    with stage("join"):
        gathered = _gathered(parts, parts.boxes)
        assert gathered is not None
        values, present = gathered[0].edges[:, 3].astype(np.uint16), list(extents)
        colours = np.array(list(map(labels.colour_of, present)), np.uint8)[np.searchsorted(present, values)]
        vertices, faces = in_world(gathered[0].points, gathered[0].faces, grid)
        names = {value: labels.name_of(value) for value in extents}
        mesh = Mesh(vertices, faces, colours, values[faces[:, 0]], names, "LPS")
    note_cut_off([labels.name_of(value) for value in extents if extents[value].is_cut_off(grid)])
    if share < 1 and not max_faces:
        note(
            f"The surface of about {expected:,} faces is simplified to {limit:,}. "
            "--max-faces sets another limit."
        )
    return simplify(mesh, max_faces or limit)


def _areas(labels: Any, grid: Grid, box: Box) -> tuple[None, Facts]:
    if (patch := _patch(labels, grid, True, box)) is None:
        return None, {}
    areas = Mesh(grid.to_world(patch.points), patch.faces).face_areas
    return None, {"areas": np.bincount(patch.edges[patch.faces[:, 0], 3], areas)}


def areas_in_blocks(labels: Any, grid: Grid) -> np.ndarray:
    """The area of each label's smooth surface, by value, without holding that surface."""
    total = np.zeros(np.iinfo(labels.dtype).max + 1)
    for facts in facts_of("measure", partial(_areas, labels, grid), labels):
        total[: len(facts["areas"])] += facts["areas"]
    return total
