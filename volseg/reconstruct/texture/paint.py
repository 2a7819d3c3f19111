"""Paints an atlas from the full-size photographs, a few at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.parallel import map_ranges, map_threads, thread_count
from volseg.progress import note, stage
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.texture.choice import Recipe, choose
from volseg.reconstruct.texture.options import TextureOptions
from volseg.reconstruct.texture.survey import Survey, pixels_per_unit, survey
from volseg.reconstruct.texture.texels import add_photograph, finish, measure_detail
from volseg.reconstruct.visibility import visible_depths
from volseg.surface.adjacency import face_means, mixing
from volseg.surface.atlas import Atlas, lay_out
from volseg.surface.decimation import decimate
from volseg.surface.distance import Nearest
from volseg.surface.simplification import simplify
from volseg.views import Original, View, Views

_LEAST_SIZE, _GREATEST_SIZE = 256, 16384
_BYTES_PER_TEXEL = 36
_MOST_OPEN = 4  # Photographs at once, however many threads there are.
_SIGHT_PIXELS = 1024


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
    """The texels of a `mesh`, and the recipe for them, which is on its `guide`."""

    def __init__(
        self, mesh: Mesh, guide: Mesh, atlas: Atlas, recipe: Recipe, options: TextureOptions
    ) -> None:
        self.mesh, self.guide, self.recipe, self.options = mesh, guide, recipe, options
        self.from_guide = mixing(guide, *Nearest(guide).places(mesh.vertices))
        self.texels, self.starts = atlas.texels()
        self.layout = mesh.faces, atlas.corners, self.texels, self.starts, atlas.owners.shape[1]
        self.sums = np.zeros((len(self.texels), 6), np.float32)
        self.texels_per_unit = np.sqrt(len(self.texels) / mesh.area)

    def painted(self, views: Sequence[View], sources: Sequence[Original]) -> tuple[np.ndarray, np.ndarray]:
        """The atlas's texels and their colours."""
        at_once = min(thread_count(), _MOST_OPEN)
        with stage("texture", len(views)) as advance:
            for first in range(0, len(views), at_once):
                batch = range(len(views))[first : first + at_once]
                for layer in map_threads(lambda i: self._layer(i, views[i], sources[i]), batch):
                    map_ranges(add_photograph, len(layer[0]), layer, self.layout, self.sums)
                    advance()
            squares, colours = np.zeros(len(self.mesh.faces)), np.empty((len(self.sums), 3), np.uint8)
            map_ranges(measure_detail, len(squares), self.starts, self.sums, squares)
            # The mean has less noise than the chosen view, but blurs where the views are out of register.
            excess = (face_means(self.mesh) @ squares / self.options.noise_levels**2) ** 2
            marks = np.column_stack([self.from_guide @ self.recipe.colours, excess / (1 + excess)])
            map_ranges(finish, len(squares), marks, self.layout, self.sums, colours)
        return self.texels, colours

    def _layer(self, index: int, view: View, source: Original) -> tuple:
        """What `add_photograph` needs of one view."""
        recipe = self.recipe
        weights, leads = (self.from_guide @ each[:, index] for each in (recipe.weights, recipe.leads))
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
        points, marks = self.mesh.vertices[used], np.zeros((len(weights), 10))
        depths = sight.depth(points)[:, None]
        marks[used, :5] = np.hstack(
            [photo.camera.project(points) * depths, sight.project(points) * depths, depths]
        )
        marks[:, 5:] = np.column_stack([weights, leads, self.from_guide @ recipe.offsets[:, index]])
        trust = np.where(clear, np.float32(1), np.float32(self.options.edge_weight))
        return faces, marks, photo.image, self.recipe.gains[index], limits, trust
