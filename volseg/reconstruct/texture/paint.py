"""Paints an atlas from the full-size photographs, a few at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.parallel import map_ranges, map_threads, thread_count
from volseg.progress import note, stage
from volseg.reconstruct.projection import helper, in_picture
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.texture.choice import Recipe, choose
from volseg.reconstruct.texture.options import TextureOptions
from volseg.reconstruct.texture.survey import Survey, pixels_per_unit, survey
from volseg.reconstruct.visibility import visible_depths
from volseg.surface import vectors
from volseg.surface.adjacency import mixing
from volseg.surface.atlas import Atlas, corner_shares, lay_out
from volseg.surface.decimation import decimate
from volseg.surface.distance import Nearest
from volseg.surface.simplification import simplify
from volseg.views import Original, View, Views

_LEAST_SIZE, _GREATEST_SIZE = 256, 16384
_BYTES_PER_TEXEL = 30
_MOST_OPEN = 4  # Photographs at once, however many threads there are.
_SIGHT_PIXELS = 1024
_UNSEEN_WEIGHT = 1e-5


def check_texture_size(size: int) -> None:
    """Refuse an impossible size before any work."""
    if not _LEAST_SIZE <= size <= _GREATEST_SIZE:
        raise InputError(f"A texture's size must be {_LEAST_SIZE} to {_GREATEST_SIZE} pixels, not {size}.")
    require_memory(
        _BYTES_PER_TEXEL * size**2, f"A texture of {size} pixels", "Choose a smaller texture size."
    )


def texture_mesh(mesh: Mesh, views: Sequence[View], *, size: int = 4096) -> Mesh:
    """Give a mesh a texture map from photographs.

    Parameters
    ----------
    mesh : Mesh
        In the cameras' frame. Simplify it first, if at all: a texture needs few faces.
    views : sequence of View
        If `read_views` shrank them, their photographs are opened again at full size, a few at a time.
    size : int
        The most pixels along a side of the texture. It is smaller if the photographs hold less detail.

    Returns
    -------
    Mesh
        The same vertices and faces, with a `texture`. If no photograph shows the mesh, it is returned as it
        is, and a note says so.
    """
    check_texture_size(size)
    return _textured(mesh, views, size, TextureOptions())


def _textured(mesh: Mesh, views: Sequence[View], size: int, options: TextureOptions) -> Mesh:
    originals = Views.of(views).originals
    photographed = [view for view in views if view.image is not None]
    with stage("choose views"):
        guide = _guide(mesh, options.guide_faces)
        if not (photographed and mesh.area and (found := survey(guide, photographed, options)).views):
            note("No photograph shows the mesh, so it has no texture.")
            return mesh
        recipe = choose(guide, found, options)
    sources = [
        originals.get(view.name) or Original((view.camera.width, view.camera.height)) for view in found.views
    ]
    with stage("atlas"):
        atlas = lay_out(mesh, _finest_pixel(guide, found, sources) / options.texels_per_pixel, size)
    texels, colours = _Canvas(mesh, guide, atlas, recipe, options).painted(found.views, sources)
    return replace(mesh, texture=atlas.painted(texels, colours))


def _guide(mesh: Mesh, faces: int) -> Mesh:
    shape = Mesh(mesh.vertices, mesh.faces).select(np.s_[:])
    if len(shape.faces) <= 1.5 * faces:
        return shape
    return decimate(shape, faces) if shape.is_sewn else simplify(shape, faces)


def _finest_pixel(guide: Mesh, found: Survey, sources: Sequence[Original]) -> float:
    """The width on the surface of a full-size pixel, where the photographs show it well."""
    zooms = [
        max(source.size) / max(view.camera.width, view.camera.height)
        for view, source in zip(found.views, sources, strict=True)
    ]
    best = (found.density * np.square(zooms)).max(axis=1)
    return float(np.percentile(best[best > 0], 75) ** -0.5)


class _Canvas:
    """`sums` holds each texel's weighted red, green and blue, and its weight."""

    def __init__(
        self, mesh: Mesh, guide: Mesh, atlas: Atlas, recipe: Recipe, options: TextureOptions
    ) -> None:
        self.mesh, self.guide, self.recipe, self.options = mesh, guide, recipe, options
        self.from_guide = mixing(guide, *Nearest(guide).places(mesh.vertices))
        self.texels, starts = atlas.texels()
        self.layout = mesh.faces, atlas.corners, self.texels, starts, atlas.owners.shape[1]
        self.sums = np.zeros((len(self.texels), 4), np.float32)
        self.texels_per_unit = np.sqrt(len(self.texels) / mesh.area)

    def painted(self, views: Sequence[View], sources: Sequence[Original]) -> tuple[np.ndarray, np.ndarray]:
        """The atlas's texels and their colours."""
        at_once = min(thread_count(), _MOST_OPEN)
        with stage("texture", len(views)) as advance:
            for first in range(0, len(views), at_once):
                batch = range(len(views))[first : first + at_once]
                for layer in map_threads(lambda i: self._layer(i, views[i], sources[i]), batch):
                    map_ranges(_paint, len(layer[0]), *layer, *self.layout, self.sums)
                    advance()
            colours = np.empty((len(self.sums), 3), np.uint8)
            base = self.from_guide @ self.recipe.colours.astype(np.float32)
            map_ranges(_finish, len(self.mesh.faces), base, *self.layout, self.sums, colours)
        return self.texels, colours

    def _layer(self, index: int, view: View, source: Original) -> tuple:
        """What `_paint` needs of one view."""
        weights = self.from_guide @ self.recipe.weights[:, index]
        faces = np.flatnonzero(sum(weights.take(corner) for corner in self.mesh.faces.T))
        # Pixels much finer than the texels are averaged down, or their detail would turn into speckle.
        side = max(view.camera.width, view.camera.height)
        wanted = int(
            side
            * self.options.texels_per_pixel
            * self.texels_per_unit
            / pixels_per_unit(view.camera, self.guide)
        )
        photo = replace(view, mask=None)
        if source.photograph and min(wanted, max(source.size)) > side and len(faces):
            photo = View(view.name, view.camera.resized(*source.size), source.photograph())
        photo = photo.reduced(wanted)
        scale = min(1.0, _SIGHT_PIXELS / side)
        sight = view.camera.resized(round(view.camera.width * scale), round(view.camera.height * scale))
        sight = replace(sight, distortion=(), fisheye=False)
        limits, clear = visible_depths(render_depth(self.guide, sight), sight, 1)
        used = np.zeros(len(weights), bool)
        used[self.mesh.faces[faces]] = True
        points, marks = self.mesh.vertices[used], np.zeros((len(weights), 9))
        depths = sight.depth(points)[:, None]
        marks[used, :5] = np.hstack(
            [photo.camera.project(points) * depths, sight.project(points) * depths, depths]
        )
        marks[:, 5], marks[:, 6:] = weights, self.from_guide @ self.recipe.offsets[:, index]
        trust = np.where(clear, np.float32(1), np.float32(self.options.edge_weight))
        return faces, marks, photo.image, self.recipe.gains[index], limits, trust


@helper
def _cubic(t: float) -> tuple[float, float, float, float]:
    """The weights of four pixels in a row, for a point `t` past the second (Keys 1981, a = -3/4)."""
    u = 1 - t
    return -0.75 * t * u * u, (1.25 * t - 2.25) * t * t + 1, (1.25 * u - 2.25) * u * u + 1, -0.75 * u * t * t


@helper
def _sample(image: np.ndarray, x: float, y: float) -> vectors.Vector:
    across, down = _cubic(x - int(x)), _cubic(y - int(y))
    red = green = blue = 0.0
    for i in range(4):
        row = np.uint32(min(max(int(y) + i - 1, 0), image.shape[0] - 1))
        for j in range(4):
            column, weight = np.uint32(min(max(int(x) + j - 1, 0), image.shape[1] - 1)), down[i] * across[j]
            red += weight * image[row, column, 0]
            green += weight * image[row, column, 1]
            blue += weight * image[row, column, 2]
    return red, green, blue


@helper
def _between(values: np.ndarray, column: int, ends: Any, shares: vectors.Vector) -> float:
    return vectors.dot(shares, (values[ends[0], column], values[ends[1], column], values[ends[2], column]))


@helper
def _within(shares: vectors.Vector) -> vectors.Vector:
    """Beside a face, weights and offsets are those at its edge."""
    kept = max(shares[0], 0.0), max(shares[1], 0.0), max(shares[2], 0.0)
    return vectors.times(kept, 1 / (kept[0] + kept[1] + kept[2]))


@kernel
def _paint(
    start: int,
    stop: int,
    chosen: np.ndarray,
    marks: np.ndarray,
    image: np.ndarray,
    gains: np.ndarray,
    limits: np.ndarray,
    trust: np.ndarray,
    faces: np.ndarray,
    corners: np.ndarray,
    texels: np.ndarray,
    starts: np.ndarray,
    width: int,
    sums: np.ndarray,
) -> None:
    """A vertex's `marks` are its pixel in the photograph and in `limits`, each times its depth; that depth;
    its weight; and its offsets. All are linear across a face, which is too small for a lens to bend.
    """
    for face in chosen[start:stop]:
        ends = faces[face, 0], faces[face, 1], faces[face, 2]
        for slot in range(starts[face], starts[face + 1]):
            shares = corner_shares(corners, face, texels[slot] % width, texels[slot] // width)
            depth = _between(marks, 4, ends, shares)
            x, y = _between(marks, 0, ends, shares) / depth, _between(marks, 1, ends, shares) / depth
            column, row = _between(marks, 2, ends, shares) / depth, _between(marks, 3, ends, shares) / depth
            if not (
                in_picture(limits, column, row, depth) and 0 <= x < image.shape[1] and 0 <= y < image.shape[0]
            ):
                continue
            if depth > limits[int(row + 0.5), int(column + 0.5)]:
                continue
            shares = _within(shares)
            weight = _between(marks, 5, ends, shares) * trust[int(row + 0.5), int(column + 0.5)]
            colour = _sample(image, x, y)
            for channel in range(3):
                levelled = colour[channel] * gains[channel] + _between(marks, 6 + channel, ends, shares)
                sums[slot, channel] += weight * levelled
            sums[slot, 3] += weight


@kernel
def _finish(
    start: int,
    stop: int,
    base: np.ndarray,
    faces: np.ndarray,
    corners: np.ndarray,
    texels: np.ndarray,
    starts: np.ndarray,
    width: int,
    sums: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Texels that no photograph shows take the `base` colours of the vertices."""
    for face in range(start, stop):
        ends = faces[face, 0], faces[face, 1], faces[face, 2]
        for slot in range(starts[face], starts[face + 1]):
            shares = _within(corner_shares(corners, face, texels[slot] % width, texels[slot] // width))
            for channel in range(3):
                total = sums[slot, channel] + _UNSEEN_WEIGHT * _between(base, channel, ends, shares)
                colours[slot, channel] = min(max(total / (sums[slot, 3] + _UNSEEN_WEIGHT) + 0.5, 0.0), 255.0)
