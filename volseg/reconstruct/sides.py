"""Joins two sets of photographs of one object, which was turned over between them."""

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from volseg.camera import Camera, fit_similarity, pinhole
from volseg.errors import InputError
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import counted, stage
from volseg.reconstruct.hull import Hull
from volseg.reconstruct.poses.features import Features, detect_features, match_features
from volseg.reconstruct.poses.options import PoseOptions
from volseg.reconstruct.raster import render_faces
from volseg.reconstruct.refine import refine_hull
from volseg.views import Views

_MATCHING = PoseOptions(features=600, ratio=0.8, middle=1.0)


@dataclass(frozen=True)
class SideOptions:
    """Lengths are shares of the object's diagonal."""

    pictures: int = 20  # Drawn of each side's surface, from all round.
    side: int = 480  # Pixels.
    distance: float = 3.0
    matching: PoseOptions = _MATCHING
    trials: int = 100  # For each two pictures that match well,
    best_pairs: int = 12  # of which so many are tried.
    tolerances: tuple[float, ...] = (0.015, 0.01, 0.005, 0.003)  # Of a match, as the fit sharpens.
    least_matches: int = 30
    least_spread: float = 0.1  # Of the matches, along their second axis, as twice their deviation.


def join_sides(first: Hull, second: Hull) -> Views:
    """Bring the photographs of an object that was turned over into the frame of those taken before.

    Parameters
    ----------
    first, second : Hull
        From `visual_hull`, of each set by itself. Their frames and units may differ.

    Returns
    -------
    Views
        Both sets with their silhouettes, in the first one's frame, for `visual_hull`. The second set's
        names begin with `over/`.

    Raises
    ------
    InputError
        If the two show too little of the same pattern.
    """
    with stage("both sides"):
        matrix = match_surfaces(refine_hull(first, closed=True).mesh, refine_hull(second, closed=True).mesh)
    return _joined(first.views, second.views, matrix)


def _joined(first: Views, second: Views, first_from_second: np.ndarray) -> Views:
    moved = [
        replace(view, name=f"over/{view.name}", camera=view.camera.moved(first_from_second))
        for view in second
    ]
    return Views(
        [*first, *moved],
        first.source,
        first.skipped + second.skipped,
        first.without_camera + tuple(f"over/{name}" for name in second.without_camera),
        {**first.originals, **{f"over/{name}": each for name, each in second.originals.items()}},
        first.found_in,
        {**first.unplaced, **{f"over/{name}": each for name, each in second.unplaced.items()}},
    )


def match_surfaces(first: Mesh, second: Mesh, options: SideOptions = SideOptions()) -> np.ndarray:
    """The 4x4 similarity that lays the second coloured mesh's pattern on the first's.

    The meshes are drawn anew, since their photographs see what they share from too far apart to be matched.
    """
    if first.colours is None or second.colours is None:
        raise InputError("Joining two sides takes photographs of both, and one set has only masks.")
    drawings = list(product(_drawings(first, options), _drawings(second, options)))

    def matched(pair: tuple) -> np.ndarray:
        (here, own), (there, other) = pair
        matches = match_features(here, there, options.matching)
        return np.stack([other[matches[:, 1]], own[matches[:, 0]]])

    with stage("both sides", len(drawings)) as advance:
        found = sorted(map_threads(counted(matched, advance), drawings), key=lambda each: -each.shape[1])
    (source, target), size = np.concatenate(found, axis=1), np.linalg.norm(np.ptp(first.vertices, axis=0))

    def fitting(matrix: np.ndarray, tolerance: float) -> np.ndarray:
        return np.linalg.norm(source @ matrix[:3, :3].T + matrix[:3, 3] - target, axis=1) < tolerance * size

    random = np.random.default_rng(0)
    guesses = (
        fit_similarity(*random.choice(each, 3, replace=False, axis=1))
        for each in found[: options.best_pairs] * options.trials
        if each.shape[1] >= 3
    )
    matrix = max(guesses, key=lambda guess: fitting(guess, options.tolerances[0]).sum(), default=np.eye(4))
    for tolerance in options.tolerances:
        sound = fitting(matrix, tolerance)
        if sound.sum() < options.least_matches or _breadth(target[sound]) < options.least_spread * size:
            raise InputError(
                "The two sets show too little of the same pattern to be joined. Lay the object on its side "
                "for the second, not on its head, and photograph both from low down too. Mark a plain one."
            )
        matrix = fit_similarity(source[sound], target[sound])
    return matrix


def _breadth(points: np.ndarray) -> float:
    return 2 * float(np.sqrt(np.linalg.eigvalsh(np.cov(points.T))[1].clip(0)))


def _drawings(mesh: Mesh, options: SideOptions) -> list[tuple[Features, np.ndarray]]:
    """The features in each picture of the mesh, and their (n, 3) places on it."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    middle = (low + high) / 2
    reach = 2 * options.distance * np.linalg.norm(mesh.vertices - middle, axis=1).max()
    greys = np.asarray(mesh.colours).mean(axis=1)[mesh.faces].mean(axis=1).astype(np.uint8)
    focal, centre = options.distance * options.side, (options.side - 1) / 2
    lens = pinhole(focal, focal, centre, centre)

    def draw(number: int) -> tuple[Features, np.ndarray]:
        rise, turn = 1 - (2 * number + 1) / options.pictures, number * np.pi * (3 - np.sqrt(5))
        direction = np.array([*np.sqrt(1 - rise**2) * np.array([np.cos(turn), np.sin(turn)]), rise])
        camera = Camera.looking_at(middle, middle + reach * direction, lens, options.side, options.side)
        depth, faces = render_faces(mesh, camera, closed=True)
        found = detect_features(np.where(faces >= 0, greys[faces], np.uint8(greys.mean())), options.matching)
        x, y = found.pixels.astype(int).T
        inside = cv2.erode((faces >= 0).view(np.uint8), np.ones((9, 9), np.uint8))[y, x] > 0
        points = camera.centre + camera.rays(found.pixels[inside] - 0.5) * depth[y, x][inside, None]
        return Features(found.pixels[inside], found.codes[inside]), points

    return map_threads(draw, range(options.pictures))
