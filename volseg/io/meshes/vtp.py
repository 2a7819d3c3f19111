"""VTK's XML surfaces."""

import warnings
from pathlib import Path

from volseg.io.inputs import itk_path
from volseg.io.meshes.common import tag, with_tag
from volseg.mesh import Mesh


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    surface = mesh.to_pyvista()
    if space:
        surface.field_data["SPACE"] = [space]
    else:
        surface.field_data["description"] = [tag(mesh, space)]
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(surface)
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()  # VTK only logs a failure to write a file.
    writer.Write()
    path.write_text(writer.GetOutputString(), encoding="utf-8")


def read(path: Path) -> tuple[Mesh, str | None]:
    import pyvista

    # It only warns of a damaged file.
    with itk_path(path) as name, warnings.catch_warnings(action="error", category=UserWarning):
        surface = pyvista.read(name, force_ext=".vtp").triangulate()
    colours, labels = surface.point_data.get("colours"), surface.cell_data.get("labels")
    mesh = Mesh(surface.points, surface.regular_faces.reshape(-1, 3), colours, labels)
    mesh, _ = with_tag(mesh, str(surface.field_data.get("description", [""])[0]).encode())
    return mesh, surface.field_data.get("SPACE", [None])[0]
