"""What lies next to what on any mesh, open or closed."""

from typing import Any

import numpy as np

from volseg.mesh import Mesh


def edges_of(faces: np.ndarray) -> np.ndarray:
    """(n, 2): the vertices of each side of each face."""
    return faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def face_pairs(mesh: Mesh) -> np.ndarray:
    """(n, 2): the faces that share an edge."""
    tails, heads = edges_of(mesh.faces).astype(np.int64).T
    keys = np.minimum(tails, heads) << 32 | np.maximum(tails, heads)
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.column_stack([order[shared], order[shared + 1]]) // 3


def pieces_of(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` nodes, the number from 0 of the piece that the links `pairs` (n, 2) put it in."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return connected_components(links, directed=False)[1]


def mixing(mesh: Mesh, faces: np.ndarray | slice = slice(None), shares: Any = 1 / 3) -> Any:
    """The sparse matrix from values at vertices to values on `faces`, with `shares` (n, 3) of each corner."""
    from scipy.sparse import csr_array

    corners = mesh.faces[faces]
    entries = np.broadcast_to(shares, corners.shape).astype(np.float32).ravel()
    rows = np.arange(0, corners.size + 1, 3)
    return csr_array((entries, corners.flatten(), rows), (len(corners), len(mesh.vertices)))


def face_means(mesh: Mesh) -> Any:
    """The sparse matrix from values on faces to their mean round each vertex."""
    counts = np.bincount(mesh.faces.ravel(), minlength=len(mesh.vertices))
    return mixing(mesh, shares=1 / counts[mesh.faces]).T.tocsr()


def vertex_means(mesh: Mesh) -> Any:
    """The sparse matrix that blurs values at vertices by one ring."""
    return face_means(mesh) @ mixing(mesh)
