from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image

from volseg.io.views import write_views
from volseg.reconstruct.synthetic import make_scene


@pytest.fixture(scope="module")
def scene():
    return make_scene(views=12, size=(160, 120))


@pytest.fixture
def photos(scene, tmp_path):
    write_views(tmp_path / "photos", [replace(view, mask=None) for view in scene.views])
    return tmp_path / "photos"


@pytest.fixture
def carve(volseg_cli, photos, tmp_path):
    def run(*options, output=tmp_path / "pot.ply"):
        return volseg_cli(
            "reconstruct", photos, "-o", output, "--hull-only", "--resolution", 48, "--json", *options
        )

    return run


def test_photographs_become_a_closed_coloured_mesh_and_a_report(carve, scene, tmp_path):
    report = carve("--scale", 0.1, "--preview", tmp_path / "sheet.png").report
    mesh = trimesh.load(tmp_path / "pot.ply")
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(report["volume"], rel=1e-4)
    np.testing.assert_allclose(mesh.extents[:2], np.ptp(scene.truth.vertices, axis=0)[:2] / 10, atol=0.3)
    assert np.ptp(mesh.visual.vertex_colors[:, 0]) > 100
    assert len(report["overlap"]) == 12
    assert min(report["overlap"].values()) > 0.95
    assert report["disagreeing_views"] == []
    assert (report["photographs_without_camera"], report["mirrored"]) == (0, False)
    assert {"reading", "silhouettes", "hull", "checks"} <= set(report["seconds"])
    assert (np.array(Image.open(tmp_path / "sheet.png")) == (0, 255, 120)).all(axis=2).sum() > 12 * 500


def test_masks_are_saved_corrected_and_passed_back_but_never_overwritten(carve, tmp_path):
    first = carve("--save-masks", tmp_path / "masks").report
    assert carve("--save-masks", tmp_path / "masks").status == 0
    assert carve("--masks", tmp_path / "masks").report["volume"] == first["volume"]

    edited = Image.open(tmp_path / "masks" / "view05.png").copy()
    edited.paste(0, (0, 0, 80, 120))
    edited.save(tmp_path / "masks" / "view05.png")
    assert carve("--masks", tmp_path / "masks").report["disagreeing_views"] == ["view05.png"]
    assert "view05.png exists" in carve("--save-masks", tmp_path / "masks").stderr
    assert Image.open(tmp_path / "masks" / "view05.png").tobytes() == edited.tobytes()


@pytest.mark.parametrize("calibrated", ["stored", "upright"])
def test_half_turned_photographs_are_used_as_they_were_calibrated(calibrated, carve, photos):
    volume = carve().report["volume"]
    exif = Image.Exif()
    exif[0x0112] = 3
    for path in sorted(photos.glob("*.png"))[::2]:
        Image.open(path).rotate(180 * (calibrated == "upright")).save(path, exif=exif)
    assert carve().report["volume"] == pytest.approx(volume, rel=0.01)


def test_a_result_that_misfits_its_silhouettes_does_not_exit_0(carve, tmp_path):
    outcome = carve("--bounds", "-200,-200,0,0,200,200")
    assert outcome.status == 1
    assert "The silhouettes disagree" in outcome.stderr
    assert (tmp_path / "pot-check.png").exists()


def test_given_cameras_keep_their_frame_unless_the_mesh_is_to_stand_upright(carve):
    kept, upright = carve("--height", 160).report, carve("--upright").report
    assert (kept["unit"], upright["unit"]) == ("mm", "the cameras'")
    assert kept["bounds"][2] == pytest.approx(-80, abs=8)
    assert upright["bounds"][2] == pytest.approx(0, abs=1e-9)


def test_a_simplified_mesh_has_a_texture_and_its_exact_height(carve, tmp_path):
    options = "--upright", "--height", 168, "--max-faces", 500, "--texture-size", 256
    report = carve(*options, output=tmp_path / "pot.glb").report
    assert report["faces"] <= 500
    assert max(report["texture"]) <= 256
    np.testing.assert_allclose(trimesh.load(tmp_path / "pot.glb").bounds[:, 1], [0, 0.168], atol=1e-6)


def test_masks_are_saved_even_if_the_hull_fails(carve, tmp_path):
    outcome = carve("--bounds", "200,200,200,300,300,300", "--save-masks", tmp_path / "masks")
    assert outcome.status == 2
    assert len(list((tmp_path / "masks").iterdir())) == 12
    assert not (tmp_path / "pot.ply").exists()


def test_a_preview_never_replaces_a_photograph(carve, photos, tmp_path):
    before = (photos / "view03.png").read_bytes()
    assert "is an input" in carve("--preview", photos / "view03.png").stderr
    assert (photos / "view03.png").read_bytes() == before
    assert not (tmp_path / "pot.ply").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--resolution", 5000), "resolution must be"),
        (("--scale", -1), "scale must be"),
        (("--connectivity", 7), "Connectivity must be"),
        (("--images", "nowhere"), "no folder nowhere"),
        (("--intrinsics", "1,1,1,1"), "has its own intrinsics"),
    ],
)
def test_bad_options_get_a_message(options, message, carve):
    outcome = carve(*options)
    assert outcome.status == 2
    assert message in outcome.stderr
