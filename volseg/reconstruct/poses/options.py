"""The constants that shape the cameras found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoseOptions:
    """Lengths are in pixels of the shrunk pictures."""

    pixels: int = 1280 * 720  # Larger pictures are shrunk.
    features: int = 2000  # In a picture, at most.
    least_contrast: float = 0.008  # Of a feature, as OpenCV's SIFT measures it.
    words: int = 32  # In the vocabulary by which pictures are compared.
    next_pictures: int = 3  # Each is matched with so many that follow it,
    neighbours: int = 6  # and then with so many that were taken nearest to it, or look most like it.
    wider_search: int = 10  # In place of the first, if the pictures are in no order.
    ratio: float = 0.85  # Of a match's distance to the runner-up's, at most.
    least_matches: int = 18  # For two pictures to count as overlapping.
    match_error: float = 2.0
    backdrop_shift: float = 0.15  # Of the longest side: how far a fixed camera's backdrop may slip.
    backdrop_spread: float = 0.15  # Of the longest side: how widely a backdrop's features lie.
    middle: float = 0.25  # Of the longest side: the radius in which the object is expected.
    drift: float = 4.0  # How far a sound match may lie from its epipolar line under the first cameras.
    widest_angle: float = 60.0  # Degrees between two cameras, beyond which their matches are chance.
    lost_share: float = 0.1  # A round that loses so many of the placed pictures is undone.
    far: float = 2.0  # In distances to the object: what lies deeper is the room.
    least_travel: float = 0.05  # The spread of the cameras, as a share of their distance from the scene.
    least_pictures: int = 8
    least_placed_share: float = 1 / 3
    usual_focal_length: float = 1.0  # In longest sides, where a picture does not state it.
    blur: float = 0.1  # A picture with less of the set's median sharpness is blurred.
