"""The size and shape of one region, as IBSI defines them: on its unsmoothed marching-cubes surface."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from volseg.compiled import kernel
from volseg.grid import Grid
from volseg.surface.cubes import cell_loops, crossed_cells

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_MANY_POINTS = 3000  # Past this, it is quicker to find their convex hull than to try their pairs.
_CHORDS = 257


def _triangulations(corners: tuple[int, ...]) -> Iterator[list[tuple[int, ...]]]:
    if len(corners) < 3:
        yield []
    for apex in range(1, len(corners) - 1):
        for left, right in product(_triangulations(corners[: apex + 1]), _triangulations(corners[apex:])):
            yield [*left, *right, (corners[0], corners[apex], corners[-1])]


def _area_vectors(triangles: np.ndarray) -> np.ndarray:
    return np.cross(*np.moveaxis(triangles[..., 1:, :] - triangles[..., :1, :], -2, 0)) / 2


@cache
def _cell_triangles() -> tuple[np.ndarray, np.ndarray]:
    """For each cell code, its triangles' area vectors (256, 5, 3) and their centres' z (256, 5).

    A bent polygon is split so that its area is greatest. That does not depend on how the image is turned, and
    gives IBSI's reference values.
    """
    table = np.zeros((256, 5, 3, 3))
    splits = cache(lambda count: np.array(list(_triangulations(tuple(range(count))))))
    for code in range(1, 255):
        triangles = []
        for loop in cell_loops(code):
            ways = _CORNERS[np.array(loop)].mean(axis=1)[splits(len(loop))]
            triangles += list(ways[np.linalg.norm(_area_vectors(ways), axis=2).sum(axis=1).argmax()])
        table[code, : len(triangles)] = triangles
    return _area_vectors(table), table[..., 0].mean(axis=2)


@kernel
def _vertices(cells: np.ndarray, codes: np.ndarray, plane: int, row: int) -> np.ndarray:
    """The indices (z, y, x) of the surface's vertices, by increasing slice."""
    points, count = np.empty((3 * len(cells), 3), np.float32), 0
    for cell in range(len(cells)):
        z, rest = divmod(cells[cell], plane)
        y, x = divmod(rest, row)
        for axis in range(3):
            if (codes[cell] ^ codes[cell] >> (4 >> axis)) & 1:
                points[count, 0], points[count, 1], points[count, 2] = z - 1, y - 1, x - 1
                points[count, axis] += 0.5
                count += 1
    return points[:count]


@kernel
def _squared_distances(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    out = np.empty(len(points))
    for i in range(len(points)):
        out[i] = (
            (points[i, 0] - origin[0]) ** 2
            + (points[i, 1] - origin[1]) ** 2
            + (points[i, 2] - origin[2]) ** 2
        )
    return out


@kernel
def _possible_ends(points: np.ndarray, at_least: float) -> np.ndarray:
    """The points that may be an end of the longest chord, unless that is shorter than `at_least`."""
    first = points[_squared_distances(points, points[0]).argmax()]
    second = points[_squared_distances(points, first).argmax()]
    known = max(at_least, np.sqrt(_squared_distances(points, second).max()))
    radii = np.sqrt(_squared_distances(points, (first + second) / 2))
    return points[np.flatnonzero(radii + radii.max() >= known * (1 - 1e-9))]


@kernel
def _longest_chord(points: np.ndarray) -> tuple[float, int, int]:
    longest, first, second = 0.0, 0, 0
    for i in range(len(points)):
        squares = _squared_distances(points[i:], points[i])
        if squares.max() > longest:
            longest, first, second = squares.max(), i, i + squares.argmax()
    return np.sqrt(longest), first, second


def _diameter(points: np.ndarray, at_least: float = 0.0) -> tuple[float, np.ndarray]:
    """The greatest distance between two points, and those two."""
    points = _possible_ends(points, at_least)
    if len(points) > _MANY_POINTS:
        from scipy.spatial import ConvexHull

        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    length, first, second = _longest_chord(points)
    return length, points[[first, second]] if len(points) else points


def _perpendicular(section: np.ndarray, steps: np.ndarray, direction: np.ndarray) -> float:
    """The longest span of a slice's outline across a unit `direction`. `steps` (2, 3) are its axes."""
    from contourpy import contour_generator

    loops = contour_generator(z=np.pad(section, 1)).lines(0.5)
    ends = np.concatenate([np.stack([loop[:-1], loop[1:]]) for loop in loops], axis=1)[..., ::-1] @ steps
    across = np.cross(np.cross(*steps), direction)
    u, v = ends @ direction, ends @ across / np.linalg.norm(across)
    # The span changes linearly between vertices, so it is greatest at one.
    places = np.unique(u) if u.shape[1] <= _CHORDS else np.linspace(u.min(), u.max(), _CHORDS)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (places[:, None] - u[0]) / (u[1] - u[0])
        crossed, heights = np.abs(shares - 0.5) <= 0.5 + 1e-9, v[0] + shares * (v[1] - v[0])
    spans = heights.max(axis=1, where=crossed, initial=-np.inf) - heights.min(
        axis=1, where=crossed, initial=np.inf
    )
    return float(spans.max())


def _axial_diameters(mask: np.ndarray, steps: np.ndarray, vertices: np.ndarray) -> tuple[float, float]:
    """RECIST's pair: the longest diameter in any slice along axis 0, and the longest across it."""
    outline = vertices[vertices[:, 0] % 1 == 0]
    sections = np.split(outline, np.flatnonzero(np.diff(outline[:, 0])) + 1)
    longest, ties = 0.0, []
    for section in sorted(sections, key=len, reverse=True):
        length, ends = _diameter(section @ steps, longest)
        if length > longest * (1 + 1e-9):
            longest, ties = length, []
        if length >= longest * (1 - 1e-9):
            ties.append((int(section[0, 0]), (ends[1] - ends[0]) / length))
    # Of slices with one diameter, the largest counts.
    index, direction = max(ties, key=lambda tie: np.count_nonzero(mask[tie[0]]))
    return longest, _perpendicular(mask[index], steps[1:], direction)


@kernel
def _moments(mask: np.ndarray) -> np.ndarray:
    """The sums of the products of z, y, x and 1 over a mask's voxels."""
    sums = np.zeros((4, 4))
    for z in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            count = xs = squares = 0
            line = mask[z, y]
            for x in range(len(line)):
                count, xs, squares = count + line[x], xs + line[x] * x, squares + line[x] * x * x
            totals = (z * count, y * count, xs, count)
            for i in range(4):
                sums[0, i] += z * totals[i]
                sums[1, i] += y * totals[i]
                sums[3, i] += totals[i]
            sums[2, 2] += squares
    sums[2, 0], sums[2, 1], sums[2, 3] = sums[0, 2], sums[1, 2], sums[3, 2]
    return sums


def _area_and_volume(
    cells: np.ndarray, codes: np.ndarray, plane: int, steps: np.ndarray
) -> tuple[float, float]:
    vectors, heights = _cell_triangles()
    scale, counts = abs(np.linalg.det(steps)), np.bincount(codes, minlength=256)
    area = counts @ np.linalg.norm(vectors @ np.linalg.inv(steps).T, axis=2).sum(axis=1) * scale
    # The divergence theorem, along z.
    volume = counts @ (vectors[..., 0] * heights).sum(axis=1) + vectors[..., 0].sum(axis=1)[codes] @ (
        cells // plane
    )
    return float(area), float(abs(volume) * scale)


def measure_shape(mask: np.ndarray, grid: Grid, is_picture: bool, unit: str) -> dict[str, float | None]:
    """The shape columns of a boolean mask on `grid`. Lengths are named for `unit`, "mm" or "px"."""
    axial = 0 if is_picture or not grid.is_oriented else int(np.abs(grid.direction[2, ::-1]).argmax())
    order = [axial, *(axis for axis in range(3) if axis != axial)]
    mask, steps = np.ascontiguousarray(mask.transpose(order)), grid.world_from_index[:3, order].T
    row, plane = mask.shape[2] + 2, (mask.shape[1] + 2) * (mask.shape[2] + 2)
    cells, codes = crossed_cells(mask, lambda voxels: voxels)
    vertices, sums = _vertices(cells, codes, plane, row), _moments(mask)
    count, centre = sums[3, 3], sums[3, :3] / sums[3, 3]
    covariance = steps.T @ (sums[:3, :3] - count * np.outer(centre, centre)) @ steps / max(count - 1, 1)
    least, minor, major = 4 * np.sqrt(np.linalg.eigvalsh(covariance).clip(0))
    longest, across = _axial_diameters(mask, steps, vertices)
    lengths = {
        "diameter": longest if is_picture else _diameter(vertices @ steps)[0],
        "axial_diameter": longest,
        "axial_perpendicular": across,
        "major_axis": major,
        "minor_axis": minor,
        "least_axis": least,
    } | dict(zip(("centroid_x", "centroid_y", "centroid_z"), grid.origin + centre @ steps, strict=True))
    figures: dict[str, float | None] = {f"{name}_{unit}": float(length) for name, length in lengths.items()}
    if is_picture:
        return figures | {f"least_axis_{unit}": None, f"centroid_z_{unit}": None}
    area, volume = _area_and_volume(cells, codes, plane, steps)
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    return figures | {"sphericity": sphericity, f"ibsi_area_{unit}2": area, f"ibsi_volume_{unit}3": volume}
