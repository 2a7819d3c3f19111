"""Writes what volseg read, in another format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group
from volseg.io.formats import FORMATS, output_format
from volseg.io.inputs import has_suffix, input_path
from volseg.io.kinds import kind_of, kind_without_voxels, read_voxels
from volseg.io.labels import read_labels, write_labels
from volseg.io.legend import read_label_file
from volseg.io.meshes import MESH_SUFFIXES, read_mesh, write_mesh
from volseg.io.seeds import read_seeds, write_seeds
from volseg.io.tables import write_table
from volseg.io.volumes import read_volume, write_volume
from volseg.jobs.describe import describe_grid
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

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


def _read_onto(source: Path, image: Volume) -> LabelMap:
    """Any colour picture on a photograph is scribbles."""
    kind = kind_of(source)
    if kind == "seeds" or (kind == "volume" and image.grid.is_picture):
        return read_seeds(source, image)
    return read_labels(source, image.grid)


def _as_labels(found: Volume | LabelMap, source: Path, output: Path, label_file: PathLike | None) -> LabelMap:
    try:
        labels = LabelMap.of(found)
    except InputError as error:
        raise InputError(
            f"{source} is not a label image, so it cannot become {output}. Write .nii.gz or .nrrd."
        ) from error
    if label_file is None:
        return labels
    legend = read_label_file(label_file)
    return replace(labels, names=legend.names, colours=legend.colours)


def _write_labels(output: Path, labels: LabelMap) -> None:
    if has_suffix(output, ".csv"):
        from volseg.metrics import measure_labels

        write_table(output, measure_labels(labels))
    elif has_suffix(output, ".json"):
        write_seeds(output, labels)
    else:
        write_labels(output, labels)


def _convert_voxels(
    source: Path,
    output: Path,
    image: PathLike | None,
    label_file: PathLike | None,
    has_shapes: bool,
    **reading: Any,
) -> dict[str, Any]:
    if has_suffix(output, *MESH_SUFFIXES):
        raise InputError(f"{source} is not a mesh. To make one from labels, use `volseg mesh`.")
    if not has_suffix(output, ".csv"):
        output_format(output, None, "voxels", "labels", "seeds", "names")
    if image is None and (has_shapes or has_suffix(output, ".dcm")):
        raise InputError(f"To write {output}, volseg needs the scan that {source} belongs to. Add --image.")
    with stage("read"):
        found = (
            read_voxels(source, **reading)
            if image is None
            else _read_onto(source, read_volume(image, **reading))
        )
    with stage("write"):
        if isinstance(found, Volume) and label_file is None and not has_suffix(output, *_ONLY_FOR_LABELS):
            write_volume(output, found)
            return {"kind": "volume", **describe_grid(found.grid)}
        _write_labels(output, labels := _as_labels(found, source, output, label_file))
    return {"kind": "seeds" if isinstance(labels, Seeds) else "labels", **describe_grid(labels.grid)}


def convert_file(
    path: PathLike,
    output: PathLike,
    *,
    image: PathLike | None = None,
    label_file: PathLike | None = None,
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
    reading = {"series": series, "frame": frame, "spacing": spacing}
    if kind in ("mesh", "views") and any(
        option is not None for option in (image, label_file, *reading.values())
    ):
        raise InputError(f"{source} holds no voxels. Leave out the options for scans and labels.")
    with output_group([] if kind == "views" else [target], [source, image, label_file]):
        if kind == "views":
            report = _convert_views(source, target)
        elif kind == "mesh":
            mesh = read_mesh(source, anatomy=space is not None)
            write_mesh(target, mesh, space=space)
            report = {"kind": "mesh", "faces": len(mesh.faces)}
        else:
            report = _convert_voxels(source, target, image, label_file, kind == "seeds", **reading)
    return {"output": str(target), **report}
