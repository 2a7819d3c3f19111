import numpy as np
import trimesh

from volseg.surface.rings import rings_of


def test_sorted_rings_give_each_edge_with_the_faces_on_both_sides():
    faces = np.random.default_rng(0).permutation(trimesh.creation.icosphere(2).faces).astype(np.int32)
    third = {(a, b): c for turn in range(3) for a, b, c in np.roll(faces, turn, axis=1).tolist()}
    rings = rings_of(faces, faces.max() + 1).sorted()
    vertices = np.repeat(np.arange(faces.max() + 1), np.diff(rings.starts))
    found = np.column_stack([vertices, rings.neighbours, rings.following, rings.preceding()])
    assert found.tolist() == [[a, b, third[a, b], third[b, a]] for a, b in sorted(third)]
