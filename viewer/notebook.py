"""Pictures of values in a notebook. IPython is told of them, so the values need know nothing of drawing."""

import io
from typing import Any

import numpy as np

_MOST_VOXELS = 2**23
_MESH_PIXELS = 380
_SIDES = ((-0.5, -0.8, 0.33), (0.5, 0.8, 0.33))  # From the front and from behind, a little above.
_DISTANCE = 6  # Radii of the mesh.


def show_pictures(shell: Any) -> None:
    for module, name, draw in (
        ("volume", "Volume", _slices),
        ("volume", "LabelMap", _slices),
        ("energy.result", "Result", lambda result: _slices(result.labels)),
        ("mesh", "Mesh", _surface),
        ("reconstruct.hull", "Hull", lambda hull: _surface(hull.mesh)),
        ("reconstruct.refine", "Reconstruction", lambda found: _surface(found.mesh)),
    ):
        shell.display_formatter.formatters["image/png"].for_type_by_name(f"volseg.{module}", name, draw)


def _png(pixels: np.ndarray, shrink: int = 1) -> bytes:
    from PIL import Image

    Image.fromarray(pixels).reduce(shrink).save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()


def _slices(value: Any) -> bytes | None:
    from volseg.preview import draw_preview
    from volseg.seeds import Seeds
    from volseg.segment.reduced import reduce_volume
    from volseg.volume import LabelMap, Volume

    is_labels, volumes = isinstance(value, LabelMap), None
    if value.is_lazy and not any(level.size <= _MOST_VOXELS for level, _ in value.voxels.levels):
        middle = value.grid.shape[0] // 2  # Anything more would read the whole file.
        value = value.crop(np.s_[middle : middle + 1, :, :])
    elif value.is_lazy:
        value = reduce_volume(value, _MOST_VOXELS)
    elif not isinstance(value, Seeds) and (step := int(np.cbrt(value.grid.size / _MOST_VOXELS))) > 1:
        counts = value.counts if is_labels else {}
        volumes = {label: count * value.grid.voxel_volume / 1000 for label, count in counts.items()}
        steps = np.rint(step * value.grid.spacing.min() / value.grid.spacing).clip(1).astype(int)
        value = value.crop(tuple(slice(None, None, each) for each in steps))
    blank = np.zeros(value.grid.shape, np.uint8)
    if is_labels:
        labels = LabelMap(value.array, value.grid, value.names, value.colours)
        return _png(draw_preview(Volume(blank, value.grid), labels, volumes=volumes))
    return _png(draw_preview(value, LabelMap(blank, value.grid)))


def _surface(mesh: Any) -> bytes | None:
    from scipy.spatial.transform import Rotation

    from volseg.camera import Camera
    from volseg.mesh import Mesh
    from volseg.preview import PAPER
    from volseg.reconstruct.raster import render_faces

    if not len(mesh.faces):
        return None
    upright = Rotation.align_vectors([(0, 0, 1)], [mesh.up or (0, 0, 1)])[0]
    points = upright.apply(mesh.vertices - (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2)
    points /= np.linalg.norm(points, axis=1).max() or 1
    side, panels = 2 * _MESH_PIXELS, []
    focal = 0.48 * side * _DISTANCE
    lens = np.array([[focal, 0, side / 2], [0, focal, side / 2], [0, 0, 1]])
    for towards in np.array(_SIDES):
        camera = Camera.looking_at((0, 0, 0), _DISTANCE * towards, lens, side, side)
        seen = render_faces(Mesh(points, mesh.faces), camera)[1]
        faces, pixels = np.unique(seen[seen >= 0], return_inverse=True)
        shown = Mesh(points, mesh.faces[faces])
        light = np.abs(shown.face_vectors @ towards) / np.maximum(shown.face_areas, 1e-300)
        if mesh.texture is not None:
            colours = mesh.texture.colours_at(mesh.texture.corners[faces].mean(axis=1))
        else:
            colours = 215 if mesh.colours is None else mesh.colours[shown.faces].mean(axis=1)
        panels.append(np.full((side, side, 3), PAPER, np.uint8))
        panels[-1][seen >= 0] = (colours * (0.2 + 0.8 * light[:, None]))[pixels]
    return _png(np.hstack(panels), shrink=2)
