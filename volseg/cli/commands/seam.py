"""volseg seam"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Threads, numbers


def command(
    first: Annotated[Path, typer.Argument(help="A picture or scan.")],
    second: Annotated[Path, typer.Argument(help="Another that overlaps it.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The joined image.")],
    offset: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y[,Z]",
            help="The voxel of FIRST at which SECOND starts.",
            show_default="by position in space",
        ),
    ] = None,
    seeds: Annotated[
        Path | None, typer.Option(help="Labels on FIRST: 1 where it must show, 2 where SECOND must.")
    ] = None,
    sources: Annotated[
        Path | None, typer.Option(help="Also write which image each voxel is from, as 1 or 2.")
    ] = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Join two overlapping pictures or scans where they differ least."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.seams import join_files

    steps = None if offset is None else numbers(offset, "--offset", 2, 3)[::-1]
    with running(threads) as observer:
        report = join_files(first, second, output, offset=steps, seeds=seeds, sources=sources)
    print_report(report, as_json, observer)
