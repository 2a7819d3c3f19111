"""volseg batch"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Threads


def command(
    cases: Annotated[
        Path,
        typer.Argument(help="A CSV table with the columns case, image, seeds; case, labels; or case, views."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the results, or the new table.")
    ],
    patterns: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[COLUMN=PATTERN]...",
            help="With a folder as CASES, write its table: image={case}/ct.nii.gz seeds={case}/seeds*.",
        ),
    ] = None,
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
    """Segment, clean, measure or reconstruct many cases. Running again skips those that are unchanged."""
    from volseg.batch.patterns import write_cases
    from volseg.batch.runner import run_batch
    from volseg.cli.console import print_report, running

    if patterns or cases.is_dir():
        if not all("=" in text for text in patterns or ()):
            raise typer.BadParameter("write each as in image={case}/ct.nii.gz", param_hint="COLUMN=PATTERN")
        with running(threads) as observer:
            report = write_cases(cases, output, dict(text.split("=", 1) for text in patterns or ()))
    else:
        with running(threads) as observer:
            report = run_batch(
                cases, output, scheduler=scheduler, workers=workers, memory=memory and memory * 1e9
            )
    print_report(report, as_json, observer)
    if report.get("failed"):
        raise typer.Exit(1)
