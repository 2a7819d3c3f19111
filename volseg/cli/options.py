"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to use.", show_default="all cores")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on a large volume on this Dask cluster.")
]
Series = Annotated[
    str | None, typer.Option(help="Which DICOM series, where there are several.", rich_help_panel="Reading")
]
Frame = Annotated[
    int | None, typer.Option(help="Which frame of a 4D image, from 0.", rich_help_panel="Reading")
]
Spacing = Annotated[
    str | None,
    typer.Option(
        metavar="X,Y,Z", help="Voxel size in mm, for files that hold none.", rich_help_panel="Reading"
    ),
]


def numbers(text: str, option: str, *counts: int) -> list[float]:
    """The numbers in an option such as `--box 1,2,3,4`, of which there must be one of `counts`."""
    try:
        values = [float(part) for part in text.replace(",", " ").replace(";", " ").split()]
    except ValueError:
        values = []
    if len(values) not in counts or not all(abs(value) < float("inf") for value in values):
        wanted = " or ".join(map(str, counts))
        raise typer.BadParameter(
            f"give {wanted} numbers separated by commas, not {text!r}", param_hint=option
        )
    return values


def array_spacing(text: str | None) -> tuple[float, ...] | None:
    """`--spacing X,Y,Z` in array order. One number means cubes; two, a picture."""
    if text is None:
        return None
    values = numbers(text, "--spacing", 1, 2, 3)
    return tuple(values * 3 if len(values) == 1 else [*values, 1.0][2::-1])
