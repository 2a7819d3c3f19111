"""Which labels to mesh."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volseg.errors import InputError
from volseg.surface.extents import label_extents
from volseg.volume import LabelMap


def select_labels(labels: LabelMap, wanted: Sequence[str], *, merge: bool = False) -> LabelMap:
    """Only the labels whose value or name is `wanted` (all, if none is). `merge` gives them one value."""
    if not wanted and not merge:
        return labels
    present = list(label_extents(labels.array))
    chosen = [] if wanted else present
    for text in wanted:
        key = text.strip().casefold()
        matches = [
            value for value in present if key in (str(value), labels.name_of(value).strip().casefold())
        ]
        if not matches:
            listed = ", ".join(f"{value} ({labels.name_of(value)})" for value in present)
            raise InputError(f"There is no label {text}. Choose from: {listed or 'none'}.")
        chosen += matches
    renamed = np.zeros(np.iinfo(labels.array.dtype).max + 1, labels.array.dtype)
    renamed[chosen] = chosen[:1] if merge else chosen
    names = {chosen[0]: "merged labels"} if merge and len(chosen) > 1 else labels.names
    return replace(labels, array=renamed[labels.array], names=names)
