"""Segmentation of a volume from seeds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.cut import crofton_weights, forward_offsets, minimise_potts
from volseg.grid import bounding_box
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.segment.geodesic import Metric
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True)
class Suggestion:
    """A place where another stroke would help."""

    index: tuple[int, ...]
    position: tuple[float, ...]
    doubt_ml: float


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: LabelMap
    energy_parts: dict[str, float]
    background: int
    background_reason: str
    _doubt: np.ndarray

    @property
    def energy(self) -> float:
        return sum(self.energy_parts.values())

    def suggest_strokes(self, count: int = 3) -> list[Suggestion]:
        grid = self.labels.grid
        index = tuple(map(int, np.unravel_index(self._doubt.argmax(), grid.shape)))
        doubt = float(self._doubt.sum()) * grid.voxel_volume / 1000
        return [Suggestion(index, tuple(grid.to_world(index).tolist()), doubt)][:count]


class Segmenter:
    def __init__(
        self, volume: Any, *, connectivity: int | None = None, solver: str = "grid", within: Any = None
    ) -> None:
        self._volume = Volume.of(volume)
        self._offsets = np.array(forward_offsets(connectivity or 6))
        self._solver = solver
        self._within = None if within is None else LabelMap.of(within, self._volume.grid).array != 0

    def update(self, seeds: Any) -> Segmentation:
        grid = self._volume.grid
        seeds = Seeds.of(seeds, grid)
        background, reason = seeds.choose_background()
        box = bounding_box(seeds.array)
        marks, image = seeds.array[box], self._volume.channels[box].astype(np.float32)
        values = [background, *(value for value in seeds.counts if value != background)]
        with stage("distances"):
            objects = image[(marks != 0) & (marks != background)]
            scale = np.maximum(2 * objects.std(axis=0), 1e-3 * image.std() + 1e-12)
            features = np.moveaxis(np.arcsinh((image - np.median(objects, axis=0)) / scale), -1, 0)
            size = np.mean(grid.spacing * marks.shape) / 3
            metric = Metric(np.ascontiguousarray(features), grid.spacing / size)
            distances = np.stack([metric.distance_from(marks == value) for value in values])
            costs = distances / distances.sum(axis=0)
            doubt = np.zeros(grid.shape, np.float32)
            doubt[box] = costs.min(axis=0)
            for label, value in enumerate(values):
                costs[label][(marks != 0) & (marks != value)] = 1000
            if self._within is not None:
                costs[1:, ~self._within[box]] = 2000
        with stage("cut"):
            weights = np.zeros((len(self._offsets), *marks.shape), np.float32)
            weights += (0.02 * crofton_weights(self._offsets, np.ones(3)))[:, None, None, None]
            chosen = minimise_potts(costs, weights, self._offsets, solver=self._solver)
        labels = np.zeros_like(seeds.array)
        labels[box] = np.array([0, *values[1:]])[chosen]
        names, colours = (
            {k: v for k, v in table.items() if k != background} for table in (seeds.names, seeds.colours)
        )
        parts = {"regions": float(np.take_along_axis(costs, chosen[None].astype(int), 0).sum())}
        return Segmentation(LabelMap(labels, grid, names, colours), parts, background, reason, doubt)


def segment_volume(
    volume: Any, seeds: Any, *, connectivity: int | None = None, solver: str = "grid", within: Any = None
) -> Segmentation:
    return Segmenter(volume, connectivity=connectivity, solver=solver, within=within).update(seeds)
