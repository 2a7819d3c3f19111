"""3MF as the format's own consortium reads it."""

import numpy as np
import pytest


def parts_by_lib3mf(path):
    """The model, read strictly, and each mesh object with its vertices and faces."""
    model = pytest.importorskip("lib3mf").get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    reader.SetStrictModeActive(True)
    reader.ReadFromFile(str(path))
    assert reader.GetWarningCount() == 0
    parts, objects = [], model.GetMeshObjects()
    while objects.MoveNext():
        part = objects.GetCurrentMeshObject()
        vertices = np.array([list(vertex.Coordinates) for vertex in part.GetVertices()])
        parts.append((part, vertices, np.array([list(face.Indices) for face in part.GetTriangleIndices()])))
    return model, parts
