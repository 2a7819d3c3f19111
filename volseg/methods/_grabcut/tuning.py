"""The constants of GrabCut."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GrabCutTuning:
    """The constants of `grabcut`. A pair holds the value for a picture, and that for a volume.

    Parameters
    ----------
    margin
        As a share of the box's side. Background further away says little about what is in the box.
    open_side
        As a share of the image's side. The object may run off a side of the box this near its edge.
    search_voxels
        The size of the reduced copy.
    band_blocks
        How far the outline may move at full size, in voxels of the reduced copy.
    outline_cost
        Nats for each voxel's side of outline, times the box's side in voxels.
    first_share
        The share of the box that is in the first guess.
    barrier_cost
        Nats for an object voxel that the background reaches without meeting any change.
    centre_cost
        In a volume, nats for each unit of squared distance from the box's centre, which is 1 at the centre of
        a face.
    middle
        The squared distance at which that cost is 0.
    blur
        The least width of a Gaussian, as a share of the image's standard deviation.
    fitting_steps
        Steps of expectation-maximisation in a mixture's first fit, and in each later one.
    histogram_bins
        K-means colours.
    settled_gain
        In nats a voxel. A refit that gains less ends the rounds.
    """

    margin: float = 0.1
    open_side: float = 0.02
    search_voxels: tuple[int, int] = (50_000, 100_000)
    band_blocks: int = 6
    outline_cost: tuple[float, float] = (0.11, 0.055)
    first_share: tuple[float, float] = (0.5, 0.3)
    barrier_cost: tuple[float, float] = (3.0, 1.0)
    centre_cost: float = 3.0
    middle: float = 0.5
    blur: float = 0.04
    fitting_steps: tuple[int, int] = (10, 3)
    histogram_bins: int = 128
    settled_gain: float = 0.005
