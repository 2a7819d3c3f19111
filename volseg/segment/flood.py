"""A flood that runs down from an object through falling levels, and gives up the basins of other things."""

import numpy as np

from volseg.compiled import kernel
from volseg.energy.paths import padded_steps

OWN, RIVAL, BARRED = 1, 2, 3
_WAITING = 4  # Plus the number of the step by which the flood came.


@kernel(inline="always")
def _enqueue(voxel: int, level: int, ends: np.ndarray, behind: np.ndarray) -> None:
    """Each level has a queue. `ends` (level, 2) are its first and last voxel, and 0 is none."""
    if ends[level, 0]:
        behind[ends[level, 1]] = voxel
    else:
        ends[level, 0] = voxel
    ends[level, 1], behind[voxel] = voxel, 0


@kernel
def _flood(
    levels: np.ndarray,
    claims: np.ndarray,
    reach: int,
    strides: np.ndarray,
    owners: np.ndarray,
    behind: np.ndarray,
) -> None:
    ends, basin = np.zeros((256, 2), np.int64), [0]
    for voxel in range(len(owners)):
        if OWN <= owners[voxel] <= RIVAL:
            _enqueue(voxel, levels[voxel], ends, behind)
    for water in range(255, 0, -1):
        while ends[water, 0]:
            voxel = ends[water, 0]
            ends[water, 0] = behind[voxel]
            is_seed = owners[voxel] < _WAITING
            source = voxel if is_seed else voxel - strides[np.int64(owners[voxel]) - _WAITING]
            owner = owners[source]
            owners[voxel], claimed, done = owner, -1, 0
            behind[voxel] = 0  # Out of its queue, a voxel keeps here its steps from the pass.
            basin.clear()
            basin.append(voxel)
            while done < len(basin):
                here = basin[done]
                done += 1
                if claimed < 0 and claims[here] >= water:
                    claimed = behind[here]
                for k in range(len(strides)):
                    there = here + strides[k]
                    if levels[there] > water and not owners[there]:
                        owners[there], behind[there] = owner, behind[here] + 1
                        basin.append(there)
                    elif levels[there] and not owners[there]:
                        owners[there] = _WAITING + k
                        _enqueue(there, levels[there], ends, behind)
            for turn in range(int(is_seed), len(basin) if claimed >= 0 else 0):
                if behind[basin[turn]] >= claimed - reach:
                    owners[basin[turn]] = RIVAL


def flood(levels: np.ndarray, claims: np.ndarray, owners: np.ndarray, reach: int = 2**31) -> np.ndarray:
    """Spread `OWN` and `RIVAL` over the voxels whose level is not 0, highest first, as a watershed does.

    On crossing a pass, the flood fills the whole basin behind it. That goes to `RIVAL` if one of its `claims`
    is as high as the pass, but for the way in, up to `reach` steps short of the first such claim.
    All arrays are uint8 (z, y, x).
    """
    owners = np.pad(owners, 1)
    behind = np.empty(owners.size, np.int64)  # Only what the flood reaches is ever touched.
    strides = padded_steps(levels.shape, 6)[1]
    _flood(np.pad(levels, 1).ravel(), np.pad(claims, 1).ravel(), reach, strides, owners.ravel(), behind)
    return owners[1:-1, 1:-1, 1:-1]
