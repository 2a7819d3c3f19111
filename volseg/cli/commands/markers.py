from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Paper(StrEnum):
    a4 = "a4"
    letter = "letter"


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The sheet: .pdf.")],
    paper: Annotated[Paper, typer.Option(case_sensitive=False, help="The paper's size.")] = Paper.a4,
) -> None:
    """Write a sheet to print and photograph the object on, which gives `reconstruct` the true size."""
    from volseg.cli.console import print_report
    from volseg.io.markers import write_marker_sheet

    write_marker_sheet(output, paper.value)
    print_report({"sheet": str(output), "print_at": "100%"}, as_json=False)
