"""From a label file to a mesh file."""

from collections.abc import Sequence
from typing import Any

from volseg.io.atomic import PathLike, output_group
from volseg.io.labels import read_labels
from volseg.io.meshes import check_mesh_path, write_mesh
from volseg.metrics import measure_labels
from volseg.progress import stage
from volseg.surface import extract_surface
from volseg.surface.selection import select_labels


def mesh_file(
    labels: PathLike,
    output: PathLike,
    *,
    only: Sequence[str] = (),
    merge: bool = False,
    smooth: bool = True,
    max_faces: int | None = None,
    space: str = "LPS",
    spacing: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Do what `volseg mesh` does.

    Parameters
    ----------
    labels, output : str or path
        The label image to read, and the mesh to write.
    only : sequence of str
        The values or names of the labels to mesh; by default all.
    merge : bool
        Make one solid of them.
    smooth, max_faces
        As for `extract_surface`.
    space : {"LPS", "RAS"}
        The patient frame to write in.
    spacing : sequence of float, optional
        The voxel size (z, y, x) in mm, for a file that holds none.

    Returns
    -------
    dict
        The command's report. "labels" has the rows of `measure_labels`.
    """
    check_mesh_path(output, space)
    with output_group([output], [labels]):
        with stage("read"):
            chosen = select_labels(read_labels(labels, spacing=spacing), only, merge=merge)
        mesh = extract_surface(chosen, smooth=smooth, max_faces=max_faces)
        write_mesh(output, mesh, space=space)
        rows = measure_labels(chosen, mesh)
    return {"labels": rows, "mesh": str(output), "faces": len(mesh.faces), "space": space.upper()}
