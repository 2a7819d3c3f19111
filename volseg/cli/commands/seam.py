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
    from volseg.io.atomic import output_group
    from volseg.io.formats import check_image_path
    from volseg.io.labels import check_labels_path, write_labels
    from volseg.io.seeds import read_seeds
    from volseg.io.volumes import read_volume, write_volume
    from volseg.methods import join_images
    from volseg.progress import stage

    steps = None if offset is None else numbers(offset, "--offset", 2, 3)[::-1]
    check_image_path(output)
    if sources is not None:
        check_labels_path(sources)
    with running(threads) as observer, output_group([output, sources], [first, second, seeds]):
        with stage("read"):
            images = read_volume(first), read_volume(second)
            check_image_path(output, images[0].grid)
            marks = None if seeds is None else read_seeds(seeds, images[0])
        joined = join_images(*images, steps, seeds=marks)
        with stage("write"):
            write_volume(output, joined.volume)
            if sources is not None:
                write_labels(sources, joined.sources)
    report = {"output": str(output), "size": list(joined.volume.grid.shape[::-1]), "energy": joined.energy}
    print_report(report, as_json, observer)
