import numpy as np
import pytest
import trimesh
from scipy import ndimage

from volseg import Grid, InputError, LabelMap, Mesh
from volseg.metrics import compare_labels, compare_meshes, dice, distance_to_mesh, measure_labels

GRID = Grid.regular((20, 24, 28), (2.5, 0.8, 1.0), (4, 5, 6))


def blobs(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GRID.shape), 2.5)
    return LabelMap((field > 0.02) + 2 * (field < -0.03), GRID)


def sphere(radius):
    shape = trimesh.creation.icosphere(4, radius)
    return Mesh(shape.vertices, shape.faces)


def test_dice():
    assert dice([1, 1, 0, 0], [0, 2, 2, 2]) == 0.4
    assert dice([0], [0]) == 1


def test_label_scores_agree_with_distance_transforms():
    result, truth = blobs(0), blobs(1)
    rows = compare_labels(result, truth)
    assert [row["label"] for row in rows] == [1, 2]
    for row in rows:
        a, b = (side.array == row["label"] for side in (result, truth))
        borders = [mask & ~ndimage.binary_erosion(mask) for mask in (a, b)]
        distances = [
            ndimage.distance_transform_edt(~to, GRID.spacing)[start] for start, to in (borders, borders[::-1])
        ]
        assert row["dice"] == pytest.approx(2 * (a & b).sum() / (a.sum() + b.sum()))
        assert row["hd95_mm"] == pytest.approx(max(np.percentile(one_way, 95) for one_way in distances))
        assert row["mean_distance_mm"] == pytest.approx(np.concatenate(distances).mean())


def test_labels_are_compared_by_position_not_by_index():
    result, truth = blobs(0), blobs(1)
    box = np.s_[::-1, :, ::-1]
    flipped = GRID.crop(box)
    stored = LabelMap(
        result.array[box].transpose(2, 0, 1), Grid((28, 20, 24), flipped.world_from_index[:, [2, 0, 1, 3]])
    )
    for row, expected in zip(compare_labels(stored, truth), compare_labels(result, truth), strict=True):
        assert row == pytest.approx(expected)


def test_voxels_outside_a_cropped_truth_count_against_the_result():
    whole = LabelMap(np.ones(GRID.shape), GRID)
    half = LabelMap(whole.array[:10], GRID.crop(np.s_[:10, :, :]))
    assert compare_labels(whole, half)[0]["dice"] == pytest.approx(2 / 3)


def test_a_coarser_copy_matches():
    coarse = blobs(0)
    fine_grid = Grid.regular((40, 24, 28), (1.25, 0.8, 1.0), (4, 5, 6 - 0.625))
    assert [
        row["dice"] for row in compare_labels(LabelMap(coarse.array.repeat(2, axis=0), fine_grid), coarse)
    ] == [1, 1]


def test_images_of_different_places_are_refused():
    with pytest.raises(InputError, match="do not overlap"):
        compare_labels(blobs(0), LabelMap(blobs(0).array, Grid.regular(GRID.shape, origin=500)))


def test_missing_paired_and_binary_labels():
    truth = blobs(0)
    assert compare_labels(truth.array == 1, truth)[1] == {
        "label": 2,
        "name": "label 2",
        "dice": 0,
        "hd95_mm": None,
        "mean_distance_mm": None,
    }
    assert compare_labels(truth.array > 0, truth, pairs={1: [1, 2]})[0]["dice"] == 1
    assert compare_labels(truth.array > 0, (truth.array > 0) * 255)[0]["dice"] == 1


def test_a_picture_has_outlines_and_areas_only():
    inner, outer = np.pad(np.ones((10, 10)), 5), np.pad(np.ones((14, 14)), 3)
    assert compare_labels(inner, outer)[0]["mean_distance_mm"] == pytest.approx(2.06, abs=0.03)
    assert measure_labels(inner) == [
        {"label": 1, "name": "label 1", "voxels": 100, "volume_ml": None, "area_mm2": 100}
    ]


def test_measurements_of_a_ball():
    distances = np.linalg.norm(np.indices((40, 40, 40)) - 19.3, axis=0)
    (row,) = measure_labels(LabelMap(7 * (distances < 15), Grid.regular((40, 40, 40), 2), {7: "ball"}))
    assert (row["label"], row["name"]) == (7, "ball")
    assert row["volume_ml"] == pytest.approx(4 / 3 * np.pi * 3**3, rel=0.01)
    assert row["area_mm2"] == pytest.approx(4 * np.pi * 30**2, rel=0.01)


@pytest.mark.parametrize("count", [1, 7, 150])
def test_distances_agree_with_brute_force(count):
    random = np.random.default_rng(count)
    triangles = random.normal(size=(count, 1, 3)) + 0.3 * random.normal(size=(count, 3, 3))
    points = 2 * random.normal(size=(100, 3))
    nearest = [
        trimesh.triangles.closest_point(triangles, np.tile(point, (count, 1))) - point for point in points
    ]
    mesh = Mesh(triangles.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    np.testing.assert_allclose(distance_to_mesh(points, mesh), np.linalg.norm(nearest, axis=2).min(axis=1))


@pytest.mark.parametrize("scale", [0.01, 3, 300])
def test_far_distances_to_a_two_sided_surface_agree_with_brute_force(scale):
    ball = trimesh.creation.icosphere(3)
    vertices = ball.vertices * (1 + 0.2 * np.sin(5 * ball.vertices[:, :1]))
    faces = np.concatenate([ball.faces, ball.faces[:300, ::-1]])
    points = scale * np.random.default_rng(0).normal(size=(60, 3))
    nearest = [trimesh.triangles.closest_point(vertices[faces], np.tile(p, (len(faces), 1))) for p in points]
    expected = np.linalg.norm(nearest - points[:, None], axis=2).min(axis=1)
    np.testing.assert_allclose(distance_to_mesh(points, Mesh(vertices, faces)), expected, 1e-10)


def test_distance_to_a_face_without_area():
    assert distance_to_mesh([[1, 3, 0]], Mesh([[0, 0, 0], [2, 0, 0]], [[0, 1, 1]])) == pytest.approx([3])


def test_mesh_scores():
    truth = sphere(80)
    scores = compare_meshes(sphere(81), truth)
    assert scores == pytest.approx(
        {"accuracy": 1, "completeness": 1, "chamfer": 1, "tolerance": 1.25}, abs=0.01
    )
    half = compare_meshes(
        truth.select(truth.vertices[truth.faces, 2].mean(axis=1) > 0), truth, tolerance=0.01
    )
    assert (half["accuracy"], half["completeness"]) == pytest.approx((0, 0.5), abs=0.01)
