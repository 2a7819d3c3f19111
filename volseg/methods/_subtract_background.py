"""Background subtraction, tidied by a cut."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.boundary import Boundary
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.methods.inputs import Image, sample_rows
from volseg.methods.votes import cut_by_votes, otsu_level, range_votes
from volseg.progress import stage
from volseg.resample import locate
from volseg.volume import LabelMap

_SAMPLES = 100_000
_UNCHANGED_VOTE = 2.0  # That of a voxel with no difference. No vote exceeds it, so specks go, however bright.


def _level_of_change(distances: np.ndarray) -> float:
    """Well above the usual difference of the voxels that have not changed."""
    sample = sample_rows(distances.reshape(-1, 1), _SAMPLES)
    level = split = otsu_level(sample)
    for _ in range(3):  # If there is no object, Otsu's level lies within the noise, and must climb out of it.
        level = max(3 * float(np.median(sample[sample <= level])), split / 5, 1e-30)
    return level


def subtract_background(
    image: Any,
    reference: Any,
    level: float | None = None,
    *,
    smoothness: float = 1.0,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    solver: str = "grid",
) -> Result:
    """Label what differs from a view of the same scene without the object.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    reference
        That view, on the same grid and with the same channels.
    level
        The least distance in colour that counts as a change. By default it is set from the noise.
    smoothness
        The cost of one voxel's side of outline. A voxel's vote is at most 2.
    spacing
        The voxel size of a plain array, in its axis order.
    connectivity
        6, 18 or 26 neighbours; in a picture 4 or 8. The default is 6 (8).
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.

    Returns
    -------
    Result
        Labels (z, y, x) of 0 and 1. `details` has the `level`.
    """
    with stage("difference"):
        volume = Image.read(image, spacing)
        grid, empty = volume.grid, Image.read(reference, None, volume.array[..., 0])
        is_placed = isinstance(reference, np.ndarray) or locate(empty.grid, grid, "the reference").matches(
            grid
        )
        if empty.array.shape != volume.array.shape or not is_placed:
            raise InputError(
                f"The image ({grid}) and the reference ({empty.grid}) are on different grids, or differ in "
                "their channels. Save both in the same way."
            )
        known, difference = (
            empty.labelled(volume.labelled(np.ones(grid.shape, bool))),
            volume.array - empty.array,
        )
        distances = np.sqrt(np.einsum("...c,...c", difference, difference))
        if level is None:
            level = _level_of_change(distances[known] if known.any() else distances)
        elif not isinstance(level, int | float | np.number) or not 0 < level < np.inf:
            raise InputError(f"The level of difference must be one positive number, not {level}.")
        votes = range_votes(
            distances, level, np.inf, level / _UNCHANGED_VOTE, _UNCHANGED_VOTE / 2, is_clean=False
        )
        np.minimum(votes, _UNCHANGED_VOTE, out=votes)[~known] = -np.inf
    labels, parts = cut_by_votes(votes, Boundary.of(grid, smoothness, connectivity), solver)
    return Result(LabelMap(labels, grid), parts, details={"level": float(level)})
