"""The methods of `volseg segment` that start from labels in a file. Their parameters are its options."""

from dataclasses import replace

import numpy as np

from volseg.energy.result import Result
from volseg.io.atomic import PathLike
from volseg.io.labels import read_labels
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume


def mend(volume: Volume, mend: PathLike, seeds: Seeds) -> Result:
    from volseg.segment.mending import mend_labels

    with stage("read"):
        labels = read_labels(mend, volume.grid)
    return mend_labels(volume, labels, seeds)


def outlines(volume: Volume, outlines: PathLike) -> Result:
    from volseg.segment.outlines import fill_slices

    with stage("read"):
        drawn = read_labels(outlines, volume.grid)
    result = fill_slices(volume, drawn)
    place = result.details["next_slice"]
    # The command counts axes as x, y, z, so a number would mislead.
    return replace(result, details={"next_slice": place | {"axis": "zyx"[place["axis"]]}})


def carry(volume: Volume, from_: PathLike, from_image: Volume) -> Result:
    from volseg.segment.carrying import carry_labels

    with stage("read"):
        labels = read_labels(from_, from_image.grid)
    return carry_labels(volume, labels, from_image)


def carry_frames(
    frames: list[Volume], from_: PathLike, from_image: Volume | None, frame: int
) -> list[LabelMap]:
    """Labels for all `frames`, from those of one `frame`, or of another image that is first carried to it."""
    from volseg.segment.carrying import carry_through

    if from_image is None:
        return carry_through(frames, read_labels(from_, frames[frame].grid), frame=frame)
    twins = (number for number, each in enumerate(frames) if np.array_equal(each.array, from_image.array))
    if (twin := next(twins, None)) is not None:
        return carry_through(frames, read_labels(from_, from_image.grid).array, frame=twin)
    return carry_through(frames, carry(frames[frame], from_, from_image).labels, frame=frame)
