"""volseg measure"""

from pathlib import Path
from typing import Annotated

import typer

from volseg.cli.options import Frame, Json, Scheduler, Series, Spacing, Threads, array_spacing, numbers

_SUMMARY = ("label", "name", "volume_ml", "diameter_mm", "diameter_px", "mean", "suv_max", "suv_peak")


def command(
    labels: Annotated[Path, typer.Argument(help="A label image, segmentation or structure set.")],
    more_images: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    image: Annotated[
        list[Path] | None, typer.Option(metavar="IMAGE...", help="One or more scans whose values to measure.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The table: a .csv file.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Measure only this label, by value or name. May be repeated.")
    ] = None,
    percentiles: Annotated[str, typer.Option(metavar="P,...", help="From 0 to 100.")] = "10,25,75,90",
    suv: Annotated[
        bool | None,
        typer.Option(
            help="The image is in SUV already; or, measure a PET's stored values.",
            show_default="DICOM PET is converted",
        ),
    ] = None,
    label_file: Annotated[Path | None, typer.Option(help="An ITK-SNAP file of label names.")] = None,
    series: Series = None,
    frame: Frame = None,
    spacing: Spacing = None,
    as_json: Json = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure each label's size, diameters, shape, and intensities or SUV, by IBSI's definitions."""
    from volseg.cli.console import print_report, running
    from volseg.jobs.measure import measure_files

    ranks = numbers(percentiles, "--percentiles", percentiles.count(",") + 1)
    with running(threads) as observer:
        report = measure_files(
            labels,
            [*(image or []), *(more_images or [])],
            output,
            only=label or [],
            suv=suv,
            percentiles=ranks,
            label_file=label_file,
            series=series,
            frame=frame,
            spacing=array_spacing(spacing),
            scheduler=scheduler,
        )
    if not as_json:  # A terminal is too narrow for every column.
        rows = report.pop("labels")
        if len(rows) == 1:
            report = rows[0] | report
        else:
            shown = [key for key in rows[0] if key in _SUMMARY or key.endswith(_SUMMARY[5:])]
            hint = {} if output else {"all_columns": "add -o table.csv, or choose one --label"}
            report = {"labels": [{key: row[key] for key in shown} for row in rows], **report, **hint}
    print_report(report, as_json, observer)
