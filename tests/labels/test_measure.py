import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import volseg as vs
from volseg.labels.measure import measure_regions


def pick(row, *columns):
    return [row[column] for column in columns]


def test_the_ibsi_digital_phantom(shared):
    folder = shared / "data/medical/formats/ibsi_digital_phantom"
    (row,) = measure_regions(vs.read_labels(folder / "mask.nii.gz"), vs.read_volume(folder / "image.nii.gz"))
    reference = {"volume_ml": 0.592, "ibsi_volume_mm3": 556, "ibsi_area_mm2": 388, "sphericity": 0.843}
    reference |= {"diameter_mm": 13.1, "major_axis_mm": 11.4, "minor_axis_mm": 9.31, "least_axis_mm": 8.54}
    reference |= {"mean": 2.15, "median": 1, "min": 1, "p10": 1, "p90": 4, "max": 6}
    assert {name: float(f"{row[name]:.3g}") for name in reference} == reference
    assert round(row["sd"] ** 2, 2) == 3.05


@pytest.mark.parametrize("seed", range(3))
def test_against_numpy_and_scikit_image(seed):
    from skimage.measure import marching_cubes, mesh_surface_area

    random = np.random.default_rng(seed)
    mask = np.pad(ndimage.gaussian_filter(random.normal(size=(12, 20, 22)), 2.5) > 0, 1)
    grid = vs.Grid.regular(
        mask.shape, (2, 0.7, 0.9), (5, -8, 30), Rotation.from_rotvec([0.2, 0.1, 1]).as_matrix()
    )
    image = random.normal(100, 30, mask.shape)
    image[tuple(np.argwhere(mask)[0])] = np.nan
    (row,) = measure_regions(vs.LabelMap(mask, grid), image, percentiles=[2.5])
    values, points = image[mask][1:], grid.to_world(np.argwhere(mask))
    expected = [values.mean(), values.std(), *np.percentile(values, [0, 2.5, 50, 100])]
    assert pick(row, "mean", "sd", "min", "p2.5", "median", "max") == pytest.approx(expected)
    assert pick(row, "centroid_x_mm", "centroid_y_mm", "centroid_z_mm") == pytest.approx(points.mean(axis=0))
    axes = 4 * np.linalg.eigvalsh(np.cov(points.T)) ** 0.5
    assert pick(row, "least_axis_mm", "minor_axis_mm", "major_axis_mm") == pytest.approx(axes)
    vertices, faces, *_ = marching_cubes(mask, 0.5)
    world = grid.to_world(vertices)
    assert row["diameter_mm"] == pytest.approx(pdist(world).max())
    axial = max(
        pdist(world[vertices[:, 0] == z]).max(initial=0) for z in np.flatnonzero(mask.any(axis=(1, 2)))
    )
    assert row["axial_diameter_mm"] == pytest.approx(axial)
    assert row["ibsi_area_mm2"] == pytest.approx(mesh_surface_area(world, faces), rel=0.005)
    assert row["pieces"] == ndimage.label(mask)[1] and not row["cut_off"]


def test_recist_is_axial_however_the_scan_is_stored():
    grid = vs.Grid.regular((45, 100, 100), (2, 0.5, 0.5), (-25, -25, -44))
    x, y, z = grid.to_world(np.indices(grid.shape).T).T
    mask = ((0.8 * x + 0.6 * y) / 20) ** 2 + ((0.6 * x - 0.8 * y) / 8) ** 2 + (z / 35) ** 2 < 1
    (row,) = measure_regions(vs.LabelMap(mask, grid))
    lengths = pick(row, "diameter_mm", "axial_diameter_mm", "axial_perpendicular_mm")
    assert lengths == pytest.approx([70, 40, 16], abs=0.7)
    sagittal = vs.Grid(mask.T.shape, grid.world_from_index[:, [2, 1, 0, 3]])
    (turned,) = measure_regions(vs.LabelMap(mask.T, sagittal))
    assert turned.pop("name") == row.pop("name") and turned == pytest.approx(row, rel=2e-3, abs=1e-6)


def test_one_voxel():
    (row,) = measure_regions(np.pad(np.ones((1, 1, 1)), ((0, 1), (1, 1), (1, 1))))
    assert pick(row, "diameter_mm", "axial_perpendicular_mm", "major_axis_mm", "cut_off") == [1, 1, 0, True]


def test_an_image_on_a_coarser_grid_keeps_its_own_values_and_gives_its_peak():
    uptake = np.random.default_rng(0).random((12, 12, 12))
    pet = vs.Volume(uptake, vs.Grid.regular(uptake.shape, 4, 1.5))
    array = np.zeros((48, 48, 48), np.uint8)
    array[:20, 8:28, 8:28], array[40, 40, 40] = 1, 2
    large, tiny = measure_regions(vs.LabelMap.of(array), pet, suv=True)
    centres = np.argwhere(np.ones(uptake.shape))
    inner = centres[array[tuple((4 * centres + 2).T)] == 1]
    means = [uptake.ravel()[4 * np.linalg.norm(centres - each, axis=1) < 6.2].mean() for each in inner]
    assert pick(large, "suv_max", "suv_peak") == pytest.approx([uptake[:5, 2:7, 2:7].max(), max(means)])
    assert (large["voxels"], tiny["suv_max"], tiny["suv_peak"]) == (8000, None, None)


@pytest.mark.parametrize("name", ["picture.png", "stack.npy"])
def test_no_millimetres_without_a_voxel_size(tmp_path, name):
    array = np.pad(np.ones((6, 10, 20), np.uint8), 2)
    vs.write_labels(tmp_path / name, array[4] if name.endswith("png") else array)
    labels = vs.read_labels(tmp_path / name)
    row = measure_regions(labels)[0] | vs.measure_labels(labels)[0]
    assert not [column for column in row if "mm" in column] and row["volume_ml"] is None
    assert row["area_px2"] == pytest.approx(200 if name.endswith("png") else 760, rel=0.2)
    assert row["centroid_x_px"] == 11.5
