"""Path-traced photographs of an object on a table among boxes, with true shadows, gloss and reflections.

The room is papered with the pictures in `../shared/data/photos`. Mitsuba is several times faster with LLVM,
which `DRJIT_LIBLLVM_PATH` names.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import mitsuba as mi
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import volseg as vs
from benchmarks.measure import DATA
from volseg.camera import pinhole
from volseg.io.views import write_views
from volseg.reconstruct.synthetic import glazed_shape
from volseg.surface import isosurface

SIZE, FOCAL, SAMPLES = (800, 600), 900, 16
Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Look:
    """Linear colours. `texture` and `grain` are the mottling of object and table, from 0 to 1."""

    colour: Colour
    table: Colour
    texture: float = 0.6
    grain: float = 0.5
    roughness: float | None = None  # Of a clear coat on the object. None is matt.
    table_roughness: float | None = None


def _solid(depth: Callable[..., np.ndarray]) -> vs.Mesh:
    along = np.arange(-90, 90, 1, dtype=np.float32)
    field = depth(*np.meshgrid(along, along, along, indexing="ij")[::-1]).astype(np.float32)
    return isosurface(field, vs.Grid.regular(field.shape, 1, -90))


def _knot(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    t = np.linspace(0, 2 * np.pi, 1500)
    curve = 22 * np.c_[np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), 1.2 * np.sin(3 * t)]
    return 13 - KDTree(curve).query(np.stack([x, y, z], -1), distance_upper_bound=16)[0].clip(0, 16)


def _gear(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    radius, teeth = np.hypot(x, z), (2 * np.cos(12 * np.arctan2(z, x))).clip(-1, 1)
    wheel = np.minimum(72 + 6 * teeth - radius, np.where(radius < 36, 26, 16) - abs(y))
    return ndimage.gaussian_filter(np.minimum(wheel, radius - 20).clip(-2, 2), 1)


def _stool(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    splay = 38 - 0.14 * z
    legs = np.minimum(6 - np.hypot(abs(x) - splay, abs(y) - splay), 72 - abs(z + 6))
    rungs = 4 - np.hypot(np.maximum(abs(x), abs(y)) - splay, z + 30)
    return np.maximum.reduce([legs, rungs, np.minimum(58 - np.hypot(x, y), 7 - abs(z - 70))])


def _pawn(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    outline = np.interp(z, (-80, -68, -55, 10, 18, 26, 40), (44, 44, 28, 13, 28, 12, 0))
    return np.maximum(np.minimum(outline - np.hypot(x, y), z + 80), 28 - np.sqrt(x**2 + y**2 + (z - 50) ** 2))


def _kettlebell(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    ball = np.minimum(56 - np.sqrt(x**2 + y**2 + (z + 30) ** 2), z + 76)
    return np.maximum(ball, 9 - np.hypot(np.hypot(x, z - 32) - 38, y))


def _rocker() -> vs.Mesh:
    return vs.read_mesh(DATA / "multiview" / "rendered" / "rocker_faint" / "truth.ply")


def _head() -> vs.Mesh:
    scan = vs.read_volume(Path(__file__).parents[1] / "data" / "ch2.nii.gz")
    skin = [ndimage.binary_fill_holes(plane) for plane in ndimage.gaussian_filter(scan.array, 1.5) > 25]
    labels = vs.LabelMap(np.uint8(skin), scan.grid)
    return vs.extract_surface(vs.clean_labels(labels, close=4, largest=True, fill_holes=True))


def _armadillo() -> vs.Mesh:
    mesh = vs.read_mesh(DATA / "multiview" / "meshes" / "armadillo.obj")
    return vs.Mesh(mesh.vertices[:, (2, 0, 1)], mesh.faces)


_WOOD, _PALE, _DARK = (0.42, 0.24, 0.11), (0.62, 0.6, 0.55), (0.07, 0.06, 0.05)
SCENES: dict[str, tuple[Callable[[], vs.Mesh], Look]] = {
    "plaster head, pale table": (_head, Look((0.6, 0.56, 0.48), _PALE, 0.4, 0.3)),
    "wooden stool, wooden table": (lambda: _solid(_stool), Look((0.45, 0.27, 0.1), _WOOD, 0.8, 0.8)),
    "matt knot, polished table": (lambda: _solid(_knot), Look((0.15, 0.3, 0.4), _DARK, table_roughness=0.1)),
    "glossy green armadillo": (_armadillo, Look((0.04, 0.16, 0.07), _WOOD, 0.3, roughness=0.1)),
    "glossy grey gear": (lambda: _solid(_gear), Look((0.1, 0.1, 0.1), _PALE, 0.3, roughness=0.15)),
    "glazed white pot": (lambda: glazed_shape("pot")[0], Look((0.7, 0.7, 0.66), _WOOD, 0.1, roughness=0.05)),
    "varnished red pawn": (lambda: _solid(_pawn), Look((0.35, 0.05, 0.03), _WOOD, 0.4, roughness=0.2)),
    "iron kettlebell, pale table": (lambda: _solid(_kettlebell), Look((0.08, 0.08, 0.09), _PALE, 0.5)),
    "clay rocker, dark table": (_rocker, Look((0.5, 0.25, 0.15), _DARK, 0.3)),
}


def standing(mesh: vs.Mesh) -> vs.Mesh:
    """160 mm long, in the middle of the table at z = 0."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    foot = np.r_[(low + high)[:2] / 2, low[2]]
    return vs.Mesh((mesh.vertices - foot) * 160 / (high - low).max(), mesh.faces)


def _mottled(colour: Colour, strength: float, shape: tuple[int, ...], random: Any) -> np.ndarray:
    def noise(width: float) -> np.ndarray:
        values = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), width)
        return values / values.std()

    detail = (noise(0.8) + noise(2)) * (0.6 + 0.4 * noise(10)).clip(0.1)
    tint = 0.15 * noise(8)[..., None] * (1, 0, -1)
    return np.float32(colour * np.exp(strength * (0.2 * detail[..., None] + tint))).clip(0, 0.95)


def _material(texture: dict, roughness: float | None = None) -> dict:
    if roughness is None:
        return {"type": "diffuse", "reflectance": texture}
    return {"type": "principled", "roughness": roughness**0.5, "base_color": texture}


def _scene(folder: Path, look: Look, random: Any) -> Any:
    place, photos = mi.ScalarTransform4f(), random.permutation(sorted(DATA.glob("photos/*/image.jpg")))
    pictures = (_material({"type": "bitmap", "filename": str(path)}) for path in photos)
    skin = {
        "type": "gridvolume",
        "data": mi.TensorXf(_mottled(look.colour, look.texture, (170,) * 3, random)),
        "to_world": place.translate([-85, -85, -5]).scale(170),
    }
    cloth = {"type": "bitmap", "bitmap": mi.Bitmap(_mottled(look.table, look.grain, (700, 700), random))}
    parts = [
        {
            "type": "ply",
            "filename": str(folder / "truth/object.ply"),
            "bsdf": _material({"type": "volume", "volume": skin}, look.roughness),
        },
        {"type": "rectangle", "to_world": place.scale(480), "bsdf": _material(cloth, look.table_roughness)},
        {"type": "rectangle", "to_world": place.translate([0, 0, -700]).scale(1500), "bsdf": next(pictures)},
        {"type": "constant", "radiance": 1.3},
    ]
    for turn in range(0, 360, 90):
        wall = place.rotate([0, 0, 1], turn).translate([0, 1500, 200]).rotate([1, 0, 0], 90)
        parts.append({"type": "rectangle", "to_world": wall.scale([1500, 900, 1]), "bsdf": next(pictures)})
        sides, away = random.uniform(20, 45, 3), random.uniform(175, 260)
        box = place.rotate([0, 0, 1], turn + random.uniform(0, 70)).translate([away, 0, sides[2]])
        parts.append({"type": "cube", "to_world": box.scale(sides.tolist()), "bsdf": next(pictures)})
    for x, y in random.normal(0, 600, (2, 2)):
        lamp = place.look_at([x, y, 1000], [0, 0, 0], [0, 0, 1]).scale(130)
        parts.append({"type": "rectangle", "to_world": lamp, "emitter": {"type": "area", "radiance": 40.0}})
    tracer = {"type": "path", "max_depth": 4}
    return mi.load_dict({"type": "scene", "tracer": tracer} | {f"part{n}": p for n, p in enumerate(parts)})


def photograph(folder: Path, mesh: vs.Mesh, look: Look, seed: int, count: int = 40) -> None:
    """Write a set of hand-held views, and its `truth` folder."""
    mi.set_variant("llvm_ad_rgb", "scalar_rgb")
    (folder / "truth").mkdir(parents=True, exist_ok=True)
    vs.write_mesh(folder / "truth/object.ply", mesh := standing(mesh))
    (folder / "truth/table.json").write_text(json.dumps({"up": [0, 0, 1], "point": [0, 0, 0]}))
    random, views = np.random.default_rng(seed), []
    scene, middle = _scene(folder, look, random), np.array([0, 0, mesh.vertices[:, 2].max() / 2])
    lens = pinhole(FOCAL, FOCAL, (SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2)
    for number, rise in enumerate(np.radians(np.linspace(12, 60, count))):
        turn = number * np.pi * (3 - np.sqrt(5))
        outwards = np.array([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)])
        centre = middle + outwards * random.uniform(370, 460)
        camera = vs.Camera.looking_at(random.normal(middle, 12), centre, lens, *SIZE)
        down, ahead = camera.rotation[1:]
        sensor = {
            "type": "perspective",
            "fov": np.degrees(2 * np.arctan(SIZE[0] / 2 / FOCAL)),
            "to_world": mi.ScalarTransform4f().look_at(*(list(v) for v in (centre, centre + ahead, -down))),
            "film": {"type": "hdrfilm", "width": SIZE[0], "height": SIZE[1]},
            "sampler": {"type": "multijitter"},
        }
        light = np.array(mi.render(scene, sensor=mi.load_dict(sensor), spp=SAMPLES, seed=number))
        image = 255 * (light * random.uniform(0.75, 1.05)).clip(0, 1) ** (1 / 2.2)
        image = np.uint8((image + random.normal(0, 2, image.shape)).clip(0, 255))
        image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1], cv2.IMREAD_COLOR)
        views.append(vs.View(f"view{number:02}.png", camera, image))
    write_views(folder, views)
