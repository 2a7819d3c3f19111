"""Work in blocks, against the same work on the whole."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy import ndimage

import volseg as vs
from volseg.blocks.lazy import Lazy, Part, Sparse, whole_box
from volseg.blocks.options import BlockOptions, block_options
from volseg.blocks.store import Blocks

SHAPE = (40, 49, 45)
GRID = vs.Grid.regular(SHAPE, (1.2, 1, 1), (3, 4, 5), np.diag([-1, 1, 1]))


def ball(centre, radius, shape=SHAPE):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, 3) - centre, axis=3) <= radius


def noisy(mask, sigma=12):
    clean = 60 + 80 * ndimage.gaussian_filter(mask.astype(float), 0.7)
    return (clean + np.random.default_rng(0).normal(0, sigma, mask.shape)).clip(0, 255).astype(np.uint8)


def blobs(seed=0):
    """Two labels that touch, in many pieces, with cavities, and cut off by the image's edge."""
    random = np.random.default_rng(seed)
    field, side = (ndimage.gaussian_filter(random.normal(size=SHAPE), sigma) for sigma in (1.5, 9))
    array = (field > np.where(side > 0, -0.07, 0.07)) * np.where(side > 0, 1, 300)
    array[:20, :34, :34] = 0
    array[20:, 14:, 14:34][ball((12, 18, 10), 11, (20, 35, 20))] = 1
    return vs.LabelMap(array, GRID, {300: "specks"})


def numbers(row):
    return {key: float(value) for key, value in row.items() if key != "name"}


def lazily(value):
    return replace(value, array=Part(value.array, whole_box(value.grid.shape)))


def on_the_whole(function, *arguments, **options):
    token = block_options.set(BlockOptions())
    try:
        return function(*arguments, **options)
    finally:
        block_options.reset(token)


@pytest.fixture(autouse=True)
def small_blocks(small_blocks):
    """Twelve blocks."""
    block_options.set(options := replace(small_blocks, side=24))
    return options


@pytest.fixture(autouse=True)
def never_whole(monkeypatch):
    def refuse(voxels, *_, **__):
        assert voxels.shape[:3] != SHAPE, "the volume was read whole"
        return voxels[:]

    monkeypatch.setattr(Lazy, "__array__", refuse)


@pytest.mark.parametrize(
    ("level", "options"),
    [("otsu", {}), (100, {"smoothness": 2, "connectivity": 26}), ((None, 95.5), {"within": ball(20, 22)})],
)
def test_a_threshold_in_blocks_is_that_of_the_whole(level, options):
    volume = vs.Volume(noisy(ball((12, 14, 14), 11)), GRID)
    whole = on_the_whole(vs.methods.threshold, volume, level, **options)
    for given in (volume, lazily(volume)):
        result = vs.methods.threshold(given, level, **options)
        assert result.labels.is_lazy == given.is_lazy
        assert np.array_equal(result.labels.voxels[:], whole.labels.array)
        assert result.details == pytest.approx(whole.details)
        assert result.energy_parts == pytest.approx(whole.energy_parts, rel=1e-4)


def test_strokes_pick_pieces_of_a_threshold_across_blocks():
    volume, seeds, _ = two_balls()
    volume.array[30:39, 2:20, 2:40] = 140
    seeds = vs.Seeds(np.array([0, 1, 700, 0])[seeds.array], GRID, {700: "right"})
    whole = on_the_whole(vs.methods.threshold, volume, 100, seeds=seeds).labels
    labels = vs.methods.threshold(lazily(volume), 100, seeds=seeds).labels
    assert labels.is_lazy and labels.names == {700: "right"} and np.array_equal(labels.voxels[:], whole.array)
    assert set(whole.counts) == {1, 700} and not whole.array[35, 10].any()


def test_a_threshold_in_blocks_leaves_out_what_has_no_data():
    array = np.stack([noisy(ball(20, 14))] * 2, axis=3).astype(np.float32)
    array[:, :17] = np.nan
    whole = on_the_whole(vs.methods.threshold, vs.Volume(array, GRID), (None, 100))
    result = vs.methods.threshold(lazily(vs.Volume(array, GRID)), (None, 100))
    assert np.array_equal(result.labels.voxels[:], whole.labels.array)


@pytest.mark.parametrize(
    "steps",
    [
        {"largest": True},
        {"min_island": 30, "fill_holes": True},
        {"close": 3, "shrink": 1, "smooth": 2},
        {"grow": 2, "only": "specks"},
        {"merge": True, "subtract": ball(30, 9), "fill_holes": True},
        {"only": 1, "union": 300, "keep_at": (32, 32, 24), "crop": np.s_[3:, 5:, :44]},
    ],
)
def test_cleaning_in_blocks_is_cleaning_the_whole(steps):
    labels = blobs()
    whole, result = vs.clean_labels(labels, **steps), vs.clean_labels(lazily(labels), **steps)
    assert result.is_lazy and np.array_equal(result.voxels[:], whole.array)
    assert not np.array_equal(whole.array, labels.array)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_measures_in_blocks_are_those_of_the_whole(dtype):
    labels, image = blobs(1), vs.Volume((1.37 * noisy(ball(20, 14)) - 99).astype(dtype), GRID)
    rows = zip(
        vs.measure_regions(lazily(labels), lazily(image)), vs.measure_regions(labels, image), strict=True
    )
    for row, whole in rows:
        assert numbers(row) == pytest.approx(numbers(whole), rel=1e-4)
        assert row["pieces"] == ndimage.label(labels.array == row["label"])[1]


def test_the_surface_has_no_seam():
    labels = blobs()
    with vs.use_threads(2):
        whole, mesh = on_the_whole(vs.extract_surface, labels), vs.extract_surface(lazily(labels))
    assert mesh.is_closed and len(mesh.faces) == len(whole.faces) and mesh.names == whole.names
    one_block = on_the_whole(vs.extract_surface, lazily(labels))
    assert (np.quantile(vs.distance_to_mesh(mesh.vertices, one_block), [0.99, 1]) < [0.1, 0.5]).all()
    assert mesh.volume == pytest.approx(whole.volume, rel=0.01)
    for row, expected in zip(
        vs.check_printing(lazily(labels)), on_the_whole(vs.check_printing, labels), strict=True
    ):
        assert numbers(row) == pytest.approx(numbers(expected), rel=0.05, abs=0.02)
    assert vs.measure_labels(lazily(labels))[0]["area_mm2"] == pytest.approx(
        mesh.select(mesh.labels == 1).area, 1e-3
    )


def test_a_surface_past_the_limit_is_simplified_and_stays_closed(small_blocks):
    block_options.set(replace(small_blocks, side=12, most_faces=1500))
    mask = ball((20, 24, 30), 19) & ~ball((20, 24, 26), 9)
    mesh = vs.extract_surface(lazily(vs.LabelMap(mask, GRID)))
    theirs = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert len(mesh.faces) <= 1500 and theirs.is_watertight and theirs.euler_number == 4
    assert theirs.volume == pytest.approx(mask.sum() * GRID.voxel_volume, rel=0.02)


def two_balls():
    truth = ball((14, 15, 14), 10) + 2 * ball((26, 34, 31), 10).astype(np.uint8)
    marks = np.zeros(SHAPE, np.uint8)
    marks[14, 15, 10:19], marks[26, 30:39, 31] = 1, 2
    marks[14, 1, :], marks[14, 30, :20], marks[26, 47, :], marks[26, 20, 26:], marks[38, 20] = [3] * 5
    return vs.Volume(noisy(truth > 0), GRID), vs.Seeds(marks, GRID, {1: "left", 3: "background"}), truth


def test_seeds_give_objects_at_full_resolution():
    volume, seeds, truth = two_balls()
    within = np.ones(SHAPE, bool)
    within[:7] = False
    result = vs.segment_volume(lazily(volume), seeds, within=within)
    whole, labels = vs.segment_volume(volume, seeds, within=within).labels.array, result.labels.voxels[:]
    assert result.labels.is_lazy and result.labels.names == {1: "left"} and result.background == 3
    assert not labels[:7].any() and np.array_equal(labels[seeds.array > 0], seeds.array[seeds.array > 0] % 3)
    for value in (1, 2):
        assert vs.dice(labels == value, whole == value) > 0.97
        assert vs.dice(labels == value, (truth == value) & within) > 0.95


def test_objects_whose_surroundings_fit_are_those_of_the_whole(small_blocks):
    block_options.set(replace(small_blocks, whole=GRID.size))
    volume, seeds, _ = two_balls()
    grid = vs.Grid.regular(SHAPE, (1.2, 1, 1), direction=[[0, -1, 0], [0, 0, 1], [-1, 0, 0]])
    volume, within = vs.Volume(volume.array, grid), ~ball((14, 15, 3), 5)
    whole, result = (vs.segment_volume(each, seeds.array, within=within) for each in (volume, lazily(volume)))
    assert result.labels.is_lazy and np.array_equal(result.labels.voxels[:], whole.labels.array)
    assert (result.energy, result.background_reason) == (whole.energy, whole.background_reason)


def test_a_small_object_in_a_huge_volume_needs_no_pass_over_it(tmp_path, monkeypatch):
    block_options.set(BlockOptions())
    volume, seeds, truth = two_balls()
    huge, box = (
        np.memmap(tmp_path / "a_2000x2000x2000.raw", mode="w+", shape=(2000,) * 3),
        np.s_[-40:, -49:, -45:],
    )
    huge[box] = volume.array
    scan = vs.read_volume(huge.filename)
    monkeypatch.setattr(Blocks, "make", None)
    marks = Sparse(huge.shape, seeds.marks[0] + np.subtract(huge.shape, SHAPE), seeds.marks[1])
    labels = vs.segment_volume(scan, vs.Seeds(marks, scan.grid, background=3)).labels
    assert vs.dice(labels.voxels[box] == 2, truth == 2) > 0.9


def test_labels_of_a_reduced_copy_are_refined():
    from volseg.segment.large import refine_labels

    volume, seeds, truth = two_balls()
    coarse = vs.reduce_volume(vs.LabelMap(truth, GRID), 5000)
    seeds.array[14, 15, 4:8] = 3
    labels = refine_labels(lazily(volume), coarse, seeds).voxels[:]
    assert not labels[14, 15, 4:8].any()
    assert (
        vs.dice(labels > 0, truth > 0) > vs.dice(vs.resample_labels(coarse, GRID).array > 0, truth > 0) + 0.02
    )


@pytest.mark.parametrize("whole", [40_000, 400_000])
def test_outlines_are_filled_and_kept(whole, small_blocks):
    block_options.set(replace(small_blocks, whole=whole))
    truth, drawn = ball((20, 24, 22), 15), [11, 18, 25, 31, 37]
    volume, outlines = vs.Volume(noisy(truth), GRID), np.zeros(SHAPE, np.uint8)
    outlines[:, drawn] = truth[:, drawn]
    result = vs.fill_slices(lazily(volume), lazily(vs.LabelMap(outlines, GRID)))
    labels, expected = result.labels.voxels[:], vs.fill_slices(volume, outlines)
    assert np.array_equal(labels[:, drawn], outlines[:, drawn]) and result.details["next_slice"]["axis"] == 1
    assert vs.dice(labels, expected.labels.array) > (0.999 if whole > GRID.size else 0.97)


@pytest.fixture
def scan(tmp_path):
    vs.write_volume(tmp_path / "scan.zarr", two_balls()[0])
    return tmp_path / "scan.zarr"


def test_the_commands_take_a_large_volume_to_a_mesh_and_a_table(scan, tmp_path, volseg_cli):
    strokes = [[[10, 15, 14], [18, 15, 14]]], [[[0, 1, 14], [44, 1, 14]], [[0, 30, 14], [44, 30, 26]]]
    labels = [
        {"name": name, "strokes": own} for name, own in zip(("ball", "background"), strokes, strict=True)
    ]
    (tmp_path / "seeds.json").write_text(json.dumps({"version": 1, "coordinates": "voxel", "labels": labels}))
    names = (
        "seeds.json",
        "ball.tif",
        "ball.png",
        "all.zarr",
        "rest.zarr",
        "rest.stl",
        "rest.csv",
        "part.nii",
    )
    seeds, one, picture, both, rest, mesh, table, part = (tmp_path / name for name in names)
    (row,) = volseg_cli("segment", scan, "--seeds", seeds, "-o", one, "--preview", picture, "--json").report[
        "labels"
    ]
    assert row["name"] == "ball" and row["voxels"] == pytest.approx(4169, rel=0.15)
    assert volseg_cli("segment", scan, "--threshold", "otsu", "-o", both, "--json").report["low"] > 90
    report = volseg_cli("clean", both, "--subtract", one, "--largest", "-o", rest, "--json").report
    assert report["labels"][0]["pieces"] == 1 and report["notes"] == []
    assert volseg_cli("mesh", rest, "-o", mesh, "--max-faces", 500).status == 0
    assert trimesh.load(mesh).is_watertight and len(trimesh.load(mesh).faces) == 500
    (row,) = volseg_cli("measure", rest, "--image", scan, "-o", table, "--json").report["labels"]
    assert row["diameter_mm"] == pytest.approx(25, abs=2) and row["median"] == pytest.approx(137, abs=4)
    assert volseg_cli("convert", scan, part, "--crop", rest).status == 0
    assert max(vs.read_volume(part).grid.shape) <= 23
    assert {each.name for each in tmp_path.iterdir()} == {"scan.zarr", *names}


def test_info_finds_the_background_without_the_whole(scan, tmp_path, volseg_cli):
    seeds = two_balls()[1]
    vs.write_seeds(tmp_path / "seeds.zarr", vs.Seeds(seeds.array, GRID))
    for image in ((), ("--image", scan)):
        assert (
            volseg_cli("info", tmp_path / "seeds.zarr", *image, "--json").report["background"]["label"] == 3
        )


def test_an_interrupted_run_resumes_unless_its_input_or_options_changed(
    scan, tmp_path, volseg_cli, monkeypatch
):
    made, make = [], Blocks.make

    def counted(blocks, task, box):
        if type(task).__name__ == "_Cut":
            if len(made) == limit:
                raise KeyboardInterrupt
            made.append(box)
        make(blocks, task, box)

    def run(level):
        made.clear()
        return volseg_cli("segment", scan, "--threshold", level, "-o", tmp_path / "out.zarr", "--threads", 1)

    monkeypatch.setattr(Blocks, "make", counted)
    for change, level, expected in [(None, 100, 12 - 5), (None, 101, 12), (np.s_[:9], 100, 12)]:
        limit = 5
        assert run(100).status == 130
        volume, limit = two_balls()[0], None
        if change:
            volume.array[change] = 200
            vs.write_volume(scan, volume)
        outcome = run(level)
        assert len(made) == expected and not list(tmp_path.glob("*blocks"))
        assert ("earlier run" in outcome.stderr) == (not change)
        whole = on_the_whole(vs.methods.threshold, volume, level).labels.array
        assert np.array_equal(vs.read_labels(tmp_path / "out.zarr").voxels[:], whole)


def test_blocks_are_made_on_a_cluster(scan, tmp_path, volseg_cli):
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=1, processes=False, **settings) as cluster, Client(cluster) as client:
        arguments = "segment", scan, "--threshold", 100, "--json", "--mesh"
        report = volseg_cli(*arguments, tmp_path / "a.stl", "--scheduler", cluster.scheduler_address).report
        # One task for each of unpacking, the threshold, the survey and the surface.
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 4
    assert report["labels"] == volseg_cli(*arguments, tmp_path / "b.stl").report["labels"]
    assert (tmp_path / "a.stl").read_bytes() == (tmp_path / "b.stl").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("segment", "--method", "kmeans", "-o", "a.zarr"), "The kmeans method"),
        (("segment", "--threshold", "lung", "-o", "a.zarr"), "--threshold lung"),
        (("segment", "--threshold", "5", "-o", "a.nii.gz"), "as NIfTI"),
        (("convert", "a.nrrd"), "as NRRD"),
    ],
)
def test_what_cannot_be_done_in_blocks_is_refused_by_name(arguments, name, tmp_path, volseg_cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("volseg.memory.available_bytes", lambda: 10**9)
    with (tmp_path / "huge_2000x2000x2000.raw").open("wb") as file:
        file.truncate(2000**3)
    outcome = volseg_cli(arguments[0], file.name, *arguments[1:])
    assert outcome.status == 2 and name in outcome.stderr and len(list(tmp_path.iterdir())) == 1
