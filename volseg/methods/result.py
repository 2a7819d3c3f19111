"""What the methods return."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from volseg.appearance import group_sums
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True, eq=False)
class Result:
    """`labels`, and the terms of their energy.

    `energies` has the energy after each round of an iterated method. `details` holds plain values that the
    method found or chose, such as its threshold or the regions' means.
    """

    labels: LabelMap
    energy_parts: dict[str, float]
    energies: list[float] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def energy(self) -> float:
        return sum(self.energy_parts.values())


def numbered_regions(volume: Volume, labels: np.ndarray) -> tuple[LabelMap, dict[str, Any]]:
    """Labels and their means. 0 is the commonest region on the rim; the rest go from dark to bright."""
    sums, counts = group_sums(volume.array, labels, int(labels.max()) + 1)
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
    return LabelMap(values[labels], volume.grid), details


def seeded_labels(labels: np.ndarray, objects: list[int], seeds: Seeds) -> LabelMap:
    """Labels 1, 2 and so on become the seeds' `objects`, with their names and colours."""
    return seeds.as_labels(np.array([0, *objects], seeds.array.dtype)[labels], seeds.grid, objects)
