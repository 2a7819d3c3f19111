"""volseg info"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Frame, Json, Series, Spacing, Threads, array_spacing, numbers


def command(
    path: Annotated[Path, typer.Argument(help="A scan, DICOM folder, labels, seeds, mesh or image set.")],
    image: Annotated[Path | None, typer.Option(help="Describe seeds or structures on this image.")] = None,
    series: Series = None,
    frame: Frame = None,
    spacing: Spacing = None,
    images: Annotated[
        Path | None,
        typer.Option(help="The photographs of an image set, if elsewhere.", rich_help_panel="Reading"),
    ] = None,
    intrinsics: Annotated[
        str | None,
        typer.Option(metavar="FX,FY,CX,CY", help="For a TUM pose list.", rich_help_panel="Reading"),
    ] = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Describe a file or folder as volseg reads it, with no patient details."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.describe import describe

    with running(threads) as observer:
        report = describe(
            path,
            image=image,
            series=series,
            frame=frame,
            spacing=array_spacing(spacing),
            images=images,
            intrinsics=None if intrinsics is None else numbers(intrinsics, "--intrinsics", 4),
        )
    print_report({**report, "notes": observer.notes}, as_json)
