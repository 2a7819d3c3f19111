"""One thing in a scene that can be listed, hidden and faded."""

from typing import Any

import numpy as np

from volseg.volume import Colour

_SAMPLES = 5000


class Layer:
    def __init__(self, name: str, colour: Colour, actors: list[Any]) -> None:
        self.name, self.colour, self.actors = name, colour, actors
        self._visible = True

    @property
    def summary(self) -> str:
        """The layer's measurements, in a line."""
        raise NotImplementedError

    def sample_points(self) -> np.ndarray:
        """Enough of the layer's points to frame it by."""
        clouds = (actor.mapper.dataset.points for actor in self.actors)
        return np.concatenate([points[:: len(points) // _SAMPLES + 1] for points in clouds]).astype(float)

    @property
    def visible(self) -> bool:
        return self._visible

    @visible.setter
    def visible(self, visible: bool) -> None:
        self._visible = visible
        for actor in self.actors:
            actor.SetVisibility(visible)

    @property
    def opacity(self) -> float:
        return self.actors[0].GetProperty().GetOpacity()

    @opacity.setter
    def opacity(self, opacity: float) -> None:
        for actor in self.actors:
            actor.GetProperty().SetOpacity(opacity)
