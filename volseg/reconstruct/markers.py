"""A printed sheet of ArUco markers, which gives a scene its true size and its table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from volseg.camera import fit_similarity, nearest_to_lines
from volseg.parallel import map_threads
from volseg.progress import note
from volseg.reconstruct.pictures import evenly_spaced
from volseg.reconstruct.support import Support
from volseg.views import View

# Users keep their printed sheets, so the layout must never change. It fits both A4 and Letter paper.
MARKER_MM = 26.0
_PITCH_MM, _COLUMNS, _ROWS, _FIRST_ID = 38.0, 5, 6, 200
_CORNERS = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) * MARKER_MM / 2  # In OpenCV's order.


@dataclass(frozen=True)
class MarkerOptions:
    views: int = 24  # That are searched.
    first_views: int = 6  # If these show no marker, there is no sheet.
    least_markers: int = 3
    least_angle: float = 10.0  # Degrees between the sightings of a marker.
    slack: float = 1.5  # Millimetres by which a corner may miss its place on the sheet.


@dataclass(frozen=True, eq=False)
class Sheet:
    """`mm_per_unit` converts the cameras' units."""

    support: Support
    mm_per_unit: float


def marker_centres() -> dict[int, np.ndarray]:
    """Each marker's x, y, z in millimetres from the sheet's middle, with y towards its top."""
    cells = product(range(_ROWS), range(_COLUMNS))
    border = [(row, column) for row, column in cells if row in (0, _ROWS - 1) or column in (0, _COLUMNS - 1)]
    return {
        number: _PITCH_MM * np.array([column - (_COLUMNS - 1) / 2, (_ROWS - 1) / 2 - row, 0])
        for number, (row, column) in enumerate(border, _FIRST_ID)
    }


def _dictionary() -> "cv2.aruco.Dictionary":
    return cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)


def marker_cells(number: int) -> np.ndarray:
    """(6, 6) from the top left, 0 for black and 255 for white."""
    return cv2.aruco.generateImageMarker(_dictionary(), number, 6)


def find_sheet(views: Sequence[View], options: MarkerOptions = MarkerOptions()) -> Sheet | None:
    """The sheet, if the photographs show enough of it."""
    views = [view for view in views if view.image is not None]

    def search(count: int) -> list[tuple[View, dict[int, np.ndarray]]]:
        return map_threads(lambda at: (views[at], _sightings(views[at])), evenly_spaced(len(views), count))

    if not views or all(len(found) < 2 for _, found in search(options.first_views)):
        return None
    lines = defaultdict(list)
    for view, found in search(options.views):
        for number, rays in found.items():
            lines[number].append((view.camera.centre, rays))
    located = {number: _located(seen, options) for number, seen in lines.items()}
    corners = {number: each for number, each in located.items() if each is not None}
    while len(corners) >= options.least_markers:
        printed = np.concatenate([marker_centres()[number] + _CORNERS for number in corners])
        world = np.concatenate(list(corners.values()))
        matrix = fit_similarity(printed, world)
        unit = np.linalg.norm(matrix[:3, 2])
        misses = np.linalg.norm(printed @ matrix[:3, :3].T + matrix[:3, 3] - world, axis=1) / unit
        if misses.max() < options.slack:
            side = np.sign(matrix[:3, 2] @ (views[0].camera.centre - matrix[:3, 3]))
            return Sheet(Support(side * matrix[:3, 2] / unit, matrix[:3, 3]), float(1 / unit))
        del corners[list(corners)[misses.argmax() // 4]]
    note(
        "The marker sheet is not used: too little of it shows, or it is bent, or it moved. Tape it down flat."
    )
    return None


def _sightings(view: View) -> dict[int, np.ndarray]:
    """For each of the sheet's markers in the picture, the (4, 3) unit rays through its corners."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    straight, known = view.undistorted(), marker_centres()
    corners, numbers, _ = cv2.aruco.ArucoDetector(_dictionary(), settings).detectMarkers(straight.image)
    rays = straight.camera.rays(np.reshape(corners, (-1, 4, 2)))
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    listed = [] if numbers is None else numbers.ravel().tolist()
    return {number: each for number, each in zip(listed, rays, strict=True) if number in known}


def _located(seen: list[tuple[np.ndarray, np.ndarray]], options: MarkerOptions) -> np.ndarray | None:
    centres, rays = map(np.array, zip(*seen, strict=True))
    if (rays[:, 0] @ rays[:, 0].T).min() > np.cos(np.radians(options.least_angle)):
        return None
    return np.array([nearest_to_lines(centres, rays[:, corner]) for corner in range(4)])
