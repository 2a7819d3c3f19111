"""Analytic shapes with seeds, whose true labels are known."""

import numpy as np

import volseg as vs


def ball(grid, centre, radius):
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points - centre, axis=-1) < radius


def dice(found, true):
    return 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))


def noise(shape, level, random_seed=0):
    return np.random.default_rng(random_seed).normal(0, level, shape).astype(np.float32)


def ring(grid, centre, radius):
    """A loop on the axial slice through `centre`."""
    loop = ball(grid, centre, radius + 1) & ~ball(grid, centre, radius)
    loop[np.arange(grid.shape[0]) != round(grid.to_index(centre)[0])] = False
    return loop


def noisy_ball(spacing=(1, 1, 1), contrast=100, level=15):
    """A ball of radius 14 mm with a lobe, one stroke inside (1) and one loop outside (2)."""
    grid = vs.Grid.regular(np.array([48, 52, 56]) // spacing, spacing)
    centre = (27, 25, 24)
    truth = ball(grid, centre, 14) | ball(grid, (36, 30, 29), 8)
    marks = np.zeros(grid.shape, np.uint8)
    z, y, x = np.rint(grid.to_index(centre)).astype(int)
    marks[z, y, x - 7 : x + 7] = 1
    marks[ring(grid, centre, 21)] = 2
    return vs.Volume(contrast * truth + noise(grid.shape, level), grid), vs.Seeds(marks, grid), truth


def three_objects():
    """Two balls that touch and one apart, marked 2, 5 and 300; the background is 7."""
    grid = vs.Grid.regular((30, 44, 72))
    truth, marks = np.zeros((2, *grid.shape), np.uint16)
    image = noise(grid.shape, 6)
    for value, x, brightness in ((2, 16, 60), (5, 31, 130), (300, 57, -70)):
        inside = ball(grid, (x, 22, 15), 10)
        truth[inside], marks[15, 18:27, x] = value, value
        image[inside] = brightness + noise(inside.sum(), 6, value)
    marks[15, [4, 40], 2:70] = marks[15, 4:40, [2, 44, 70]] = 7
    return vs.Volume(image, grid), vs.Seeds(marks, grid, {5: "kidney", 7: "rest"}, {5: (1, 2, 3)}), truth
