"""Small images with known regions, and energies worked out the slow way."""

import itertools

import numpy as np


def ball(shape, radius, centre=None):
    centre = (np.array(shape) - 1) / 2 if centre is None else centre
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) < radius


def painted(regions, colours, noise, seed=0):
    image = np.array(colours, float)[regions.astype(int)]
    return image + np.random.default_rng(seed).normal(0, noise, image.shape)


def four_regions(size=64):
    regions = np.zeros((size, size), int)
    regions[ball(regions.shape, 0.2 * size, (0.3 * size, 0.3 * size))] = 1
    regions[ball(regions.shape, 0.15 * size, (0.7 * size, 0.75 * size))] = 2
    regions[int(0.65 * size) : int(0.9 * size), size // 10 : int(0.45 * size)] = 3
    return regions


def agreement(labels, regions):
    """The share of voxels that agree, under the best renumbering."""
    labels, regions = labels.ravel().astype(int), regions.ravel().astype(int)
    count = max(labels.max(), regions.max()) + 1
    return max((np.array(order)[labels] == regions).mean() for order in itertools.permutations(range(count)))


def labellings(shape):
    """Every binary labelling, as (labelling, y, x)."""
    return np.array(list(itertools.product((0, 1), repeat=int(np.prod(shape))))).reshape(-1, *shape)


def cut_cost(labels, down=1.0, across=1.0):
    """For each labelling, the weight of the 4-connected edges that it cuts."""
    return sum(
        (np.abs(np.diff(labels, axis=axis)) * weights).sum(axis=(-2, -1))
        for axis, weights in ((-2, down), (-1, across))
    )


def length(labels):
    """By Cauchy and Crofton, with 4 neighbours."""
    return np.pi / 4 * cut_cost(labels)


def contrast(image):
    """The weights down and across a grey picture."""
    down, across = np.diff(image, axis=0) ** 2, np.diff(image, axis=1) ** 2
    variance = np.r_[down.ravel(), across.ravel()].mean()
    return np.exp(-down / 2 / variance), np.exp(-across / 2 / variance)
