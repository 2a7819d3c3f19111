"""The pieces and tunnels of a closed mesh."""

import numpy as np

from volseg.mesh import Mesh
from volseg.surface.adjacency import edges_of, pieces_of

_SPECK = 1e-3  # Of the largest piece's volume.


def count_pieces(mesh: Mesh) -> tuple[int, int]:
    """The pieces of a closed mesh, and its tunnels, by Euler's formula."""
    pieces = int(pieces_of(edges_of(mesh.faces), len(mesh.vertices)).max()) + 1
    return pieces, pieces - (len(mesh.vertices) - len(mesh.faces) // 2) // 2


def without_specks(mesh: Mesh) -> Mesh:
    """Drop the crumbs that carving leaves in the air, and sealed cavities, whose volume is negative."""
    pieces = pieces_of(edges_of(mesh.faces), len(mesh.vertices))
    first_corners = mesh.faces[:, 0]
    cones = np.einsum("ij,ij->i", mesh.vertices[first_corners], mesh.face_vectors)
    volumes = np.bincount(pieces[first_corners], cones)
    return mesh.select((volumes > _SPECK * volumes.max())[pieces[first_corners]])
