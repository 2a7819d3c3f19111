"""Fewer triangles for any mesh, with its labels, colours and texture."""

from dataclasses import replace

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.mesh import Mesh, Texture
from volseg.parallel import map_ranges
from volseg.progress import note, stage
from volseg.surface.adjacency import mixing
from volseg.surface.atlas import corner_shares, lay_out
from volseg.surface.decimation import decimate
from volseg.surface.distance import Nearest

_TEXELS_AT_ONCE = 2**19
_LEAST_SIDE, _GREATEST_SIDE = 4096, 8192  # Bounds on the limit of a redrawn texture's side.


def check_max_faces(max_faces: int | None) -> None:
    if max_faces is not None and max_faces < 4:
        raise InputError(f"A closed mesh needs at least 4 faces, not {max_faces}.")


def simplify(mesh: Mesh, max_faces: int | None) -> Mesh:
    """Reduce a mesh's triangles, keeping its labels, colours and texture.

    Parameters
    ----------
    mesh : Mesh
        If it is closed, it stays closed and keeps its volume.
    max_faces : int or None
        The most triangles to keep. `None` keeps all.

    Returns
    -------
    Mesh
        With that many faces, or as few as its pieces and tunnels allow. A texture is drawn anew for them,
        with the detail that it had.
    """
    check_max_faces(max_faces)
    if max_faces is None or len(mesh.faces) <= max_faces:
        return mesh
    with stage("simplify"):
        coarse = replace(mesh, texture=None).select(np.s_[:]).stitched()
        coarse = decimate(coarse, max_faces) if coarse.is_sewn else _reshaped(coarse, max_faces)
        if len(coarse.faces) > max_faces:
            note(
                f"The mesh keeps {len(coarse.faces):,} faces, "
                "as its separate pieces and tunnels need that many."
            )
        return replace(coarse, texture=_redrawn(mesh, mesh.texture, coarse)) if mesh.texture else coarse


def _reshaped(mesh: Mesh, max_faces: int) -> Mesh:
    """For a mesh that is open, or split where its colours change. VTK's simplifier takes any."""
    shape = Mesh(mesh.vertices, mesh.faces).welded()
    if shape.is_sewn:
        shape = decimate(shape, max_faces)
    elif len(shape.faces) > max_faces:
        # Its thresholds are absolute, so it works on a copy of a standard size.
        middle, unit = shape.vertices.mean(axis=0), np.sqrt(shape.area / len(shape.faces)) or 1.0
        surface = Mesh((shape.vertices - middle) / unit, shape.faces).to_pyvista()
        surface = surface.decimate(1 - (max_faces - 0.5) / len(shape.faces), volume_preservation=True)
        shape = Mesh(surface.points.astype(float) * unit + middle, surface.regular_faces.reshape(-1, 3))
    nearest, colours, labels = Nearest(mesh), None, None
    if mesh.colours is not None:
        colours = np.rint(mixing(mesh, *nearest.places(shape.vertices)) @ mesh.colours).astype(np.uint8)
    if mesh.labels is not None:
        labels = mesh.labels[nearest.places(mixing(shape) @ shape.vertices)[0]]
    return replace(mesh, vertices=shape.vertices, faces=shape.faces, colours=colours, labels=labels)


def _redrawn(fine: Mesh, texture: Texture, coarse: Mesh) -> Texture:
    """Each texel takes the colour of the nearest point of the `fine` mesh."""
    sides = (texture.corners[:, 1:] - texture.corners[:, :1]) * texture.image.shape[1::-1]
    texel = np.sqrt(fine.area / max(np.abs(np.linalg.det(sides)).sum() / 2, len(fine.faces)))
    atlas = lay_out(coarse, texel, int(np.clip(max(texture.image.shape), _LEAST_SIDE, _GREATEST_SIDE)))
    texels, nearest, colours = atlas.texels()[0], Nearest(fine), []
    for batch in np.array_split(texels, len(texels) // _TEXELS_AT_ONCE + 1):
        shares = np.empty((len(batch), 3))
        map_ranges(_locate, len(batch), batch, atlas.corners, atlas.owners, shares)
        faces, shares = nearest.places(mixing(coarse, atlas.owners.ravel()[batch], shares) @ coarse.vertices)
        colours.append(texture.colours_at(np.einsum("ij,ijk->ik", shares, texture.corners[faces])))
    return atlas.painted(texels, np.concatenate(colours))


@kernel
def _locate(
    start: int, stop: int, texels: np.ndarray, corners: np.ndarray, owners: np.ndarray, shares: np.ndarray
) -> None:
    for i in range(start, stop):
        y, x = divmod(texels[i], owners.shape[1])
        shares[i, 0], shares[i, 1], shares[i, 2] = corner_shares(corners, owners[y, x], x, y)
