"""The labels that a session starts with: the default ones, or those of loaded seeds or a mask."""

import itertools

import numpy as np
from scipy import ndimage

from volseg.seeds import Seeds
from volseg.viewer.editor.journal import Label
from volseg.volume import MAX_LABEL, LabelMap, Volume

BACKGROUND = Label("background", (92, 160, 255))
# None is close to the background's blue.
PALETTE = [(245, 112, 93), (250, 204, 70), (96, 214, 140), (205, 130, 245), (255, 150, 200), (90, 220, 215)]

_BACKGROUND_VALUE = 255  # Leaves 1, 2, 3... for the objects.
_SHELL_VOXELS = 4

FIRST_LABELS = {1: Label("object", PALETTE[0]), _BACKGROUND_VALUE: BACKGROUND}


def _free_background_value(labels: LabelMap) -> int:
    candidates = itertools.chain(range(_BACKGROUND_VALUE, 0, -1), range(_BACKGROUND_VALUE, MAX_LABEL))
    taken = {*labels.counts, *labels.names}
    return next(value for value in candidates if value not in taken)


def seeds_holding(result: LabelMap) -> Seeds:
    """The seeds that release 0.1 made of a mask to mend, by which its journals know that mask."""
    array, background = result.array.astype(np.uint16), _free_background_value(result)
    is_object = array != 0
    array[ndimage.maximum_filter(is_object, 2 * _SHELL_VOXELS + 1) & ~is_object] = background
    return Seeds(
        array, result.grid, {**result.names, background: BACKGROUND.name}, result.colours, background
    )


def _is_background(name: str) -> bool:
    return name.strip().casefold() == BACKGROUND.name


def _background_of(seeds: Seeds, image: Volume | None) -> int:
    """Strokes may lack the background so far, but a finished mask is refused."""
    if (stated := seeds.stated_background) is not None and (
        len(seeds.counts) < 2 or stated not in seeds.counts
    ):
        return stated
    if len(seeds.counts) > 1 or seeds.background is not None:
        return seeds.choose_background(image)[0]
    seeds.require_strokes(image)
    return _free_background_value(seeds)


def labels_of(given: LabelMap, image: Volume | None = None) -> dict[int, Label]:
    """The list of labels for seeds or a mask: at least one object, and the background."""
    background = _background_of(given, image) if isinstance(given, Seeds) else _free_background_value(given)
    labels = {}
    for position, value in enumerate(sorted({*given.counts, *given.names} - {0, background})):
        name = f"label {value}" if _is_background(given.name_of(value)) else given.name_of(value)
        colour = PALETTE[position % len(PALETTE)] if isinstance(given, Seeds) else given.colour_of(value)
        labels[value] = Label(name, given.colours.get(value, colour))
    if not labels:
        labels[2 if background == 1 else 1] = FIRST_LABELS[1]
    return labels | {background: BACKGROUND}
