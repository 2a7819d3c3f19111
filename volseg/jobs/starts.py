"""The methods of `volseg segment` that start from labels in a file. Their parameters are its options."""

from dataclasses import replace

from volseg.energy.result import Result
from volseg.io.atomic import PathLike
from volseg.io.labels import read_labels
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.volume import Volume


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
