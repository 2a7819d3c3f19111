"""Writes what volseg read, in another format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.formats import FORMATS, output_format
from volseg.io.inputs import has_suffix, input_path
from volseg.io.kinds import kind_of, kind_without_voxels, read_contents
from volseg.io.labels import read_layers, write_labels
from volseg.io.layers import flatten, keep_labels
from volseg.io.legend import read_label_file
from volseg.io.meshes import MESH_SUFFIXES, read_mesh, write_mesh
from volseg.io.seeds import read_seeds, write_seeds
from volseg.io.tables import write_table
from volseg.io.volumes import read_volume, write_volume
from volseg.jobs.describe import describe_grid
from volseg.jobs.places import parse_box
from volseg.jobs.resuming import resumable_outputs
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume, revised

_ONLY_FOR_LABELS = (".csv", *(suffix for row in FORMATS if row.holds != "voxels" for suffix in row.writes))


def _convert_views(source: Path, output: Path) -> dict[str, Any]:
    from volseg.io.views import read_views, write_views

    if output.is_file() or (output.is_dir() and any(output.iterdir())):
        raise InputError(
            f"An image set is written as a new folder, and {output} is in use. Choose another name."
        )
    views = read_views(source)
    write_views(output, views)
    return {"kind": "views", "views": len(views)}


def _read(
    source: Path,
    image: PathLike | None,
    only: Sequence[str],
    label_file: PathLike | None,
    reading: dict[str, Any],
) -> Volume | Sequence[LabelMap]:
    if image is None:
        if only:
            return read_layers(source, only=only, label_file=label_file, spacing=reading["spacing"])
        return read_contents(source, **reading)
    scan, kind = read_volume(image, **reading), kind_of(source)
    # Any colour picture on a photograph is scribbles.
    if not only and (kind == "seeds" or (kind == "volume" and scan.grid.is_picture)):
        return [read_seeds(source, scan)]
    return read_layers(source, scan.grid, only=only, label_file=label_file)


def _as_layers(
    found: Volume | Sequence[LabelMap], source: Path, output: Path, label_file: PathLike | None
) -> list[LabelMap]:
    try:
        layers = [LabelMap.of(found)] if isinstance(found, Volume) else list(found)
    except InputError as error:
        raise InputError(
            f"{source} is not a label image, so it cannot become {output}. Write .nii.gz or .nrrd."
        ) from error
    if label_file is None:
        return layers
    legend = read_label_file(label_file)
    named = [revised(layer, names=legend.names, colours=legend.colours) for layer in layers]
    return named if len(named) == 1 else [keep_labels(layer, set(layer.counts)) for layer in named]


def _write_layers(output: Path, layers: list[LabelMap]) -> None:
    if has_suffix(output, ".csv"):
        from volseg.metrics import measure_labels

        rows = [row for layer in layers for row in measure_labels(layer)]
        write_table(output, sorted(rows, key=lambda row: row["label"]))
    elif has_suffix(output, ".json"):
        write_seeds(output, flatten(layers, output))
    else:
        write_labels(output, layers)


def _convert_voxels(
    source: Path,
    output: Path,
    has_shapes: bool,
    *,
    image: PathLike | None,
    label_file: PathLike | None,
    only: Sequence[str] | None,
    crop: str | None,
    margin: float | None,
    **reading: Any,
) -> dict[str, Any]:
    if has_suffix(output, *MESH_SUFFIXES):
        raise InputError(f"{source} is not a mesh. To make one from labels, use `volseg mesh`.")
    if not has_suffix(output, ".csv"):
        output_format(output, None, "voxels", "labels", "seeds", "names")
    if image is None and (has_shapes or has_suffix(output, ".dcm")):
        raise InputError(f"To write {output}, volseg needs the scan that {source} belongs to. Add --image.")
    with stage("read"):
        found = _read(source, image, only or (), label_file, reading)
    box = parse_box(crop, found.grid if isinstance(found, Volume) else found[0].grid, margin)
    if box is not None:
        found = found.crop(box) if isinstance(found, Volume) else [layer.crop(box) for layer in found]
    with stage("write"):
        if isinstance(found, Volume) and label_file is None and not has_suffix(output, *_ONLY_FOR_LABELS):
            write_volume(output, found)
            return {"kind": "volume", **describe_grid(found.grid)}
        _write_layers(output, layers := _as_layers(found, source, output, None if only else label_file))
    return {"kind": "seeds" if isinstance(layers[0], Seeds) else "labels", **describe_grid(layers[0].grid)}


def convert_file(
    path: PathLike,
    output: PathLike,
    *,
    image: PathLike | None = None,
    label_file: PathLike | None = None,
    only: Sequence[str] = (),
    crop: str | None = None,
    margin: float | None = None,
    space: str | None = None,
    series: str | None = None,
    frame: int | None = None,
    spacing: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Do what `volseg convert` does: write what volseg reads from a file or folder in another format.

    Parameters
    ----------
    path, output : str or path
        The input, and the new file, whose ending gives the format.
    image : str or path, optional
        A scan on whose grid labels or seeds are put.
    label_file : str or path, optional
        An ITK-SNAP file of names and colours.
    only : sequence of str
        The values or names of the labels to take; by default all.
    crop : str, optional
        The box to keep: "X0,Y0,Z0,X1,Y1,Z1" in voxels, or in LPS if it ends in "mm"; or a label file.
    margin : float, optional
        The room to leave around it, in mm.
    space : {"LPS", "RAS"}, optional
        The frame to write a mesh in.
    series, frame, spacing : optional
        As in `read_volume`. They apply to `image`, if that is given.

    Returns
    -------
    dict
        The command's report.
    """
    source, target = input_path(path, folder_too=True), Path(output)
    kind = kind_without_voxels(source)
    if kind == "names":
        raise InputError(f"{source} holds only names. Give it as --label-file, with a label image.")
    if space is not None and kind != "mesh":
        raise InputError(f"--space applies to meshes, and {source} is not one. Leave it out.")
    options: dict[str, Any] = {"series": series, "frame": frame, "spacing": spacing, "image": image}
    options |= {"label_file": label_file, "only": only or None, "crop": crop, "margin": margin}
    if kind in ("mesh", "views") and any(option is not None for option in options.values()):
        raise InputError(f"{source} holds no voxels. Leave out the options for scans and labels.")
    with resumable_outputs([] if kind == "views" else [target], [source, image, label_file]):
        if kind == "views":
            report = _convert_views(source, target)
        elif kind == "mesh":
            mesh = read_mesh(source, anatomy=space is not None)
            write_mesh(target, mesh, space=space)
            report = {"kind": "mesh", "faces": len(mesh.faces)}
        else:
            report = _convert_voxels(source, target, kind == "seeds", **options)
    return {"output": str(target), **report}
