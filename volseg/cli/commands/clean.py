"""volseg clean"""

from pathlib import Path
from typing import Annotated, Any

import typer

from volseg.cli.options import Json, Scheduler, Series, Spacing, Threads, array_spacing


def _step(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Steps, which run in this order")


def command(
    labels: Annotated[Path, typer.Argument(help="A label image, segmentation or structure set.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The cleaned labels.")] = None,
    mesh: Annotated[
        Path | None, typer.Option(help="The chosen labels' surfaces: .stl, .3mf, .ply, .obj, .glb or .vtp.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Change only this label, by value or name. May be repeated.")
    ] = None,
    crop: Annotated[
        str | None, _step("Keep the voxels X0,Y0,Z0,X1,Y1,Z1, or the box round a file's labels.", "BOX")
    ] = None,
    margin: Annotated[float | None, _step("Room to leave round the crop.", "MM")] = None,
    merge: Annotated[bool, _step("Make one label of the chosen ones.", None, "--merge")] = False,
    union: Annotated[list[str] | None, _step("Add a mask file, or another label.", "MASK")] = None,
    intersect: Annotated[list[str] | None, _step("Keep what is within a mask file.", "MASK")] = None,
    subtract: Annotated[
        list[str] | None, _step("Remove what is within a mask file.", "MASK", "--subtract", "--difference")
    ] = None,
    close: Annotated[float | None, _step("Bridge gaps up to this wide.", "MM")] = None,
    shrink: Annotated[float | None, _step("Take this much off the surface.", "MM")] = None,
    smooth: Annotated[float | None, _step("Remove bumps and dents of about this size.", "MM")] = None,
    largest: Annotated[bool, _step("Keep each label's largest piece.", None, "--largest")] = False,
    min_island: Annotated[float | None, _step("Remove pieces of less than this volume.", "MM3")] = None,
    keep_at: Annotated[
        list[str] | None, _step("Keep the piece at this voxel, or at X,Y,Zmm in LPS.", "X,Y,Z")
    ] = None,
    remove_at: Annotated[list[str] | None, _step("Remove the piece at this point.", "X,Y,Z")] = None,
    grow: Annotated[float | None, _step("Add this much to the surface.", "MM")] = None,
    fill_holes: Annotated[bool, _step("Fill sealed cavities.", None, "--fill-holes")] = False,
    hollow: Annotated[float | None, _step("Leave a wall this thick, with a drain hole.", "MM")] = None,
    drain: Annotated[float | None, _step("The hole's diameter: 3, or 0 for none.", "MM")] = None,
    drain_at: Annotated[str | None, _step("Drill near this point, not at the bottom.", "X,Y,Z")] = None,
    min_wall: Annotated[
        float, typer.Option(metavar="MM", help="Report the share of wall that is thinner than this.")
    ] = 1.0,
    max_faces: Annotated[int | None, typer.Option(min=4, help="Simplify to this many triangles.")] = None,
    space: Annotated[str | None, typer.Option(metavar="LPS|RAS", help="The mesh's frame.")] = None,
    image: Annotated[
        Path | None, typer.Option(help="Put the labels on this scan's grid. DICOM SEG and RTSTRUCT need it.")
    ] = None,
    series: Series = None,
    spacing: Spacing = None,
    as_json: Json = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Clean up labels for measuring or printing, and count their pieces, cavities and thin walls."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.clean import clean_file

    with running(threads) as observer:
        report = clean_file(
            labels,
            output,
            mesh=mesh,
            only=label or [],
            crop=crop,
            margin=margin,
            merge=merge,
            union=union or [],
            intersect=intersect or [],
            subtract=subtract or [],
            close=close,
            shrink=shrink,
            smooth=smooth,
            largest=largest,
            min_island=min_island,
            keep_at=keep_at or [],
            remove_at=remove_at or [],
            grow=grow,
            fill_holes=fill_holes,
            hollow=hollow,
            drain=drain,
            drain_at=drain_at,
            min_wall=min_wall,
            max_faces=max_faces,
            space=space,
            image=image,
            series=series,
            spacing=array_spacing(spacing),
            scheduler=scheduler,
        )
    if not as_json:  # With more columns, a terminal breaks the numbers.
        left_out = ("voxels_before", "area_mm2" if report["labels"][0]["volume_ml"] else "volume_ml")
        report["labels"] = [{key: row[key] for key in row if key not in left_out} for row in report["labels"]]
    print_report(report, as_json, observer)
