"""volseg segment"""

from pathlib import Path
from typing import Annotated, Any

import typer

from volseg.cli.options import Frame, Json, Scheduler, Series, Spacing, Threads, array_spacing, numbers


def _in_panel(panel: str) -> Any:
    return lambda text, *flags, **settings: typer.Option(*flags, help=text, rich_help_panel=panel, **settings)


_output = _in_panel("More outputs")
_start = _in_panel("Start from labels that exist (see docs/corrections.md)")
_reading = _in_panel("Reading")
_cut = _in_panel("The cut")
_other = _in_panel("Other methods (see docs/methods.md; none of this is needed with --seeds)")


def _level(text: str | None) -> Any:
    if text is None or text.strip().isalpha():
        return text and text.strip().lower()
    values = numbers(text, "--threshold", 1, 2)
    return values[0] if len(values) == 1 else tuple(values)


def _number_list(text: str | None, option: str, group: int = 1) -> list[float] | None:
    if text is None:
        return None
    count = len(text.replace(",", " ").replace(";", " ").split())
    return numbers(text, option, max(group, count + -count % group))


def _points(text: str | None) -> list[tuple[float, float]] | None:
    values = _number_list(text, "--points", 2)
    return None if values is None else list(zip(values[1::2], values[::2], strict=True))


def command(
    images: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGE...", help="A scan, DICOM folder or picture. Several on one grid are its channels."
        ),
    ],
    seeds: Annotated[
        Path | None, typer.Option(help="Strokes on each object and on the background.", metavar="FILE")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The labels: .nii.gz, .seg.nrrd, .png, .dcm (DICOM SEG)..."
        ),
    ] = None,
    mesh: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Their surface: .stl, .ply, .obj, .vtp, .glb or .3mf.")
    ] = None,
    preview: Annotated[
        Path | None, typer.Option(metavar="PNG", help="A picture of the outlines and the seeds.")
    ] = None,
    background: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The background's value or name.", show_default="automatic"),
    ] = None,
    within: Annotated[
        Path | None, typer.Option(metavar="MASK", help="Label nothing outside this mask.")
    ] = None,
    as_json: Json = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
    mend: Annotated[
        Path | None, _start("Correct this mask with the strokes of --seeds.", metavar="LABELS")
    ] = None,
    outlines: Annotated[
        Path | None, _start("Fill between the slices drawn in this file.", metavar="LABELS")
    ] = None,
    from_: Annotated[
        Path | None,
        _start(
            "Carry these labels over from --from-image, or from --frame to all frames of a 4D image.",
            "--from",
            metavar="LABELS",
        ),
    ] = None,
    from_image: Annotated[Path | None, _start("The image that --from was made on.", metavar="IMAGE")] = None,
    measurements: Annotated[Path | None, _output("Each label's volume and area.", metavar="CSV")] = None,
    max_faces: Annotated[int | None, _output("Simplify the mesh to N triangles.", metavar="N")] = None,
    space: Annotated[str | None, _output("The mesh's frame.", metavar="LPS|RAS", show_default="LPS")] = None,
    suggest: Annotated[bool, _output("List where the outline is least sure.", "--suggest")] = False,
    series: Series = None,
    frame: Frame = None,
    spacing: Spacing = None,
    label_file: Annotated[
        Path | None, _reading("ITK-SNAP names and colours for the seeds.", metavar="FILE")
    ] = None,
    connectivity: Annotated[
        int | None, _cut("Neighbours: 6, 18 or 26; in a picture, 4 or 8.", metavar="N")
    ] = None,
    solver: Annotated[str | None, _cut("grid, or the slower pymaxflow.", metavar="NAME")] = None,
    method: Annotated[
        str | None,
        _other(
            "boykov-jolly, threshold, subtract, probability, kmeans, grabcut, chan-vese, label-costs, "
            "kernel-cut or live-wire.",
            metavar="NAME",
        ),
    ] = None,
    box: Annotated[
        str | None, _other("GrabCut inside the voxels X0,Y0,X1,Y1 or X0,Y0,Z0,X1,Y1,Z1.", metavar="CORNERS")
    ] = None,
    threshold: Annotated[
        str | None,
        _other(
            "A lowest value, LOW,HIGH, otsu, bone or lung. With --seeds, only what the strokes pick.",
            metavar="LEVEL",
        ),
    ] = None,
    reference: Annotated[
        Path | None, _other("Subtract this view of the empty background.", metavar="IMAGE")
    ] = None,
    points: Annotated[str | None, _other("Live-wire round these pixels.", metavar="X,Y,...")] = None,
    smoothness: Annotated[float | None, _other("The cost of outline; 0 for none.", metavar="X")] = None,
    regions: Annotated[int | None, _other("How many regions to find.", metavar="N")] = None,
    appearance: Annotated[
        str | None, _other("histogram or mixture; boykov-jolly also none or means.", metavar="NAME")
    ] = None,
    means: Annotated[str | None, _other("boykov-jolly: each seed label's mean.", metavar="X,...")] = None,
    sigma: Annotated[float | None, _other("boykov-jolly: the edges' contrast scale.", metavar="X")] = None,
    guide: Annotated[Path | None, _other("probability: follow this image's edges.", metavar="IMAGE")] = None,
    class_axis: Annotated[
        int | None, _other("probability: the array's axis of classes.", metavar="N")
    ] = None,
    position: Annotated[float | None, _other("kmeans, kernel-cut: weight of position.", metavar="X")] = None,
    objective: Annotated[str | None, _other("kernel-cut: normalised or association.", metavar="NAME")] = None,
    label_cost: Annotated[float | None, _other("label-costs: the price of a region.", metavar="X")] = None,
    random_seed: Annotated[int | None, _other("Another random start.", metavar="N")] = None,
) -> None:
    """Segment a scan or picture: from strokes, a threshold, a mask or outlines.

    volseg segment ct.nii.gz --seeds seeds.nii.gz -o liver.nii.gz --mesh liver.stl
    """
    from volseg.cli.console import print_report, running
    from volseg.jobs.segment import segment_files

    with running(threads) as observer:
        report = segment_files(
            images,
            seeds,
            output,
            mesh=mesh,
            preview=preview,
            measurements=measurements,
            space=space,
            max_faces=max_faces,
            suggest=suggest,
            mend=mend,
            outlines=outlines,
            from_=from_,
            from_image=from_image,
            method=method,
            background=background,
            label_file=label_file,
            series=series,
            frame=frame,
            spacing=array_spacing(spacing),
            scheduler=scheduler,
            within=within,
            connectivity=connectivity,
            solver=solver,
            box=None if box is None else numbers(box, "--box", 4, 6),
            level=_level(threshold),
            reference=reference,
            points=_points(points),
            smoothness=smoothness,
            regions=regions,
            appearance=appearance,
            means=_number_list(means, "--means"),
            sigma=sigma,
            guide=guide,
            class_axis=class_axis,
            position=position,
            objective=objective,
            label_cost=label_cost,
            random_seed=random_seed,
        )
    print_report(report, as_json, observer)
