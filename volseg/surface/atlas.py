"""Lays a mesh out flat in a picture, for a texture.

A chart is a connected patch that faces one of 14 directions, and is flattened along it. That takes time in
proportion to the faces, where general unwrapping takes minutes on a full reconstruction.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.mesh import Mesh, Texture
from volseg.parallel import map_ranges
from volseg.surface.adjacency import face_pairs, pieces_of, vertex_means
from volseg.surface.options import AtlasOptions

_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3), np.array([*itertools.product((-1, 1), repeat=3)]) / 3**0.5])
_ACROSS = np.cross(_DIRECTIONS, (0.0, 1e-6, 1.0))
_ACROSS /= np.linalg.norm(_ACROSS, axis=1, keepdims=True)
_PLANES = np.stack([_ACROSS, np.cross(_DIRECTIONS, _ACROSS)], axis=2)
_BLOCK = 16  # Texels. JPEG and mipmaps work in blocks.
_STRIPS_ACROSS = 6
_STEP = 1.03


@dataclass(frozen=True, eq=False)
class Atlas:
    """`corners` (m, 3, 2) are in texels. `owners` (y, x) has the face on or beside each texel, or -1."""

    corners: np.ndarray
    owners: np.ndarray

    def texels(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the owned texels, face by face; and where each face's begin, (m + 1,)."""
        starts = np.bincount(self.owners.ravel() + 1, minlength=len(self.corners) + 1).cumsum()
        starts -= starts[0]
        return _grouped(self.owners.ravel(), starts.copy()), starts

    def painted(self, texels: np.ndarray, colours: np.ndarray) -> Texture:
        """Texels between the charts repeat the nearest one, so that no viewer blurs another colour in."""
        import cv2

        image = np.zeros((self.owners.size, 3), np.uint8)
        image[texels] = colours
        free = (self.owners < 0).view(np.uint8)
        nearest = cv2.distanceTransformWithLabels(free, cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
        image = image[free.ravel() == 0].take(nearest - 1, axis=0)
        return Texture(image, (self.corners + 0.5) / self.owners.shape[::-1])


@kernel
def _grouped(owners: np.ndarray, cursors: np.ndarray) -> np.ndarray:
    texels = np.empty(cursors[-1], np.int32)
    for texel, owner in enumerate(owners):
        if owner >= 0:
            texels[cursors[owner]] = texel
            cursors[owner] += 1
    return texels


@kernel(forceinline=True)
def corner_shares(corners: np.ndarray, face: int, x: float, y: float) -> tuple[float, float, float]:
    """A texel's barycentric coordinates in a face. They stay finite beside a sliver."""
    ax, ay = corners[face, 0, 0] - x, corners[face, 0, 1] - y
    bx, by = corners[face, 1, 0] - x, corners[face, 1, 1] - y
    cx, cy = corners[face, 2, 0] - x, corners[face, 2, 1] - y
    a, b, c = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
    if abs(a + b + c) < 1e-6:
        return 1 / 3, 1 / 3, 1 / 3
    per_area = 1 / (a + b + c)
    return a * per_area, b * per_area, c * per_area


@kernel
def _claim(
    top: int, bottom: int, corners: np.ndarray, heights: np.ndarray, owners: Any, gaps: Any, hidden: Any
) -> None:
    """Each texel within one of a face goes to the nearest. Of two that cover one, the lower is `hidden`."""
    for face in range(len(corners)):
        xs = corners[face, 0, 0], corners[face, 1, 0], corners[face, 2, 0]
        ys = corners[face, 0, 1], corners[face, 1, 1], corners[face, 2, 1]
        first, last = max(int(min(ys)), top), min(int(max(ys)) + 2, bottom)
        if first >= last:
            continue
        area = max(abs((xs[1] - xs[0]) * (ys[2] - ys[0]) - (ys[1] - ys[0]) * (xs[2] - xs[0])), 1e-9)
        to_a = area / max(np.hypot(xs[1] - xs[2], ys[1] - ys[2]), 1e-9)
        to_b = area / max(np.hypot(xs[2] - xs[0], ys[2] - ys[0]), 1e-9)
        to_c = area / max(np.hypot(xs[0] - xs[1], ys[0] - ys[1]), 1e-9)
        for y in range(first, last):
            for x in range(int(min(xs)), int(max(xs)) + 2):
                a, b, c = corner_shares(corners, face, x, y)
                gap = -min(a * to_a, b * to_b, c * to_c)
                if max(gap, gaps[y, x]) < -1e-3:
                    hidden[face if heights[face] < heights[owners[y, x]] else owners[y, x]] = True
                if gap < gaps[y, x]:
                    gaps[y, x], owners[y, x] = gap, face


def _facing(mesh: Mesh, pairs: np.ndarray, options: AtlasOptions) -> np.ndarray:
    """Each face's direction: that of the surface round it, unless it would be squeezed too much."""
    smooth, blur = mesh.vertex_normals, vertex_means(mesh)
    for _ in range(options.normal_blurs):
        smooth = blur @ smooth
    fits = (mesh.face_vectors @ _DIRECTIONS.T).astype(np.float32)
    allowed = fits >= options.least_cosine * mesh.face_areas[:, None] * 0.999
    liking = (sum(smooth[corner] for corner in mesh.faces.T) @ _DIRECTIONS.T).astype(np.float32)
    facing = np.where(allowed, liking, -np.inf).argmax(axis=1)
    both_ways = np.vstack([pairs, pairs[:, ::-1]])
    for _ in range(options.annexations):  # Faces of small charts go over to larger ones beside them.
        charts = pieces_of(pairs[np.equal(*facing[pairs.T])], len(facing))
        sizes = np.bincount(charts)[charts]
        small, large = both_ways[sizes[both_ways[:, 0]] < options.small_chart].T
        joins = (sizes[large] > sizes[small]) & allowed[small, facing[large]]
        facing[small[joins]] = facing[large[joins]]
    return facing


def _boxed(flat: np.ndarray, charts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners turned and moved into each chart's tightest upright box, and the boxes' sizes."""
    import cv2

    order, counts = np.argsort(charts, kind="stable"), np.bincount(charts)
    boxed, sizes = np.empty_like(flat), np.empty((len(counts), 2))
    for chart, faces in enumerate(np.split(order, counts.cumsum()[:-1])):
        points = flat[faces].reshape(-1, 2) - flat[faces[0], 0]
        _, (width, height), degrees = cv2.minAreaRect(points.astype(np.float32))
        angle = np.radians(degrees + 90 * (height > width))
        points = (points @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).T.copy()
        points -= points.min(axis=1, keepdims=True)
        boxed[faces], sizes[chart] = points.T.reshape(-1, 3, 2), points.max(axis=1)
    return boxed, sizes


def _packed(sizes: np.ndarray, side: int) -> np.ndarray | None:
    """Where boxes lie in a square, if they fit. Small ones go in strips: the packer is slow on many."""
    from trimesh.path.packing import rectangles_single

    order = np.argsort(-sizes[:, 1], kind="stable")
    widths, heights = sizes[order].T
    lefts = widths.cumsum() - widths
    _, firsts, strips = np.unique(lefts * _STRIPS_ACROSS // side, return_index=True, return_inverse=True)
    extents = np.column_stack([np.add.reduceat(widths, firsts), heights[firsts]])
    bounds, fitted = rectangles_single(extents, (side, side), rotate=False)
    if not fitted.all():
        return None
    origins = np.empty_like(sizes)
    origins[order] = bounds[strips, 0] + np.outer(lefts - lefts[firsts][strips], (1, 0))
    return origins


def _arranged(flat: np.ndarray, charts: np.ndarray, longest_side: int, padding: int) -> np.ndarray:
    """The corners in the least square that holds them, shrunk if that would pass `longest_side`."""
    boxed, sizes = _boxed(flat, charts)
    if len(sizes) * (2 * padding + 2) ** 2 > longest_side**2 / 2:
        raise InputError(
            f"A texture of {longest_side} pixels is too small for this mesh's {len(sizes):,} patches. "
            "Allow a larger texture, or fewer faces."
        )
    side = max(
        np.sqrt(_STEP**4 * (sizes + 2 * padding + 1).prod(axis=1).sum()), sizes.max() + 2 * padding + 2
    )
    while True:
        scale = min(1.0, longest_side / side)
        origins = _packed(np.ceil(sizes * scale) + 2 * padding + 1, min(int(side), longest_side))
        if origins is not None:
            return boxed * scale + (origins + padding)[charts, None]
        side *= _STEP


def lay_out(mesh: Mesh, texel: float, longest_side: int, options: AtlasOptions = AtlasOptions()) -> Atlas:
    """An atlas whose texels are `texel` world units wide, or as much wider as `longest_side` requires."""
    pairs = face_pairs(mesh)
    facing = _facing(mesh, pairs, options)
    triangles = ((mesh.vertices - mesh.vertices.mean(axis=0)) / texel)[mesh.faces]
    flat = triangles @ _PLANES[facing]
    heights = np.einsum("ij,ij->i", triangles.sum(axis=1), _DIRECTIONS[facing])
    for _ in range(options.overlap_rounds):
        charts = pieces_of(pairs[np.equal(*facing[pairs.T])], len(facing))
        corners = _arranged(flat, charts, longest_side, options.padding)
        reach = corners.reshape(-1, 2).max(axis=0)[::-1] + options.padding + 1
        shape = np.minimum(-(-reach // _BLOCK) * _BLOCK, longest_side).astype(int)
        owners, hidden = np.full(shape, -1, np.int32), np.zeros(len(facing), bool)
        map_ranges(_claim, shape[0], corners, heights, owners, np.ones(shape, np.float32), hidden)
        if mesh.face_areas @ hidden <= options.overlap_share * mesh.area:
            break
        # A chart that winds like a ramp lies over itself. Its lower turn becomes another.
        hidden[pairs[hidden[pairs].any(axis=1)]] = True
        facing[hidden] += len(_DIRECTIONS)
    return Atlas(corners, owners)
