"""volseg loop"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Threads


def command(
    video: Annotated[Path, typer.Argument(help="A video, a folder of frames, or a TIFF or .npy stack.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The loop: .gif, .mp4, .avi, .tif or .npy.")],
    overlap: Annotated[
        int | None, typer.Option(help="Frames that the seam may span.", show_default="a fifth, at most 30")
    ] = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Make a video loop, with a seam through space and time."""
    from volseg.cli.console import print_report, running
    from volseg.io.atomic import output_group
    from volseg.io.videos import check_video_path, read_video, write_video
    from volseg.methods import loop_video
    from volseg.progress import stage

    check_video_path(output)
    with running(threads) as observer, output_group([output], [video]):
        with stage("read"):
            frames, rate = read_video(video)
        check_video_path(output, frames)
        loop = loop_video(frames, overlap=overlap)
        with stage("write"):
            write_video(output, loop.frames, rate)
    report = {"output": str(output), "frames": len(loop.frames), "overlap": len(loop.from_end)}
    print_report(report | {"energy": loop.energy}, as_json, observer)
