import numpy as np
import pytest
import trimesh

from volseg import InputError, Mesh

TORUS = trimesh.creation.torus(5, 2).apply_translation([10, -40, 7])


def test_properties_agree_with_trimesh():
    mesh = Mesh(TORUS.vertices, TORUS.faces)
    assert mesh.is_closed
    assert mesh.area == pytest.approx(TORUS.area)
    assert mesh.volume == pytest.approx(TORUS.volume)
    assert (mesh.vertex_normals * TORUS.vertex_normals).sum(axis=1).min() > 0.99
    assert mesh.to_pyvista().volume == pytest.approx(TORUS.volume)


@pytest.mark.parametrize(
    "faces",
    [TORUS.faces[1:], np.vstack([TORUS.faces[:1, ::-1], TORUS.faces[1:]]), np.vstack([TORUS.faces] * 2)],
    ids=["hole", "turned face", "four faces to an edge"],
)
def test_a_flawed_mesh_is_not_closed(faces):
    assert not Mesh(TORUS.vertices, faces).is_closed


@pytest.mark.parametrize(
    ("vertices", "faces"),
    [
        (np.eye(3), [[0, 1, 3]]),
        (np.eye(3), [[0, 1, -1]]),
        (np.eye(3) * np.nan, [[0, 1, 2]]),
        (np.eye(4), [[0, 1, 2]]),
    ],
)
def test_bad_arrays_are_refused(vertices, faces):
    with pytest.raises(InputError):
        Mesh(vertices, faces)


def test_label_parts_are_the_faces_of_each_label():
    from volseg.mesh import label_parts

    rng = np.random.default_rng(0)
    mesh = Mesh(rng.random((40, 3)), rng.integers(5, 40, (30, 3)), labels=rng.choice([2, 7, 9], 30))
    parts = dict(label_parts(mesh))
    assert list(parts) == [2, 7, 9]
    for value, part in parts.items():
        assert np.array_equal(part.vertices[part.faces], mesh.vertices[mesh.faces[mesh.labels == value]])
        assert len(part.vertices) == len(np.unique(part.faces))
