"""What every method returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from volseg.volume import LabelMap


@dataclass(frozen=True)
class Suggestion:
    """A doubtful patch of an outline, where another stroke would help.

    Attributes
    ----------
    index
        The array index (z, y, x) of its middle.
    position
        The same point in the world (x, y, z), in millimetres.
    doubt_ml
        The volume that is in doubt there.
    """

    index: tuple[int, ...]
    position: tuple[float, ...]
    doubt_ml: float


@dataclass(frozen=True, eq=False)
class Result:
    """Labels, and how a method came to them.

    Attributes
    ----------
    labels
        On the image's grid, (z, y, x); 0 is the background.
    energy_parts
        The terms of the labels' energy, by name.
    energies
        The energy after each round of an iterated method.
    details
        Plain values that the method found or chose, such as its threshold or the regions' means.
    background, background_reason
        The seeds' value that was taken as the background, and why. `None` if the method took none.
    suggester
        What `suggest_strokes` calls, if the method can tell where it is in doubt.
    """

    labels: LabelMap
    energy_parts: dict[str, float]
    energies: list[float] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    background: int | None = None
    background_reason: str | None = None
    suggester: Callable[[int], list[Suggestion]] | None = field(default=None, repr=False)

    @property
    def energy(self) -> float:
        """The sum of `energy_parts`."""
        return sum(self.energy_parts.values())

    def suggest_strokes(self, count: int = 3) -> list[Suggestion]:
        """Where another stroke would help most.

        Parameters
        ----------
        count
            The most places to name.

        Returns
        -------
        list of Suggestion
            The best first. Empty if the method cannot tell.
        """
        return self.suggester(count) if self.suggester else []
