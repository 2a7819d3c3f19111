"""volseg mesh"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Spacing, Threads, array_spacing


def command(
    labels: Annotated[Path, typer.Argument(help="A label image, in which 0 is empty.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The mesh: .stl, .ply, .obj, .vtp or .glb.")],
    label: Annotated[
        list[str] | None, typer.Option(help="Mesh only this label, by value or name. May be repeated.")
    ] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Make one solid of all the labels, as for printing.")
    ] = False,
    smooth: Annotated[bool, typer.Option(help="Remove the voxel steps.")] = True,
    max_faces: Annotated[int | None, typer.Option(min=4, help="Simplify to this many triangles.")] = None,
    space: Annotated[str, typer.Option(metavar="LPS|RAS", help="The patient frame to write in.")] = "LPS",
    spacing: Spacing = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Turn a label image into closed, smooth surfaces, in millimetres."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.mesh import mesh_file

    with running(threads) as observer:
        report = mesh_file(
            labels,
            output,
            only=label or [],
            merge=merge,
            smooth=smooth,
            max_faces=max_faces,
            space=space,
            spacing=array_spacing(spacing),
        )
    print_report(report, as_json, observer)
