"""From a label file, or another mesh, to a mesh file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import mapped
from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.inputs import has_suffix
from volseg.io.labels import read_layers
from volseg.io.layers import flatten, values_of
from volseg.io.meshes import MESH_SUFFIXES, check_mesh_path, glb, read_mesh, write_mesh
from volseg.io.volumes import read_volume
from volseg.jobs.resuming import resumable_outputs
from volseg.labels.choice import chosen_values
from volseg.labels.printing import MIN_WALL_MM, check_printing
from volseg.mesh import Mesh
from volseg.progress import stage
from volseg.surface import extract_surface, simplify
from volseg.volume import LabelMap


def mesh_file(
    source: PathLike,
    output: PathLike,
    *,
    only: Sequence[str] = (),
    merge: bool = False,
    smooth: bool = True,
    max_faces: int | None = None,
    space: str | None = None,
    min_wall: float = MIN_WALL_MM,
    image: PathLike | None = None,
    series: str | None = None,
    spacing: Sequence[float] | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Do what `volseg mesh` does.

    Parameters
    ----------
    source, output : str or path
        The label image or mesh to read, and the mesh to write.
    only : sequence of str
        The values or names of the labels to keep; by default all.
    merge : bool
        Make one solid of them.
    smooth, max_faces
        As for `extract_surface`.
    space : {"LPS", "RAS"}, optional
        The patient frame to write in; LPS by default.
    min_wall : float
        As for `check_printing`.
    image, series : optional
        A scan on whose grid the labels are put, as for `read_volume`.
    spacing : sequence of float, optional
        The voxel size (z, y, x) in mm, for a file that holds none.
    scheduler : str, optional
        The address of a Dask cluster, on which to work on a large volume.

    Returns
    -------
    dict
        The command's report. For a label image, "labels" has the rows of `check_printing`.
    """
    check_mesh_path(output, space)
    with resumable_outputs([output], [source, image], scheduler):
        if has_suffix(source, *MESH_SUFFIXES):
            if merge or not smooth or image or series or spacing:
                raise InputError(
                    f"{source} is a mesh already. Leave out --merge, --no-smooth, --image, --series and "
                    "--spacing, which need voxels."
                )
            with stage("read"):
                mesh = _chosen_parts(read_mesh(source, anatomy=space is not None), only, source)
                if has_suffix(source, ".glb") and not has_suffix(output, ".glb"):
                    mesh = glb.for_printing(mesh)
            report: dict[str, Any] = {"faces_read": len(mesh.faces)}
        else:
            with stage("read"):
                grid = None if image is None else read_volume(image, series=series, spacing=spacing).grid
                layers = read_layers(source, grid, only=only, spacing=spacing)
            mesh, rows = _surfaces([_merged(layers)] if merge else layers, smooth, min_wall, max_faces)
            report = {"labels": rows}
        mesh = simplify(mesh, max_faces)
        write_mesh(output, mesh, space=space)
    return {
        **report,
        "mesh": str(output),
        "faces": len(mesh.faces),
        "space": space.upper() if space else mesh.space,
    }


def _chosen_parts(mesh: Mesh, only: Sequence[str], source: PathLike) -> Mesh:
    if not only:
        return mesh
    if mesh.labels is None:
        raise InputError(f"{source} has no labels to choose from. Leave out --label.")
    names = {value: mesh.names.get(value, f"label {value}") for value in np.unique(mesh.labels).tolist()}
    return mesh.select(np.isin(mesh.labels, chosen_values(names, only, source)))


def _one_label(value: np.integer, labels: np.ndarray) -> np.ndarray:
    return (labels != 0) * value


def _merged(layers: Sequence[LabelMap]) -> LabelMap:
    flat = flatten(layers)
    if len(values := values_of(flat)) < 2:
        return flat
    array = mapped(flat.voxels, partial(_one_label, flat.voxels.dtype.type(values[0])))
    return replace(flat, array=array, names={values[0]: "merged labels"})


def _surfaces(
    layers: Sequence[LabelMap], smooth: bool, min_wall: float, max_faces: int | None
) -> tuple[Mesh, list[dict[str, Any]]]:
    """Labels that overlap lie in different layers, and each stays whole."""
    meshes, rows = [], []
    for layer in [layer for layer in layers if layer.is_lazy or layer.array.any()] or layers:
        meshes.append(extract_surface(layer, smooth=smooth, max_faces=max_faces if layer.is_lazy else None))
        with stage("check"):
            rows += check_printing(layer, meshes[-1], min_wall=min_wall)
    return meshes[0] if len(meshes) == 1 else Mesh.joined(meshes), sorted(rows, key=lambda row: row["label"])
