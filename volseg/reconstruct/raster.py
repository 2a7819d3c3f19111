"""Draws meshes as a camera sees them, with no OpenGL. Lens distortion is ignored: undistort views first."""

import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.mesh import Mesh


def render_depth(mesh: Mesh, camera: Camera) -> np.ndarray:
    """Depth along the camera's axis at each pixel centre: float32 (height, width), infinite off the mesh."""
    return render_faces(mesh, camera)[0]


def render_faces(mesh: Mesh, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """`render_depth`, and the index of the face seen at each pixel (-1 off the mesh)."""
    depth = np.full((camera.height, camera.width), np.inf, np.float32)
    seen = np.full(depth.shape, -1, np.int32)
    screen = _to_screen(np.ascontiguousarray(mesh.vertices, np.float64), camera.projection)
    _draw_faces(screen, np.ascontiguousarray(mesh.faces), depth, seen)
    return depth, seen


@kernel
def _to_screen(vertices: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Pixel x, y and the reciprocal of depth, which is linear across a face's picture."""
    screen = np.empty((len(vertices), 3))
    for index in range(len(vertices)):
        x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        nearness = 1.0 / (
            projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3]
        )
        for axis in range(2):
            scaled = projection[axis, 0] * x + projection[axis, 1] * y + projection[axis, 2] * z
            screen[index, axis] = (scaled + projection[axis, 3]) * nearness
        screen[index, 2] = nearness
    return screen


@kernel
def _draw_faces(screen: np.ndarray, faces: np.ndarray, depth: np.ndarray, seen: np.ndarray) -> None:
    height, width = depth.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by, cx, cy = (
            screen[a, 0],
            screen[a, 1],
            screen[b, 0],
            screen[b, 1],
            screen[c, 0],
            screen[c, 1],
        )
        left, right = max(np.ceil(min(ax, bx, cx)), 0.0), min(np.floor(max(ax, bx, cx)), width - 1.0)
        top, bottom = max(np.ceil(min(ay, by, cy)), 0.0), min(np.floor(max(ay, by, cy)), height - 1.0)
        if not (left <= right and top <= bottom and min(screen[a, 2], screen[b, 2], screen[c, 2]) > 0):
            continue
        per_area = 1.0 / ((bx - ax) * (cy - ay) - (by - ay) * (cx - ax))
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
