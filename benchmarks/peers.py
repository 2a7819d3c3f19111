"""Other tools' segmentations, each in the seeds' bounding box plus 10%, as 3D Slicer runs Grow from Seeds.

Needs no data of its own.
"""

import hashlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.tasks import Task
from volseg.grid import Box, bounding_box

Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_SCORES = Path(__file__).parents[1] / "build" / "peer-scores"
_LIBRARIES = {
    "growcut": ("itk-core", "itk-growcut"),
    "watershed": ("scikit-image", "scipy"),
    "random_walker": ("scikit-image", "scipy"),
}
_RANDOM_WALKER_VOXELS = 400_000


def working_box(marks: np.ndarray) -> Box:
    margins = ((part, max(3, round(0.1 * (part.stop - part.start)))) for part in bounding_box(marks))
    return tuple(slice(max(0, part.start - margin), part.stop + margin) for part, margin in margins)


def growcut_filter(image: np.ndarray, marks: np.ndarray, spacing: np.ndarray):
    import itk

    intensities, seeds = (itk.image_from_array(array) for array in (image.astype(np.float32), marks.copy()))
    intensities.SetSpacing(spacing[::-1].tolist())
    seeds.SetSpacing(spacing[::-1].tolist())
    grow = itk.FastGrowCut[type(intensities), type(seeds)].New()
    grow.SetInput(intensities)
    grow.SetSeedImage(seeds)
    return grow


def growcut(image: np.ndarray, marks: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    import itk

    grow = growcut_filter(image, marks, spacing)
    grow.Update()
    return itk.array_from_image(grow.GetOutput())


def watershed(image: np.ndarray, marks: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    from skimage.segmentation import watershed

    return watershed(
        ndimage.gaussian_gradient_magnitude(image.astype(np.float32), spacing.min() / spacing), marks
    )


def random_walker(image: np.ndarray, marks: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """On blocks of voxels, since it does not finish at full size."""
    from skimage.measure import block_reduce
    from skimage.segmentation import random_walker

    blocks = np.ones(3, int)
    while (image.shape / blocks).prod() > _RANDOM_WALKER_VOXELS:
        blocks[(spacing * blocks).argmin()] += 1
    padding = [(0, extra) for extra in -np.array(image.shape) % blocks]
    small = block_reduce(np.pad(image.astype(np.float32), padding, "edge"), tuple(blocks), np.mean)
    seeds = block_reduce(marks, tuple(blocks), np.max)
    labels = random_walker(small, seeds, beta=130, spacing=spacing * blocks / spacing.min(), mode="cg_j")
    return labels[
        np.ix_(*(np.arange(size) // block for size, block in zip(image.shape, blocks, strict=True)))
    ]


def peer_dice(peer: Peer, task: Task, marks: np.ndarray) -> float:
    """Peers take minutes, so a score is kept in build/ until an input, a version or this file changes."""
    box = working_box(marks)
    key = hashlib.sha256(Path(__file__).read_bytes())
    key.update(repr([version(library) for library in _LIBRARIES[peer.__name__]]).encode())
    for array in (task.volume.array[box], marks, task.truth, task.spacing):
        key.update(repr((array.shape, array.dtype)).encode() + array.tobytes())
    kept = _SCORES / f"{peer.__name__}-{key.hexdigest()[:16]}"
    if not kept.exists():
        labels = np.zeros_like(marks)
        labels[box] = peer(task.volume.array[box], marks[box], task.spacing)
        _SCORES.mkdir(parents=True, exist_ok=True)
        kept.write_text(str(task.dice(labels)))
    return float(kept.read_text())
