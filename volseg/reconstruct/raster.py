"""Draws meshes as a camera sees them, with no OpenGL. Lens distortion is ignored: undistort views first."""

import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.mesh import Mesh
from volseg.reconstruct.projection import project
from volseg.surface import vectors


def render_depth(mesh: Mesh, camera: Camera, *, closed: bool = False) -> np.ndarray:
    """Depth along the camera's axis at each pixel centre: float32 (height, width), infinite off the mesh.

    A `closed` mesh, seen from outside, is drawn sooner: the faces that turn away are skipped.
    """
    return render_faces(mesh, camera, closed=closed)[0]


def render_faces(mesh: Mesh, camera: Camera, *, closed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`render_depth`, and the index of the face seen at each pixel (-1 off the mesh)."""
    depth = np.full((camera.height, camera.width), np.inf, np.float32)
    seen = np.full(depth.shape, -1, np.int32)
    screen = _to_screen(mesh.vertices, camera.projection[None])
    _draw_faces(screen, mesh.faces, closed * np.linalg.det(camera.rotation), depth, seen)
    return depth, seen


@kernel
def _to_screen(vertices: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Pixel x, y and the reciprocal of depth, which is linear across a face's picture."""
    screen = np.empty((len(vertices), 3))
    for index in range(len(vertices)):
        x, y, depth = project(projection, np.int64(0), vectors.row(vertices, index))
        screen[index, 0], screen[index, 1], screen[index, 2] = x, y, 1 / depth
    return screen


@kernel
def _draw_faces(
    screen: np.ndarray, faces: np.ndarray, back: float, depth: np.ndarray, seen: np.ndarray
) -> None:
    """Faces whose area in the picture has the sign of `back` are skipped."""
    height, width = depth.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        (ax, ay, _), (bx, by, _) = vectors.row(screen, a), vectors.row(screen, b)
        cx, cy, _ = vectors.row(screen, c)
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area * back > 0:
            continue
        left, right = max(np.ceil(min(ax, bx, cx)), 0.0), min(np.floor(max(ax, bx, cx)), width - 1.0)
        top, bottom = max(np.ceil(min(ay, by, cy)), 0.0), min(np.floor(max(ay, by, cy)), height - 1.0)
        if not (left <= right and top <= bottom and min(screen[a, 2], screen[b, 2], screen[c, 2]) > 0):
            continue
        per_area = 1.0 / area
        for y in range(int(top), int(bottom) + 1):
            for x in range(int(left), int(right) + 1):
                share_a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * per_area
                share_b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * per_area
                share_c = 1.0 - share_a - share_b
                if min(share_a, share_b, share_c) > -1e-9:  # The slack leaves no crack along a shared edge.
                    here = 1.0 / (share_a * screen[a, 2] + share_b * screen[b, 2] + share_c * screen[c, 2])
                    if here < depth[y, x]:
                        depth[y, x] = here
                        seen[y, x] = face
