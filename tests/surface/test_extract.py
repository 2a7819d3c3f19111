import itertools

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from volseg import Grid, InputError, LabelMap, extract_surface, use_threads, write_mesh
from volseg.progress import Observer, observed_by
from volseg.surface import isosurface
from volseg.surface.extents import label_extents


def ball(radius, spacing):
    shape = np.ceil(2 * radius / np.array(spacing) + 6).astype(int)
    grid = Grid.regular(shape, spacing)
    centre = grid.to_world(shape / 2 + [0.21, 0.13, 0.37])
    distances = np.linalg.norm(grid.to_world(np.moveaxis(np.indices(shape), 0, -1)) - centre, axis=-1)
    return LabelMap(distances < radius, grid), centre, distances


def as_printed(mesh):
    """The mesh as a slicer sees an STL file: 32-bit vertices, merged where they are equal."""
    return trimesh.Trimesh(mesh.vertices.astype(np.float32), mesh.faces, process=True)


def assert_solid(mesh):
    printed = as_printed(mesh)
    assert len(printed.vertices) == len(mesh.vertices)
    assert printed.is_watertight
    assert printed.is_winding_consistent
    assert printed.volume > 0
    assert printed.area_faces.min() > 0


def test_every_cell_case_is_closed_and_outward():
    for code in range(1, 256):
        field = np.unpackbits(np.uint8(code)).reshape(2, 2, 2)
        mesh = isosurface(field, Grid.regular(field.shape), 0.5)
        assert mesh.is_closed, code
        assert mesh.volume > 0, code


def test_isosurface_of_noise_is_a_solid_even_where_values_equal_the_level():
    field = np.random.default_rng(0).integers(-2, 3, (24, 24, 24)).astype(np.float32)
    assert_solid(isosurface(field, Grid.regular(field.shape, origin=(300, -200, 900))))


def test_isosurface_has_the_vertices_that_scikit_image_finds():
    labels, _, distances = ball(9, (1, 1, 1))
    ours = isosurface(-distances, labels.grid, -9).vertices
    theirs = marching_cubes(distances, 9)[0][:, ::-1]
    assert len(ours) == len(theirs)
    assert np.linalg.norm(ours[:, None] - theirs, axis=2).min(axis=1).max() < 0.01


def test_isosurface_of_nothing_has_no_faces():
    mesh = isosurface(np.full((3, 4, 5), np.nan), Grid.regular((3, 4, 5)))
    assert len(mesh.faces) == 0
    assert not mesh.is_closed


@given(
    st.integers(0, 1000),
    st.tuples(*[st.integers(1, 9)] * 3),
    st.integers(1, 3),
    st.sampled_from([0.1, 0.5, 0.9]),
    st.booleans(),
)
def test_noise_with_diagonal_voxels_and_touching_labels_is_a_solid(seed, shape, count, filled, smooth):
    random = np.random.default_rng(seed)
    array = random.integers(1, count + 1, shape) * (random.random(shape) < filled)
    array[0, 0, 0] = 1
    assert_solid(
        extract_surface(LabelMap(array, Grid.regular(shape, (3, 0.7, 0.7), (150, -200, 900))), smooth=smooth)
    )


def test_touching_labels_are_each_closed_in_an_stl_file(tmp_path):
    array = np.ones((12, 12, 12), np.uint8)
    array[6:] = 2
    array[2:9, 3:8, 3:8] = 3
    array[..., -1] = 0
    mesh = extract_surface(array)
    write_mesh(tmp_path / "blocks.stl", mesh)
    assert trimesh.load(tmp_path / "blocks.stl").is_watertight
    for value in (1, 2, 3):
        assert mesh.select(mesh.labels == value).volume == pytest.approx((array == value).sum(), rel=0.02)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (5, 0.8, 0.8), (0.8, 4, 0.8)])
def test_a_ball_comes_out_round_without_terraces_or_shrinkage(spacing):
    labels, centre, _ = ball(30, spacing)
    mesh = extract_surface(labels)
    outward = mesh.vertices[mesh.faces].mean(axis=1) - centre
    cosines = (outward * mesh.face_vectors).sum(axis=1) / np.linalg.norm(outward, axis=1) / mesh.face_areas
    assert np.average(np.degrees(np.arccos(cosines.clip(-1, 1))), weights=mesh.face_areas) < 5
    assert mesh.area == pytest.approx(4 * np.pi * 30**2, rel=0.015)
    assert mesh.volume == pytest.approx(labels.counts[1] * labels.grid.voxel_volume, rel=0.002)


def test_parts_one_voxel_thin_survive_beside_a_large_body():
    array = np.zeros((40, 40, 40), np.uint8)
    array[2:20, 2:20, 2:20] = array[10, 10, 20:38] = 1
    array[range(20, 38), range(20, 38), 15] = 1
    mesh = extract_surface(array)
    x, y, z = mesh.vertices.T
    assert as_printed(mesh).body_count == 1
    assert np.hypot(y - 10, z - 10)[(x > 25) & (x < 35)].min() > 0.35
    assert np.hypot(x - 15, (y - z) / 2**0.5)[(y > 25) & (y < 35)].min() > 0.2
    assert min(x.max(), y.max()) > 37


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_one_handed_shape_is_the_same_however_it_is_stored(order):
    array = np.zeros((14, 16, 20), np.uint8)
    array[2:5, 2:5, 2:18] = array[2:5, 2:12, 15:18] = array[2:11, 9:12, 15:18] = 1
    image = Grid.regular(
        array.shape, (2, 1, 0.7), (5, -9, 30), Rotation.from_rotvec([0.2, 0.1, 0.3]).as_matrix()
    ).to_sitk(array)
    expected = extract_surface(image)
    centres = [image.TransformIndexToPhysicalPoint(index[::-1]) for index in np.argwhere(array).tolist()]
    np.testing.assert_allclose(as_printed(expected).center_mass, np.mean(centres, axis=0), atol=0.15)
    for flips in itertools.product([False, True], repeat=3):
        stored = LabelMap.of(sitk.PermuteAxes(image, order))
        box = tuple(slice(None, None, -1 if flip else 1) for flip in flips)
        mesh = extract_surface(LabelMap(stored.array[box], stored.grid.crop(box)))
        assert mesh.volume > 0
        np.testing.assert_allclose(mesh.vertices, expected.vertices, atol=1e-4)


def test_isosurface_is_outward_on_a_left_handed_grid():
    labels, _, distances = ball(4, (1, 1, 1))
    assert isosurface(4 - distances, labels.grid.crop(np.s_[::-1, :, :])).volume > 0


def test_an_object_at_the_edge_is_capped_flat_and_the_user_is_told():
    labels = ball(8, (2, 1, 1))[0]
    half = LabelMap(labels.array[7:], labels.grid.crop(np.s_[7:, :, :]), {1: "liver"})
    with observed_by(Observer()) as observer:
        mesh = extract_surface(half)
    assert_solid(mesh)
    assert np.count_nonzero(mesh.vertices[:, 2] == 13) == half.array[0].sum()
    assert mesh.vertices[:, 2].min() == 13
    assert any("cuts off liver" in text for text in observer.notes)


def test_the_thread_count_changes_nothing():
    array = ndimage.gaussian_filter(np.random.default_rng(1).random((30, 30, 30)), 2) > 0.5
    meshes = []
    for threads in (1, 3):
        with use_threads(threads):
            meshes.append(extract_surface(array, max_faces=4000))
    np.testing.assert_array_equal(meshes[0].vertices, meshes[1].vertices)
    np.testing.assert_array_equal(meshes[0].faces, meshes[1].faces)


def test_decimation_keeps_shape_volume_labels_and_tunnels():
    z, y, x = np.indices((20, 60, 60)) - np.reshape([9.5, 29.5, 29.5], (3, 1, 1, 1))
    array = (np.hypot(np.hypot(x, y) - 20, z) < 6) * 300 + (x**2 + y**2 + z**2 < 49) * 2
    full, small = extract_surface(array), extract_surface(array, max_faces=1001)
    assert len(small.faces) == 1000
    assert_solid(small)
    for value, euler_number in ((300, 0), (2, 2)):
        part = small.select(small.labels == value)
        assert as_printed(part).euler_number == euler_number
        assert part.volume == pytest.approx(full.select(full.labels == value).volume)
    x, y, z = (small.select(small.labels == 300).vertices - [29.5, 29.5, 9.5]).T
    assert np.abs(np.hypot(np.hypot(x, y) - 20, z) - 6).max() < 0.8


def test_decimation_stops_short_rather_than_break_the_mesh():
    with observed_by(Observer()) as observer:
        mesh = extract_surface(np.random.default_rng(2).integers(0, 3, (10, 10, 10)), max_faces=4)
    assert_solid(mesh)
    assert any("separate pieces" in text for text in observer.notes)


def test_label_extents_agree_with_scipy():
    array = np.random.default_rng(3).integers(0, 400, (6, 7, 8)).astype(np.uint16)
    boxes = enumerate(ndimage.find_objects(array), 1)
    assert label_extents(array) == {value: ((array == value).sum(), box) for value, box in boxes if box}


def test_empty_labels_are_refused():
    with pytest.raises(InputError, match="every voxel is 0"):
        extract_surface(np.zeros((5, 5, 5), np.uint8))


def test_each_of_many_real_organs_keeps_its_volume(shared):
    labels = LabelMap.of(
        sitk.ReadImage(shared / "data/medical/labelled/mr_abdomen_3mm_totalseg/truth.nii.gz")
    )
    mesh = extract_surface(labels)
    assert_solid(mesh)
    for value, count in labels.counts.items():
        assert mesh.select(mesh.labels == value).volume == pytest.approx(
            count * labels.grid.voxel_volume, rel=0.02
        )


def test_slabs_join_without_a_seam(monkeypatch):
    field = np.random.default_rng(4).normal(size=(11, 6, 7))
    whole = isosurface(field, Grid.regular(field.shape))
    monkeypatch.setattr("volseg.surface.cubes._SLAB_VOXELS", 1)
    np.testing.assert_array_equal(isosurface(field, Grid.regular(field.shape)).faces, whole.faces)
