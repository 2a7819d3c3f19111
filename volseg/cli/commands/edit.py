"""`volseg edit`"""

import sys
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from volseg.cli import options


def command(
    image: Annotated[Path, typer.Argument(help="A scan, a DICOM folder, a photograph or a batch's case.")],
    seeds: Annotated[Path | None, typer.Option(help="Seeds to start from.")] = None,
    mend: Annotated[
        Path | None,
        typer.Option(help="Labels or a silhouette to correct. To save over it, give it to -o too."),
    ] = None,
    background: Annotated[
        str | None, typer.Option(help="The value or name of the background label in --seeds.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Where to save the labels.", show_default="NAME_labels.nii.gz"),
    ] = None,
    mesh: Annotated[
        Path | None, typer.Option(help="Where to save the surface.", show_default="NAME_surface.stl")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on.", show_default="any free one")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, where there is a display.")] = True,
    series: options.Series = None,
    frame: options.Frame = None,
    spacing: options.Spacing = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
) -> None:
    """Segment, correct and clean up in the browser, and watch the surface follow."""
    from volseg.batch.editing import cases_to_edit
    from volseg.cli.console import print_report, printable, running
    from volseg.viewer.editor.launch import edit_files
    from volseg.viewer.opengl import has_display

    def announce(report: dict[str, Any], observer: Any) -> None:
        if as_json:
            print_report(report, as_json, observer)
        else:
            address = urlsplit(report.pop("url"))
            print_report(report, as_json)
            print(f"\nThe editor is at {address.geturl()}")  # On one line, for copying.
            if not has_display():
                print(f"From another computer, first run: ssh -L {address.port}:{address.netloc} THIS_HOST")
            print("Ctrl-C stops it.")
        sys.stdout.flush()

    files = {"seeds": seeds, "mend": mend, "background": background, "output": output, "mesh": mesh}
    reading = {"series": series, "frame": frame, "spacing": options.array_spacing(spacing)}
    cases = cases_to_edit(image) if image.is_dir() else []
    if cases and any(option is not None for option in (files | reading).values()):
        raise typer.BadParameter(
            "a batch's case has files of its own. Leave out the options that name or read files"
        )
    session = edit_files(image, running(threads), announce, port, browser, threads, cases, **files, **reading)
    if not session.is_saved:
        journal = printable(str(session.outputs.journal))
        print(f"Unsaved strokes are kept in {journal}. Run the same command to carry on.", file=sys.stderr)
