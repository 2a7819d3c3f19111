"""volseg mesh"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Scheduler, Series, Spacing, Threads, array_spacing


def command(
    source: Annotated[Path, typer.Argument(help="A label image, in which 0 is empty, or a mesh.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The mesh: .stl, .3mf, .ply, .obj, .vtp or .glb.")
    ],
    label: Annotated[
        list[str] | None, typer.Option(help="Mesh only this label, by value or name. May be repeated.")
    ] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Make one solid of all the labels, as for printing.")
    ] = False,
    smooth: Annotated[bool, typer.Option(help="Remove the voxel steps.")] = True,
    max_faces: Annotated[int | None, typer.Option(min=4, help="Simplify to this many triangles.")] = None,
    space: Annotated[
        str | None, typer.Option(metavar="LPS|RAS", help="The patient frame to write in.", show_default="LPS")
    ] = None,
    min_wall: Annotated[
        float, typer.Option(metavar="MM", help="Report the share of wall that is thinner than this.")
    ] = 1.0,
    image: Annotated[Path | None, typer.Option(help="Put the labels on this scan's grid.")] = None,
    series: Series = None,
    spacing: Spacing = None,
    as_json: Json = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Turn a label image into closed, smooth surfaces, in millimetres; or simplify or convert a mesh."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.mesh import mesh_file

    with running(threads) as observer:
        report = mesh_file(
            source,
            output,
            only=label or [],
            merge=merge,
            smooth=smooth,
            max_faces=max_faces,
            space=space,
            min_wall=min_wall,
            image=image,
            series=series,
            spacing=array_spacing(spacing),
            scheduler=scheduler,
        )
    print_report(report, as_json, observer)
