"""Seams and video loops, from files to files."""

from collections.abc import Sequence
from typing import Any

from volseg.io.atomic import PathLike, output_group
from volseg.io.formats import check_image_path
from volseg.io.labels import check_labels_path, write_labels
from volseg.io.seeds import read_seeds
from volseg.io.videos import check_video_path, read_video, write_video
from volseg.io.volumes import read_volume, write_volume
from volseg.methods import join_images, loop_video
from volseg.progress import stage


def join_files(
    first: PathLike,
    second: PathLike,
    output: PathLike,
    *,
    offset: Sequence[float] | None = None,
    seeds: PathLike | None = None,
    sources: PathLike | None = None,
) -> dict[str, Any]:
    """Do what `volseg seam` does. Either every output appears, or none does.

    Parameters
    ----------
    first, second
        The overlapping images.
    output
        Where the joined image goes.
    offset
        The index of the second's first voxel in the first, in array order.
    seeds
        Labels on the first image: 1 or 2 where that image must show.
    sources
        Where to write which image each voxel is from.

    Returns
    -------
    dict
        The command's report.
    """
    check_image_path(output)
    if sources is not None:
        check_labels_path(sources)
    with output_group([output, sources], [first, second, seeds]):
        with stage("read"):
            images = read_volume(first), read_volume(second)
            check_image_path(output, images[0].grid)
            marks = None if seeds is None else read_seeds(seeds, images[0])
        joined = join_images(*images, offset, seeds=marks)
        with stage("write"):
            write_volume(output, joined.volume)
            if sources is not None:
                write_labels(sources, joined.sources)
    return {"output": str(output), "size": list(joined.volume.grid.shape[::-1]), "energy": joined.energy}


def loop_file(video: PathLike, output: PathLike, *, overlap: int | None = None) -> dict[str, Any]:
    """Do what `volseg loop` does.

    Parameters
    ----------
    video
        A video, a folder of frames, or a stack.
    output
        Where the loop goes.
    overlap
        How many frames the seam may span.

    Returns
    -------
    dict
        The command's report.
    """
    check_video_path(output)
    with output_group([output], [video]):
        with stage("read"):
            frames, rate = read_video(video)
        check_video_path(output, frames)
        loop = loop_video(frames, overlap=overlap)
        with stage("write"):
            write_video(output, loop.frames, rate)
    return {
        "output": str(output),
        "frames": len(loop.frames),
        "overlap": len(loop.from_end),
        "energy": loop.energy,
    }
