"""What the methods that need no marks share: voxels as points to cluster, and the numbering of regions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.energy.appearance import group_sums
from volseg.methods.inputs import Image, require_amount, sample_indices, spread_of
from volseg.parallel import map_threads
from volseg.volume import LabelMap, Volume

_VOXELS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Features:
    """Points are made a few at a time, so that a large image never holds them all."""

    channels: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, volume: Volume, position: float, extra: np.ndarray | None = None) -> "Features":
        """Position is scaled to `position` times the colours' spread, and `extra` to that spread itself."""
        require_amount("weight of position", position)
        channels, spacing, spread = volume.array, volume.grid.spacing, spread_of(volume.array)
        if extra is not None:
            channels = np.concatenate([channels, extra * np.float32(spread / spread_of(extra))], axis=3)
        extent = ((np.square(volume.grid.shape) - 1) / 12 @ spacing**2) ** 0.5 or 1.0
        return cls(channels, position * spread / extent * spacing * (np.array(volume.grid.shape) > 1))

    @property
    def size(self) -> int:
        return self.channels[..., 0].size

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The points (n, feature) of flat voxel indices."""
        colours = self.channels.reshape(self.size, -1).take(voxels, axis=0).astype(float)
        if not self.steps.any():
            return colours
        indices = np.unravel_index(voxels, self.channels.shape[:3])
        return np.column_stack(
            [colours, *(at * step for at, step in zip(indices, self.steps, strict=True) if step)]
        )

    def sample(self, count: int, random_seed: int) -> np.ndarray:
        return self.at(sample_indices(self.size, count, random_seed))

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, float]:
        """For each voxel the row of the nearest of `centres`, and the sum of the squared distances."""
        from scipy.spatial import KDTree

        tree = KDTree(centres)
        rows = np.empty(self.size, np.int32)

        def assign(start: int) -> float:
            voxels = np.arange(start, min(start + _VOXELS_AT_ONCE, self.size))
            distances, rows[start : start + len(voxels)] = tree.query(self.at(voxels))
            return float((distances**2).sum())

        squares = map_threads(assign, range(0, self.size, _VOXELS_AT_ONCE))
        return rows.reshape(self.channels.shape[:3]), sum(squares)


def numbered_regions(image: Image, labels: np.ndarray) -> tuple[LabelMap, dict[str, Any]]:
    """Labels and their means. 0 is the commonest region on the rim; the rest go from dark to bright."""
    unused = int(labels.max()) + 1
    measured = labels if image.missing is None else np.where(image.missing, unused, labels)
    sums, counts = (totals[:unused] for totals in group_sums(image.array, measured, unused + 1))
    means = sums / np.maximum(counts, 1)[:, None]
    faces = [labels.take([0, -1], axis).ravel() for axis in range(3) if labels.shape[axis] > 1]
    background = np.bincount(np.concatenate(faces or [labels.ravel()])).argmax()
    order = sorted(np.flatnonzero(counts), key=lambda region: (region != background, means[region].sum()))
    values = np.zeros(len(counts), np.uint8)
    values[order] = np.arange(len(order))
    details = {
        "regions": len(order),
        "means": (means[order, 0] if means.shape[1] == 1 else means[order]).tolist(),
    }
    return LabelMap(image.labelled(values[labels]), image.grid), details
