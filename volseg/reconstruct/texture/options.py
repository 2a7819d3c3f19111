"""The constants that shape a texture."""

from typing import NamedTuple


class TextureOptions(NamedTuple):
    guide_faces: int = 20_000  # Views are chosen and levelled on a copy of the mesh with about this many.
    survey_pixels_per_edge: float = 3.5  # Of that copy, in the pictures that are compared.
    most_views: int = 60  # Photographs that are opened at full size.
    outside_mask: float = 0.1  # What a pixel counts for where its silhouette denies the object.
    # Levels of 255 from a face's median at which a view counts half: thrice the usual, within these bounds.
    outlier_levels: tuple[float, float] = (12.0, 32.0)
    seam_cost: float = 0.3  # Of an edge, where a face costs 1 if its view is e times worse than the best.
    seam_levels: float = 20.0  # A difference between the views, in levels of 255, that doubles it.
    levelling_blurs: int = 4  # Rings of vertices over which a view's difference from the others is averaged.
    support: float = 1.0  # The weight of another view that is as good, beside the chosen one's 1.
    support_power: float = 2.0  # How fast that falls with its worth.
    least_weight: float = 0.05  # Of a vertex's greatest. Views with less are left out.
    noise_levels: float = 4.0  # Of 255. Where the chosen view is further from the mean, the mean is blurred.
    texels_per_pixel: float = 1.4  # Across. Sampling more finely than the photographs keeps their sharpness.
    edge_weight: float = 0.02  # Of pixels beside an occluding edge, which mix in other things.
