"""The constants that shape a segmentation. docs/segmentation.md has the formulas."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class PlainOptions:
    """The constants of plain evidence. Each one's unit stands first in its comment.

    In *shades*, the surroundings are 50 and the object is 150. A *span* runs from the clutter to the object.
    """

    # How the object stands out.
    shell: tuple[float, float] = (0.005, 0.15)  # Shares of nearby cells in the sketch: 2 to 4 cells out.
    clutter: tuple[float, float] = (0.75, 0.9)  # Quantiles of the shades in that shell.
    most_clutter: float = 125  # Shade. If the first is higher, nothing is plain.
    compactness: float = 1.5  # Cubes of its radius of gyration, that a compact sketch fills. A ball fills 9.
    compact_clutter: float = 85  # Shade. The same limit on the second, for a compact object.
    headroom: float = 60  # Shades above nearly all of the object. Brighter is something else, such as bone.
    blur: float = 3  # Squared voxels of variance, for each span of noise...
    most_blur: float = 1.5  # ...and at most.
    # The flood.
    floor: float = 0.3  # Spans above the clutter, where it stops.
    sure: float = 0.75  # Spans above the clutter, that unmarked tissue can at most put in doubt.
    clutter_reach: float = 4  # Times the clutter's height above the surroundings, that it puts in doubt.
    marked_share: float = 0.98  # Quantile of the shades under other strokes, that they put in doubt.
    tissue_volume: float = 0.1  # Sketches. Less unmarked tissue than this puts nothing in doubt.
    tissue_radius: float = 5  # Voxels, of a box that fits in tissue.
    branch_radius: float = 3  # Voxels, of a box that a doubtful branch cannot hold.
    flat: float = 0.2  # Spans. A ridge is higher.
    rise: float = 0.4  # Spans. A doubtful branch does not get brighter by more.
    claim_reach: int = 5  # Voxels, by which it stops short of such a place.
    # The pieces that it adds.
    rim: float = 2  # Voxels around the sketch, that are left to its own terms.
    slenderness: float = 80  # Volumes of a branch in the cube of its length, at least.
    margin: float = 30  # Shades above all doubt, of a piece that may have any shape.
    clean: float = 85  # Shade. If doubt ends below it, a piece may be larger than the sketch.
    outline: float = 0.5  # Share of the way from the nearby tissue to the nearby peak.
    least_outline: float = 0.75  # Share of the way from the surroundings to the end of doubt, but...
    crest: float = 0.2  # ...spans below the nearby peak, so that a faint branch stays joined.
    softness: float = 0.1  # Spans past the outline, at which the evidence is whole.
    # The outline of a slender object.
    halfway: float = 105  # Shade at which it lies...
    halfway_softness: float = 15  # ...and shades to either side, at which the evidence is whole.
    halfway_weight: float = 1.25  # Cost.
    # What is plainly something else.
    other_spreads: float = 8  # Interquartile ranges from the object's strokes, and at least...
    other_shade: float = 80  # ...this dark a shade.


@dataclass(frozen=True)
class BoneOptions:
    """The constants of a bone's sketch. Each one's unit stands first in its comment.

    *Density* is 0 in soft tissue and 1 in cortex. *Firmness*, the cost of cutting, is about its square.
    """

    # What is a bone.
    cortex: float = 225  # Shade that the sketch's rim reaches, at least.
    core: tuple[float, float] = (0, 175)  # Shades of its core. A vessel's is brighter, a tumour's darker.
    explained: float = 0.75  # Share of the strokes that lie on bone or marrow, at least.
    # Densities.
    cortex_share: float = 0.85  # Quantile, among cells brighter than the object, whose density is 1.
    faint: float = 0.18  # Density that may be bone.
    outline: float = 0.2  # Density of a voxel on the outline.
    clear: float = 0.25  # Density that is bone even outside the first sketch.
    dense: float = 0.45  # Density that contrast in organs does not reach.
    densest: float = 1.9  # Density. Metal counts as this.
    softness: float = 0.1  # Density past the outline, at which the evidence is whole.
    # Marrow.
    marrow_reach: float = 1.4  # Sizes, within which it has bone in...
    marrow: float = 0.88  # ...this share of all directions; or...
    sketched_marrow: float = 0.75  # ...this, in the first sketch; or...
    dark_marrow: float = 0.95  # ...this, if like a disc or the spinal canal it is darker than...
    dark: float = 0.1  # ...this quantile of the strokes.
    # Joints.
    valley: float = 0.06  # Density. A valley this deep is half as firm.
    least_firmness: float = 0.005  # Firmness.
    least_speed: float = 0.1  # Share of the usual, for a path across a valley.
    pull: float = 1  # Firmness over sizes, for each unit of volume beside a stroke...
    pull_reach: float = 0.5  # ...and the sizes over which that falls e times.
    toll: float = 0.01  # The same unit, against all bone. It pays for cutting off the neighbours.
    out_of_view: float = 4  # Sizes, for which bone is taken to run on past the box.
    most_cut: tuple[float, float] = (0.7, 0.25)  # Shares of its surface: in all, and through marrow.
    regrowth: float = 1.5  # Times the size, for a new try if the cut is more.
    # Where the cut finds no joint.
    stump_density: float = 0.7  # Density. A stump has even bone of this density...
    firm: float = 0.3  # ...in this share of its face, within...
    patch: float = 0.15  # ...sizes.
    gap: float = 0.5  # Sizes. Bone that is this near, but...
    way_round: float = 2.5  # ...this far along a path, is a neighbour's.
    behind: float = 0.6  # Sizes from a stump, within which it is not.
    quick: float = 0.55  # Density, above which paths from the stump and from neighbours get quicker.
    stump_pull: float = 0.2  # As `pull`.
    stump_reach: float = 2  # As `pull_reach`.
    most_growth: float = 3  # Times its volume. More than that is not one bone.
    # Cortex thinner than a voxel.
    membrane_blur: float = 0.8  # Cells, after which it stands...
    membrane_rise: float = 0.03  # ...this density above both its sides.
    membrane_reach: float = 1  # Sizes, within which it meets solid bone in...
    membrane_rim: float = 0.9  # ...this share of the directions along it.
    membrane_crowding: float = 0.24  # Share of solid bone within two cells, at most.
    # The skeleton.
    several: int = 6  # Strokes on one slice, that mean all the bones.
    long: float = 1.5  # Sizes, of an unmarked bone that touches none of them. Its peaks stand...
    unmarked_cortex: float = 0.55  # ...this density above the tissue beside it, which has...
    air: float = -0.5  # ...at least this.


@dataclass(frozen=True)
class SegmentOptions:
    """The constants of segmentation from seeds. Each one's unit stands first in its comment.

    A *size* is about the object's radius, and a *clearance* the median distance from its strokes to others.
    A *cell* is a block of voxels in the sketch. A *width* is the range of intensities that count as alike,
    and a *preference* about 1 for each term that is sure of the object. A *share* runs from 0 to 1.
    """

    # The sketch's box and cells.
    least_radius: float = 1 / 3  # Clearances; a click has no radius of its own.
    margin_clearances: float = 1.5  # Clearances around the strokes, plus...
    margin_sizes: float = 0.4  # ...sizes.
    cells: int = 300_000  # Cells in a sketch. More gained no accuracy on organs.
    most_cells: int = 1_200_000  # Cells, shared among thin objects...
    cells_per_clearance: float = 6  # ...which need this many.
    # Strokes.
    crowd_radius: float = 0.5  # Sizes, within which marked cells count as one.
    small_stroke: float = 0.5  # Typical strokes. A smaller one is taken for a correction...
    large_stroke: float = 3  # ...and so is a larger one than this.
    correction_offset: float = 0.25  # Share of the way to the other label, that a correction starts behind.
    least_histogram_weight: float = 0.01  # Share. Every stroke can be atypical, as with a blot among clicks.
    # Intensities.
    denoising: float = 0.35  # Cells.
    width_of_spread: float = 0.95  # Interquartile ranges under the object's strokes, or if it is more...
    width_of_contrast: float = 0.2  # ...shares of their contrast with the other strokes.
    bins: int = 96  # Bins in a histogram, at most 256...
    bin_range: float = 6.0  # ...to this asinh(widths) on either side: 200 widths.
    histogram_blur: float = 0.2  # asinh(widths).
    unseen_share: float = 0.1  # Share of a histogram for intensities under no stroke, plus...
    unseen_cells: float = 5  # ...marked cells' worth.
    likelihood_blur: float = 0.5  # Cells.
    texture_radius: float = 1.2  # Cells.
    # Geodesic distances, in asinh(widths).
    path_length: float = 0.42  # Distance for each size travelled.
    rank_weight: float = 3.5  # Distance from the lowest intensity rank to the highest.
    sure_likelihood: float = 0.5  # Likelihood. Changes above it, as from marrow to cortex, bar no path.
    plain_likelihood: float = 0.8  # Likelihood. Above it changes are noise, which adds up along a vessel.
    barrier_scale: float = 0.1  # Likelihood, whose change along a path makes it e times less plain.
    remote_distance: float = 3.0  # Distance at which `remoteness` is three quarters in force.
    # The sketch's energy.
    likelihood: float = 0.2  # Preference.
    texture: float = 0.2  # Preference.
    remoteness: float = 0.45  # Preference.
    bias: float = 0.13  # Preference.
    preference_blur: float = 0.12  # Sizes.
    sketch_smoothness: float = 0.1  # Preference times sizes, for each unit of area.
    sketch_edge_step: float = 1.6  # Mean steps between cells. Wide, so that the cut ignores texture.
    sketch_connectivity: int = 18  # Neighbours. With 6, an outline that follows no edge is a box.
    neck: float = 0.8  # Share of a stroke's depth in the sketch. A narrower place is a neck.
    edge_floor: float = 0.1  # Share of a flat edge's cost that even the sharpest pays, in both cuts.
    # The final cut. Its costs are in units of the shape prior, which runs from -1 to 1.
    neighbourhood: float = 2  # Cells, over which nearby means are taken.
    decided: float = 0.8  # Prior, beyond which a voxel is fixed: 0.7 cells from a flat outline.
    local_appearance: float = 0.75  # Cost.
    outline_level: float = 0.3  # Share of the way from outside to inside. People draw outside half way.
    faint_separation: float = 1.7  # Variances. At this squared contrast, local appearance counts half.
    gap_gain: float = 3  # Per unit of nearness to two objects, by which a cell counts as between them.
    gap_prior: float = -0.7  # Prior, at least, between two objects...
    gap_share: float = 0.002  # ...where this share of the nearby cells is inside: four cells out.
    gap_cost: float = 1.5  # Cost of background between two objects.
    smoothness: float = 0.6  # Cost times cells, for each unit of area.
    edge_step: float = 2.7  # Median steps between voxels, at which an edge's likeness is a half.
    least_step: float = 0.01  # Standard deviations of the image, for one with no noise.
    connectivity: int = 18  # Neighbours. As accurate as 26 on the benchmark, and faster.
    plain: PlainOptions = field(default_factory=PlainOptions)
    bone: BoneOptions = field(default_factory=BoneOptions)
    # Suggested strokes.
    doubt_scale: float = 0.4  # Preference, that leaves a cell e times less in doubt than none.
    patch_radius: int = 8  # Cells.
    # Rounding.
    steps_per_octave: int = 4  # Values per doubling of a scale. Few, so that an edit seldom changes one.
    atypicality_steps: int = 4  # Steps from 0 to 1. Few, so that an edit seldom changes another stroke's.
    cost_steps: int = 1000  # Whole steps in a cost of 1, so that the minimum is exact.
