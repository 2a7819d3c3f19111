"""volseg compare"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Spacing, Threads, array_spacing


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
    from volseg.jobs.compare import compare_files
    from volseg.metrics import parse_pairs

    pairs = parse_pairs(" ".join(pair or []))
    with running(threads) as observer:
        report = compare_files(
            result, truth, pairs=pairs, tolerance=tolerance, spacing=array_spacing(spacing)
        )
    print_report(report, as_json, observer)
