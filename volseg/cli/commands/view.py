"""`volseg view`"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli import options


def command(
    files: Annotated[
        list[Path],
        typer.Argument(help="Meshes, volumes, label images, seeds and folders of calibrated photographs."),
    ],
    reference: Annotated[
        Path | None, typer.Option(help="Colour the surfaces by their distance to this mesh or label image.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(help="Look through this photograph: its name, or its number from 1.")
    ] = None,
    side: Annotated[
        list[str] | None,
        typer.Option(
            help="Look from the front, back, left, right, top or bottom, or from degrees round and up: "
            "45,30. Repeat it, or give 'around', for several in one screenshot."
        ),
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Plain grey shading, to judge a shape by.")] = False,
    screenshot: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Save a picture; opens no window.")
    ] = None,
    orbit: Annotated[
        Path | None, typer.Option(metavar="GIF", help="Save a turn round the scene; opens no window.")
    ] = None,
    size: Annotated[str, typer.Option(metavar="WIDTH,HEIGHT", help="In pixels.")] = "1280,800",
    series: options.Series = None,
    frame: options.Frame = None,
    spacing: options.Spacing = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
) -> None:
    """Look at meshes, scans, labels and cameras together, in 3D."""
    from volseg.cli.console import print_report, running
    from volseg.viewer.window import view_files

    pixels = [round(side) for side in options.numbers(size.lower().replace("x", ","), "--size", 2)]
    saved = {
        name: str(path) for name, path in (("screenshot", screenshot), ("orbit", orbit)) if path is not None
    }
    reading = {"series": series, "frame": frame, "spacing": options.array_spacing(spacing)}
    looks = {"reference": reference, "camera": camera, "side": side or (), "grey": grey, "size": pixels}
    observer = view_files(files, saved, running(threads), **looks, **reading)
    if saved or as_json:
        print_report(saved, as_json, observer)
