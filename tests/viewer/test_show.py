"""Scenes drawn off screen, with keys and clicks sent to VTK's interactor."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import volseg as vs
from volseg.io.views import write_views
from volseg.mesh import Texture
from volseg.metrics import dice
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.synthetic import make_scene
from volseg.surface import isosurface
from volseg.viewer import opengl, show
from volseg.viewer.contents import load
from volseg.viewer.planes import Planes
from volseg.views import View

SIZE, PANEL = (640, 480), 310


@pytest.fixture(scope="module", autouse=True)
def _opengl(need):
    try:
        opengl.require_opengl(on_screen=False)
    except vs.VolsegError:
        need("OpenGL", present=False)


class Shown:
    def __init__(self, plotter):
        self.plotter, self._interactor = plotter, plotter.iren.interactor

    @property
    def pixels(self):
        self.plotter.render()
        return self.plotter.screenshot()[:, PANEL:].astype(int)

    @property
    def texts(self):
        props = [
            prop for renderer in self.plotter.render_window.GetRenderers() for prop in renderer.GetViewProps()
        ]
        return [prop.GetInput() for prop in props if prop.IsA("vtkTextActor") and prop.GetVisibility()]

    def share(self, channel):
        """How much of the scene is clearly red (0), green (1) or blue (2)."""
        return dominated(self.pixels, channel).mean()

    def press(self, *keys):
        for key in keys:
            self._interactor.SetKeySym(key)
            self._interactor.InvokeEvent("KeyPressEvent")

    def drag(self, start, end=None, button="Left"):
        for position, event in (
            (start, f"{button}ButtonPress"),
            (end, "MouseMove"),
            (end or start, f"{button}ButtonRelease"),
        ):
            if position is not None:
                self._interactor.SetEventPosition(*map(round, position))
                self._interactor.InvokeEvent(f"{event}Event")

    def at(self, point):
        self.plotter.renderer.SetWorldPoint(*point, 1)
        self.plotter.renderer.WorldToDisplay()
        return self.plotter.renderer.GetDisplayPoint()[:2]


def dominated(pixels, channel):
    return pixels[..., channel] - np.delete(pixels, channel, axis=2).max(axis=2) > 45


@pytest.fixture
def shown(tmp_path, capfd):
    plotters = []

    def opened(*sources, **options):
        plotters.append(show(*sources, screenshot=tmp_path / "scene.png", size=SIZE, **options))
        return Shown(plotters[-1])

    yield opened
    for plotter in plotters:
        plotter.close()
    assert "Traceback" not in capfd.readouterr().err, "VTK prints what its callbacks raise"


def ball(radius, colour=(255, 0, 0), centre=(0, 0, 0)):
    grid = vs.Grid.regular((41, 41, 41), radius / 18, np.subtract(centre, radius / 18 * 20))
    mesh = isosurface(18 - np.linalg.norm(np.indices(grid.shape) - 20, axis=0), grid)
    return replace(mesh, colours=np.tile(np.uint8(colour), (len(mesh.vertices), 1)), space="LPS")


@pytest.mark.parametrize("convert", [lambda labels: labels, vs.extract_surface], ids=["labels", "mesh"])
def test_outlines_lie_on_the_scan_even_from_another_grid(shown, oblique, convert):
    scan, labels, _ = oblique
    box = (slice(None, 1, -1), slice(5, None), slice(None))
    scene = shown(scan, convert(replace(labels, array=labels.array[box], grid=labels.grid.crop(box))))
    scene.press("h")
    normal, up = scan.grid.world_from_index[:3, :2].T
    scene.plotter.camera_position = [oblique[2] + 50 * normal, oblique[2], up]
    scene.plotter.renderer.ResetCameraClippingRange()
    pixels = scene.pixels[:400]
    disc = np.argwhere(pixels.min(axis=2) > 200)
    ring = np.argwhere((pixels[..., 0] > 200) & (pixels[..., 1] < 40))
    # The other two slices' outlines are seen edge on, as a cross inside the ring.
    radii = np.linalg.norm(ring - disc.mean(axis=0), axis=1) / np.sqrt(len(disc) / np.pi)
    assert np.sum(np.abs(radii - 1) < 0.1) > 700 and radii.max() < 1.2


def test_slices_are_dragged_stepped_and_windowed(shown, oblique):
    scan = oblique[0]
    scene = shown(scan)
    on_axial, above = Planes(scan.grid).grid.to_world([(32, 10, 20), (22, 10, 20)])
    scene.drag(scene.at(on_axial), scene.at(above))
    scene.press("Down")
    assert "Axial slice 24 of 64" in scene.texts
    before = scene.pixels.mean()
    scene.drag((500, 200), (500, 320), button="Right")
    assert scene.pixels.mean() > before + 10 and any(text.startswith("Custom") for text in scene.texts)
    scene.press("p", "p", "p")
    assert "CT soft tissue · level 40, width 400" in scene.texts


def test_surfaces_are_measured_hidden_faded_wired_and_clipped(shown):
    whole = ball(20)
    scene = shown(whole, ball(10, (0, 255, 0), (40, 0, 0)).select(np.arange(3000)))
    ml, _, _, cm2, *_, closed = scene.texts[scene.texts.index("mesh") + 1].split()
    assert (float(ml), float(cm2), closed) == (
        pytest.approx(33.5, rel=0.01),
        pytest.approx(50.3, rel=0.01),
        "closed",
    )
    assert any(text.endswith("not closed") for text in scene.texts)
    scene.press("2")
    red, green, solid = scene.share(0), scene.share(1), scene.pixels
    scene.drag((22, SIZE[1] - 22))
    assert (scene.share(0), scene.share(1)) == (0, green)
    scene.press("Tab", "h", *["minus"] * 8)
    assert scene.pixels[..., 0].mean() < 0.7 * solid[..., 0].mean()
    scene.press(*["plus"] * 8)
    scene.plotter.camera.Zoom(4)
    filled = scene.share(0)
    scene.press("w")
    assert 0 < scene.share(0) < 0.9 * filled
    scene.press("w", "1", "c", "2")
    assert scene.share(0) == pytest.approx(red / 2, rel=0.2)
    scene.press("c")
    assert scene.share(0) == red


def test_the_ruler_measures_between_points_on_a_surface(shown):
    scene = shown(ball(20))
    scene.press("2", "m")
    for x in (-12, 12):
        scene.drag(scene.at((x, -16, 0)))
    reading = next(text for text in scene.texts if text.startswith("Distance"))
    assert float(reading.split()[1]) == pytest.approx(24, abs=0.3) and reading.endswith("mm")
    assert scene.pixels[238:243, 165].min(axis=1).max() > 200, "its line shows through the surface"


def test_an_enclosed_surface_shows_through_and_each_can_be_seen_alone(shown):
    scene = shown(ball(20, (0, 0, 255)), ball(12))
    assert scene.pixels[240, 165, 0] > 80 and scene.share(2) > 0.1
    scene.press("t")
    assert scene.pixels[240, 165, 0] < 60
    scene.press("t")
    assert scene.share(0) > 0.05 and scene.share(2) == 0


def test_distance_to_a_reference_colours_the_surface(shown):
    scene = shown(ball(20), reference=ball(20, centre=(3, 0, 0)))
    scene.press("2")
    pixels = scene.pixels
    near, far = (pixels[240, round(scene.at(point)[0]) - PANEL] for point in ((1.5, -20, 0), (-18, -8.7, 0)))
    assert near[2] > near[1] + 30 and far[1] > far[2] + 60, "purple where they meet, yellow where they part"


def test_through_a_skewed_camera_the_mesh_covers_its_photograph(shown):
    mesh = ball(20, centre=(12, 0, 9))
    camera = make_scene("ball", views=3, size=(40, 30)).views[1].camera
    camera = replace(camera, intrinsics=[[900, 80, 130], [0, 780, 170], [0, 0, 1]], width=320, height=240)
    depth = render_depth(mesh, camera)
    image = (np.isfinite(depth) & (depth > 0))[..., None] * np.uint8([0, 255, 0])
    scene = shown([View("only.png", camera, image)], mesh, camera="only")
    assert "Camera 1 of 1: only.png" in scene.texts
    scene.press(*["plus"] * 4)
    covered = dominated(scene.pixels, 0)
    scene.press("h")
    assert covered.mean() > 0.02 and dice(covered, dominated(scene.pixels, 1)) > 0.98


def test_hundreds_of_labels_share_one_layer(shown):
    cells = np.arange(1, 344).reshape(7, 7, 7).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    scene = shown(vs.LabelMap.of(cells))
    assert scene.texts.count("■") == 1 and min(scene.share(channel) for channel in range(3)) > 0.01


def test_names_are_not_typeset(shown, oblique):
    def width_of(name):
        scene = shown(replace(oblique[1], names={1: name}))
        return np.flatnonzero((scene.plotter.screenshot()[14:28, :PANEL].min(axis=2) > 150).any(axis=0)).max()

    assert width_of(r"$\alpha$ | x") > width_of("alpha x")


def test_the_command_draws_a_mix_of_files(tmp_path, monkeypatch, oblique, volseg_cli):
    monkeypatch.chdir(tmp_path)
    scan, labels, _ = oblique
    vs.write_volume("ct.nii.gz", scan)
    vs.write_labels("labels.nii.gz", labels)
    vs.write_seeds("seeds.json", vs.Seeds(np.roll(labels.array, 8, 0), labels.grid, colours={1: (0, 255, 0)}))
    vs.write_mesh("ball.ply", ball(30, (0, 0, 255), (0, 0, 90)))
    write_views("photos", make_scene("ball", views=3, size=(40, 30)).views)
    files = ["seeds.json", "labels.nii.gz", "ct.nii.gz", "ball.ply", "photos"]
    assert volseg_cli("view", *files, "--screenshot", "a.png", "--size", "900x700").status == 0
    pixels = np.asarray(Image.open("a.png")).astype(int)
    assert pixels.shape == (700, 900, 3)
    assert all(dominated(pixels[:, PANEL:], channel).sum() > 20 for channel in range(3))


def test_the_orbit_turns(tmp_path):
    show(ball(10), ball(5, (0, 255, 0), (30, 0, 0)), orbit=tmp_path / "a.gif", size=(240, 200)).close()
    with Image.open(tmp_path / "a.gif") as animation:
        columns = []
        for frame in (0, animation.n_frames // 2):
            animation.seek(frame)
            green = dominated(np.asarray(animation.convert("RGB")).astype(int)[:, 120:], 1)
            columns.append(np.nonzero(green)[1].mean())
    assert columns[0] > 60 > columns[1]


def test_labels_of_two_files_get_different_colours(oblique):
    first, second = load([vs.LabelMap.of(oblique[1].array)] * 2, {})
    assert first.value.colour_of(1) != second.value.colour_of(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.stl", "--screenshot", "a.png"], "missing.stl"),
        (["ball.stl", "--screenshot", "a.pdf"], "must end in .png"),
        (["ball.stl", "--orbit", "a.gif", "--size", "90000,10"], "200 to 8192"),
        (["ball.stl", "--screenshot", "a.png", "--camera", "1"], "no camera to look through"),
        (["photo.png", "--screenshot", "photo.png"], "is an input"),
        (["ball.stl"], "no display"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, monkeypatch, volseg_cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(opengl, "_working_window_class", lambda: os.environ["VTK_DEFAULT_OPENGL_WINDOW"])
    monkeypatch.setattr(opengl, "_SCREEN_WINDOW", "none")
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    vs.write_mesh("ball.stl", ball(5))
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (9, 9, 3), np.uint8)).save("photo.png")
    outcome = volseg_cli("view", *arguments)
    assert outcome.status == 2 and message in outcome.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ball.stl", "photo.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have OpenGL")
def test_without_opengl_it_names_the_package(tmp_path):
    """Empty files of the libraries' names come first on the loader's path, so none of them loads."""
    for library in ("libEGL.so.1", "libEGL.so", "libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.so"):
        (tmp_path / library).touch()
    vs.write_mesh(tmp_path / "ball.stl", ball(5))
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("VTK", "DISPLAY"))
    }
    command = [f"{sys.prefix}/bin/volseg", "view", "ball.stl", "--screenshot", "a.png"]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=environment | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "apt install libosmesa6" in done.stderr and "Traceback" not in done.stderr


def test_files_with_no_position_follow_the_first_and_get_no_anatomical_marks(oblique, tmp_path):
    paths = [tmp_path / name for name in ("labels.npy", "scan.npy", "truth.npy")]
    for path, value in zip(paths, (oblique[1], oblique[0], oblique[1]), strict=True):
        np.save(path, value.array)
    items = load(paths, {"spacing": (3, 2, 1)})
    assert [item.value.grid.spacing.tolist() for item in items] == [[3, 2, 1]] * 3
    assert items[0].is_anatomical and not load(paths[:1], {})[0].is_anatomical, "no size, so no millilitres"
    for source, is_oriented in ((paths[1], False), (oblique[0].array, False), (oblique[0], True)):
        plotter = show(source, window=False, size=SIZE)
        assert (getattr(plotter.renderer, "axes_widget", None) is not None) == is_oriented
        plotter.screenshot()
        assert any("axial" in text for text in Shown(plotter).texts) == is_oriented
        plotter.close()


def test_a_mesh_opens_upright_and_is_seen_from_named_sides(shown, tmp_path):
    balls = [ball(10), ball(5, (0, 255, 0), (0, 16, 0)), ball(3, (0, 0, 255), (0, 0, 12))]
    figure = replace(vs.Mesh.joined(balls), space=None, up=(0, 1, 0))  # A green head and a blue nose.
    pixels = shown(figure).pixels
    assert np.argwhere(dominated(pixels, 1))[:, 0].max() < np.argwhere(dominated(pixels, 0))[:, 0].mean()
    assert shown(figure, side="Bottom").share(1) == 0
    shown(figure, side=["front", "180", "left", "-90,10"])
    sheet = np.array(Image.open(tmp_path / "scene.png"))[:, PANEL:].astype(int)
    front, back, left, right = (tile for row in np.vsplit(sheet, 2) for tile in np.array_split(row, 2, 1))
    assert dominated(front, 2).any() and not dominated(back, 2).any()
    noses = [np.argwhere(dominated(tile, 2))[:, 1].mean() / tile.shape[1] for tile in (left, right)]
    assert noses[0] < 0.3 and noses[1] > 0.7
    grey = shown(figure, grey=True).pixels
    assert np.ptp(grey, axis=2).max() < 20 and grey.max() > 150
    with pytest.raises(vs.InputError, match="no side 0,100"):
        shown(figure, side="0,100")


def test_a_texture_is_shown_the_right_way_up_in_place_of_vertex_colours(shown):
    mesh = ball(10)
    places = 0.5 - mesh.vertices[mesh.faces][..., [0, 2]] / 22
    picture = np.uint8([[(0, 255, 0)], [(0, 0, 255)]]).repeat(16, axis=0).repeat(32, axis=1)
    scene = shown(replace(mesh, texture=Texture(picture, places)), side="front")
    top, bottom = np.vsplit(scene.pixels, 2)
    assert dominated(top, 1).mean() > 0.2 and dominated(bottom, 2).mean() > 0.2 and scene.share(0) == 0
    scene.press("v")
    assert scene.share(1) == 0
