"""volseg batch"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Threads


def command(
    cases: Annotated[
        Path, typer.Argument(help="A CSV table with the columns case, image, seeds; or case, views.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    workers: Annotated[
        int | None, typer.Option(min=1, help="Cases to run at once.", show_default="one for each thread")
    ] = None,
    memory: Annotated[
        float | None,
        typer.Option(
            min=0.1, metavar="GB", help="Memory that they may share.", show_default="90% of what is free"
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster, not local workers.")
    ] = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Segment or reconstruct many cases, one a row. Running again skips those that are unchanged."""
    from volseg.batch.runner import run_batch
    from volseg.cli.console import print_report, running

    with running(threads) as observer:
        report = run_batch(
            cases, output, scheduler=scheduler, workers=workers, memory=memory and memory * 1e9
        )
    print_report(report, as_json, observer)
    if report["failed"]:
        raise typer.Exit(1)
