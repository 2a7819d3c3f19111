"""The size and shape of one region, as IBSI defines them: on its unsmoothed marching-cubes surface."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.grid import Grid
from volseg.surface.cubes import cell_loops, crossed_cells

_CORNERS = np.array(list(product((0, 1), repeat=3)))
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
def _outer_vertices(
    cells: np.ndarray, codes: np.ndarray, plane: int, row: int, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The surface's first and last vertex in each line along x, as only they can end a diameter.

    Gives their positions from the first voxel, and each one's slice in order, or -1 if it is between two.
    """
    most = 6 * min(len(cells), cells[-1] // row + 1)
    points, slices, count = np.empty((most, 3)), np.empty(most, np.int64), 0
    ends, line = np.full((3, 2), -1), cells[0] // row
    for cell in range(len(cells) + 1):
        if cell == len(cells) or cells[cell] >= (line + 1) * row:
            z, y = divmod(line, plane // row)
            for axis in range(3):
                for end in range(2 if ends[axis, 0] >= 0 else 0):
                    at = (
                        z - 1 + (axis == 0) / 2,
                        y - 1 + (axis == 1) / 2,
                        ends[axis, end] - 1 + (axis == 2) / 2,
                    )
                    for i in range(3):
                        points[count, i] = at[0] * steps[0, i] + at[1] * steps[1, i] + at[2] * steps[2, i]
                    slices[count], count = z - 1 if axis else -1, count + 1
                ends[axis, 0] = -1
            if cell == len(cells):
                break
            line = cells[cell] // row
        for axis in range(3):
            if (codes[cell] ^ codes[cell] >> (4 >> axis)) & 1:
                ends[axis, 1] = cells[cell] - line * row
                if ends[axis, 0] < 0:
                    ends[axis, 0] = ends[axis, 1]
    return points[:count], slices[:count]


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
def _longest_chord(points: np.ndarray) -> tuple[float, int, int]:
    """The greatest distance between two points, and which they are.

    Two points are no farther apart than their distances from a centre add up to, which rules out most pairs.
    """
    first = _squared_distances(points, points[0]).argmax()
    second = _squared_distances(points, points[first]).argmax()
    longest = np.sqrt(((points[first] - points[second]) ** 2).sum())
    radii = np.sqrt(_squared_distances(points, (points[first] + points[second]) / 2))
    order = np.flatnonzero(radii + radii.max() > longest)
    order = order[np.argsort(-radii[order])]
    xs, ys, zs, radii = points[order, 0], points[order, 1], points[order, 2], radii[order]
    end = len(order)
    for i in range(len(order)):
        while end > i and radii[i] + radii[end - 1] <= longest:
            end -= 1
        x, y, z, limit, beaten = xs[i], ys[i], zs[i], longest**2, False
        for j in range(np.uint64(i), np.uint64(max(i, end))):  # Vectorised, as it only looks.
            beaten |= (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2 > limit * (1 + 1e-12)
        if beaten:
            squares = _squared_distances(points, points[order[i]])
            longest, first, second = np.sqrt(squares.max()), order[i], squares.argmax()
    return longest, first, second


@kernel
def _longest_chords(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """That of each group of points, as a vector."""
    chords = np.empty((len(starts) - 1, 3))
    for group in range(len(chords)):
        own = points[starts[group] : starts[group + 1]]
        _, first, second = _longest_chord(own)
        for i in range(3):
            chords[group, i] = own[second, i] - own[first, i]
    return chords


def _perpendicular(section: np.ndarray, steps: np.ndarray, direction: np.ndarray) -> float:
    """The longest span of a slice's outline across a unit `direction`. `steps` (2, 3) are its axes."""
    from contourpy import contour_generator

    loops = map(np.asarray, contour_generator(z=np.pad(section, 1)).lines(0.5))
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


def _axial_diameters(
    section: Callable[[Any], np.ndarray], steps: np.ndarray, points: np.ndarray, slices: np.ndarray
) -> tuple[float, float]:
    """RECIST's pair: the longest diameter in any slice along axis 0, and the longest across it."""
    points, slices = points[slices >= 0], slices[slices >= 0]
    starts = np.flatnonzero(np.diff(slices, prepend=-1, append=-1))
    chords = _longest_chords(points, starts)
    lengths = np.linalg.norm(chords, axis=1)
    # Of slices with one diameter, the largest counts.
    ties = np.flatnonzero(lengths >= lengths.max() * (1 - 1e-9))
    best = max(ties, key=lambda tie: np.count_nonzero(section(slices[starts[tie]])))
    return lengths[best], _perpendicular(
        section(slices[starts[best]]), steps[1:], chords[best] / lengths[best]
    )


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


def _area_and_volume(counts: np.ndarray, levels: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """From each cell code's number of cells, and the sum of their z."""
    vectors, heights = _cell_triangles()
    scale = abs(np.linalg.det(steps))
    area = counts @ np.linalg.norm(vectors @ np.linalg.inv(steps).T, axis=2).sum(axis=1) * scale
    # The divergence theorem, along z.
    volume = (vectors[..., 0] * (counts[:, None] * heights + levels[:, None])).sum()
    return float(area), float(abs(volume) * scale)


def axes_of(grid: Grid, is_picture: bool) -> tuple[list[int], np.ndarray]:
    """The array's axes with the axial one first, and a step along each in the world."""
    axial = 0 if is_picture or not grid.is_oriented else int(np.abs(grid.direction[2, ::-1]).argmax())
    order = [axial, *(axis for axis in range(3) if axis != axial)]
    return order, grid.world_from_index[:3, order].T.copy()


def shape_sums(mask: np.ndarray, steps: np.ndarray, own: slice) -> dict[str, np.ndarray]:
    """What the slices `own` of a region add to its shape. `mask` holds them, and the next if there is one."""
    row, plane = mask.shape[2] + 2, (mask.shape[1] + 2) * (mask.shape[2] + 2)
    cells, codes = crossed_cells(mask, lambda voxels: voxels)
    kept = slice(*np.searchsorted(cells, [plane * bool(own.start), plane * (own.stop - own.start + 1)]))
    cells, codes, shift = cells[kept], codes[kept], np.eye(4)
    points, slices = (
        _outer_vertices(cells, codes, plane, row, steps) if len(cells) else (np.zeros((0, 3)), cells)
    )
    shift[0, 3] = own.start
    return {
        "points": points + own.start * steps[0],
        "slices": slices + own.start * (slices >= 0),
        "moments": shift @ _moments(mask[: own.stop - own.start]) @ shift.T,
        "counts": np.bincount(codes, minlength=256),
        "levels": np.bincount(codes, cells // plane + own.start, 256),
    }


def measure_shape(mask: np.ndarray, grid: Grid, is_picture: bool, unit: str) -> dict[str, float | None]:
    """The shape columns of a boolean mask on `grid`. Lengths are named for `unit`, "mm" or "px"."""
    order, steps = axes_of(grid, is_picture)
    mask = np.ascontiguousarray(mask.transpose(order))
    return shape_columns(
        shape_sums(mask, steps, slice(0, len(mask))), mask.__getitem__, grid, is_picture, unit
    )


def shape_columns(
    totals: dict[str, np.ndarray],
    section: Callable[[int], np.ndarray],
    grid: Grid,
    is_picture: bool,
    unit: str,
) -> dict[str, float | None]:
    """The same from a region's `shape_sums`. `section` gives its mask in one axial slice."""
    steps, points, slices, sums = (
        axes_of(grid, is_picture)[1],
        totals["points"],
        totals["slices"],
        totals["moments"],
    )
    count, centre = sums[3, 3], sums[3, :3] / sums[3, 3]
    covariance = steps.T @ (sums[:3, :3] - count * np.outer(centre, centre)) @ steps / max(count - 1, 1)
    least, minor, major = 4 * np.sqrt(np.linalg.eigvalsh(covariance).clip(0))
    longest, across = _axial_diameters(section, steps, points, slices)
    lengths = {
        "diameter": longest if is_picture else _longest_chord(points)[0],
        "axial_diameter": longest,
        "axial_perpendicular": across,
        "major_axis": major,
        "minor_axis": minor,
        "least_axis": least,
    } | dict(zip(("centroid_x", "centroid_y", "centroid_z"), grid.origin + centre @ steps, strict=True))
    figures: dict[str, float | None] = {f"{name}_{unit}": float(length) for name, length in lengths.items()}
    if is_picture:
        return figures | {f"least_axis_{unit}": None, f"centroid_z_{unit}": None}
    area, volume = _area_and_volume(totals["counts"], totals["levels"], steps)
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    return figures | {"sphericity": sphericity, f"ibsi_area_{unit}2": area, f"ibsi_volume_{unit}3": volume}
