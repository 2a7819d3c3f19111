"""volseg compare"""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from volseg.cli.options import Json, Spacing, Threads, array_spacing
from volseg.errors import InputError


def command(
    result: Annotated[Path, typer.Argument(help="A label image or a mesh.")],
    truth: Annotated[Path, typer.Argument(help="The reference, of the same kind.")],
    pair: Annotated[
        list[str] | None,
        typer.Option(
            metavar="1=2+3", help="Labels: score the result's 1 against the truth's 2 and 3. May be repeated."
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            help="Meshes: the distance that counts as complete.", show_default="1/128 of the truth's length"
        ),
    ] = None,
    spacing: Spacing = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Score labels (Dice, HD95, mean distance) or a mesh (accuracy, completeness, Chamfer)."""
    from volseg.cli.console import print_report, running
    from volseg.io.meshes import MESH_SUFFIXES, read_mesh
    from volseg.metrics import compare_labels, compare_meshes, parse_pairs

    is_mesh, truth_is_mesh = (path.suffix.lower() in MESH_SUFFIXES for path in (result, truth))
    if is_mesh != truth_is_mesh:
        raise InputError(
            "One file is a mesh and the other is not. Turn the labels into a mesh with `volseg mesh`."
        )
    if (pair or spacing) if is_mesh else tolerance is not None:
        raise InputError("--pair and --spacing are for labels only, and --tolerance for meshes only.")
    report: dict[str, Any]
    with running(threads) as observer:
        if is_mesh:
            report = compare_meshes(read_mesh(result), read_mesh(truth), tolerance=tolerance)
        else:
            from volseg.io.labels import read_labels

            found, expected = (read_labels(path, spacing=array_spacing(spacing)) for path in (result, truth))
            rows = compare_labels(found, expected, pairs=parse_pairs(" ".join(pair or [])))
            if not rows:
                raise InputError("Neither file holds a label: every voxel is 0.")
            report = {"labels": rows, "mean_dice": fmean(row["dice"] for row in rows)}
    print_report(report, as_json, observer)
