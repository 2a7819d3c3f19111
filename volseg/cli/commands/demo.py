"""volseg demo"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Json, Threads


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write.")] = Path(
        "volseg-demo"
    ),
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Segment a real MRI of a head, and reconstruct a pot from rendered photographs."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.demo import run_demo

    with running(threads) as observer:
        report = run_demo(output)
    print_report(report, as_json, observer)
