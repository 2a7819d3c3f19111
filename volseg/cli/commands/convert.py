"""volseg convert"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Frame, Json, Series, Spacing, Threads, array_spacing


def command(
    path: Annotated[Path, typer.Argument(help="A scan, DICOM folder, labels, seeds, mesh or image set.")],
    output: Annotated[Path, typer.Argument(help="The new file. Its ending gives the format.")],
    image: Annotated[
        Path | None,
        typer.Option(help="Put labels or seeds on this image's grid. DICOM SEG and RTSTRUCT need it."),
    ] = None,
    label_file: Annotated[
        Path | None, typer.Option(help="An ITK-SNAP file of label names and colours.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Take only this label, by value or name. May be repeated.")
    ] = None,
    crop: Annotated[
        str | None,
        typer.Option(
            metavar="BOX", help="Keep the voxels X0,Y0,Z0,X1,Y1,Z1, or the box round a file's labels."
        ),
    ] = None,
    margin: Annotated[float | None, typer.Option(metavar="MM", help="Room to leave round the crop.")] = None,
    space: Annotated[
        str | None, typer.Option(metavar="LPS|RAS", help="The frame to write a mesh in.")
    ] = None,
    series: Series = None,
    frame: Frame = None,
    spacing: Spacing = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Write what volseg reads from a file or folder in another format, whole or cropped."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.convert import convert_file

    with running(threads) as observer:
        report = convert_file(
            path,
            output,
            image=image,
            label_file=label_file,
            only=label or [],
            crop=crop,
            margin=margin,
            space=space,
            series=series,
            frame=frame,
            spacing=array_spacing(spacing),
        )
    print_report(report, as_json, observer)
