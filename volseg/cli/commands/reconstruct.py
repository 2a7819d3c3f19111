from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Threads, numbers

_READING = "Reading"
_ONLY_IN_JSON = ("overlap", "faults", "unplaced", "mesh_from_cameras")


class MaskColour(StrEnum):
    white = "white"
    black = "black"


def command(
    folder: Annotated[Path, typer.Argument(help="A folder of photographs, a video, or a camera file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The mesh: .glb, .obj, .ply, .3mf, .stl or .vtp.")
    ],
    height: Annotated[float | None, typer.Option(metavar="MM", help="The object's true height.")] = None,
    upright: Annotated[
        bool | None,
        typer.Option(
            "--upright/--keep-frame",
            help="Stand the mesh on a flat base at zero, or leave it in the cameras' frame.",
            show_default="upright if volseg found the cameras",
        ),
    ] = None,
    turned_over: Annotated[
        Path | None, typer.Option(help="A second folder or video, of the object turned over.")
    ] = None,
    max_faces: Annotated[int | None, typer.Option(help="Simplify to at most so many faces.")] = None,
    texture_size: Annotated[
        int, typer.Option(help="Pixels along the texture of a .glb, .obj or .3mf; 0 for vertex colours.")
    ] = 4096,
    closed: Annotated[
        bool, typer.Option("--closed", help="Close a surface that was photographed from one side only.")
    ] = False,
    hull_only: Annotated[bool, typer.Option("--hull-only", help="Use the silhouettes alone.")] = False,
    resolution: Annotated[int, typer.Option(help="Voxels along the longest side.")] = 256,
    bounds: Annotated[
        str | None,
        typer.Option(
            metavar="X0,Y0,Z0,X1,Y1,Z1",
            help="The box to work in, in the cameras' units.",
            show_default="found",
        ),
    ] = None,
    connectivity: Annotated[int, typer.Option(help="Neighbours of a voxel in the cut: 6, 18 or 26.")] = 6,
    scale: Annotated[float, typer.Option(help="Multiply the result by this: 1000 for metres to mm.")] = 1.0,
    preview: Annotated[Path | None, typer.Option(help="A PNG of the outline over each photograph.")] = None,
    save_masks: Annotated[
        Path | None, typer.Option(help="A folder for the silhouettes, to correct and pass to --masks.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="The photographs' folder.", rich_help_panel=_READING)
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(help="Masks, in place of the set's own.", rich_help_panel=_READING)
    ] = None,
    no_masks: Annotated[
        bool,
        typer.Option(
            "--no-masks", help="Ignore masks and alpha; find silhouettes.", rich_help_panel=_READING
        ),
    ] = False,
    mask_object: Annotated[
        MaskColour | None,
        typer.Option(
            help="The object's colour in the masks.", show_default="found", rich_help_panel=_READING
        ),
    ] = None,
    cameras: Annotated[
        Path | None, typer.Option(help="The camera file or folder.", rich_help_panel=_READING)
    ] = None,
    intrinsics: Annotated[
        str | None, typer.Option(metavar="FX,FY,CX,CY", help="For a TUM pose list.", rich_help_panel=_READING)
    ] = None,
    longest_side: Annotated[
        int,
        typer.Option(min=32, help="Shrink larger pictures to this many pixels.", rich_help_panel=_READING),
    ] = 2000,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Make a closed, coloured mesh from photographs or a video."""
    from volseg.cli.console import print_report, printable, running
    from volseg.jobs.reconstruct import reconstruct_files

    if no_masks and masks:
        raise typer.BadParameter("give either --masks or --no-masks", param_hint="--no-masks")
    with running(threads) as observer:
        report = reconstruct_files(
            folder,
            output,
            turned_over=turned_over,
            hull_only=hull_only,
            resolution=resolution,
            bounds=None if bounds is None else numbers(bounds, "--bounds", 6),
            connectivity=connectivity,
            closed=closed,
            max_faces=max_faces,
            texture_size=texture_size,
            upright=upright,
            height=height,
            scale=scale,
            preview=preview,
            save_masks=save_masks,
            longest_side=longest_side,
            images=images,
            masks=False if no_masks else masks,
            mask_object=mask_object,
            cameras=cameras,
            intrinsics=None if intrinsics is None else numbers(intrinsics, "--intrinsics", 4),
        )
    shown = {key: value for key, value in report.items() if as_json or key not in _ONLY_IN_JSON}
    print_report(shown, as_json, observer)
    if report["faults"]:
        lines = ["Error: The result failed its checks.", *report["faults"], f"See {report['preview']}."]
        typer.echo(printable("\n".join(lines)), err=True)
        raise typer.Exit(1)
