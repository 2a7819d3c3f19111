"""The constants that shape a mesh."""

from typing import NamedTuple


class SurfaceOptions(NamedTuple):
    """How a voxel surface is smoothed. A voxel counts as a cube here, whatever its size."""

    clearance: float = 0.005  # Voxels between vertices that could coincide, so that no file merges them.
    slope_reach: float = 4.0  # Step heights from a terrace's rim, past which a flat face stays flat.
    relaxations: int = 6  # Passes of Laplacian smoothing.
    relaxation_rate: float = 0.7  # Of the way to the mean of a vertex's neighbours, in each.
    shrinkage_blurs: int = 8  # Passes that average the shrinkage over neighbours, before it is given back.
    max_shift: float = 0.47  # Voxels along each axis that a vertex may lie from the middle of its edge.
    volume_tolerance: float = 1e-3  # Of the label's volume.
    volume_steps: int = 8  # The most offsets of the whole surface that may be taken to meet it.
    max_volume_step: float = 0.2  # Voxels, of one such offset.


class DecimationOptions(NamedTuple):
    """How edges are chosen for collapse."""

    candidate_share: float = 0.4  # Of the vertices. A pass tries those with the cheapest edges.
    length_penalty: float = 1e-4  # Cost per length to the fourth. It keeps triangles even on flat parts.
    least_turn_cosine: float = 0.3  # Between a face's normals before and after a collapse.
    stall_ratio: int = 200  # Vertices for each collapse. A pass with more has stalled.
    max_stalls: int = 8  # Such passes in a row, after which no more edges are taken to be collapsible.


class AtlasOptions(NamedTuple):
    """How a mesh is cut into charts."""

    normal_blurs: int = 8  # Rings of vertices over which the surface's direction is averaged.
    least_cosine: float = 0.45  # Between a face and its chart's direction: the most that it is squeezed.
    small_chart: int = 60  # Faces. A chart with fewer gives them to its neighbours,
    annexations: int = 4  # by this many rings.
    padding: int = 3  # Texels round each chart.
    overlap_share: float = 1e-5  # Of the area. With more on top of other faces, the charts are cut again,
    overlap_rounds: int = 4  # up to this many times in all.
