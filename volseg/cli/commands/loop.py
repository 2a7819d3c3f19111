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
    from volseg.jobs.seams import loop_file

    with running(threads) as observer:
        report = loop_file(video, output, overlap=overlap)
    print_report(report, as_json, observer)
