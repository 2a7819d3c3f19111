"""A network's probabilities, made into labels by a cut."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.compiled import kernel
from volseg.energy.boundary import Boundary
from volseg.energy.inputs import has_data
from volseg.energy.minimise import cut_once, energy_parts
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.methods.inputs import MAX_REGIONS, Image, noise_of, require_count
from volseg.parallel import map_ranges
from volseg.progress import stage
from volseg.surface.adjacency import pieces_of
from volseg.volume import LabelMap, Volume

_ROUNDING = 1e-3
_SUM_TOLERANCE = 0.05  # Bytes and half floats add up only roughly.
_SUM_SAMPLES = 24  # Along each axis.
_NOISE_VOXELS = 100_000
_FACES = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
_FEW_CLASSES = 4  # An axis this short is hardly one of space.


@dataclass(frozen=True)
class ProbabilityTuning:
    """The constants of `clean_probabilities`. Odds are those of a label against the one that the cut gave.

    Parameters
    ----------
    least_probability
        Lower ones count as this, so that no label is ruled out.
    thin_length
        In voxels. A piece that the cut removes is a speck if it is shorter, and joins nothing of its label.
    thin_noise
        Its voxels' log odds must exceed this many standard deviations of their noise.
    thin_confidence
        Their mean must exceed this, times the smoothness: by default, a probability of 0.65.
    """

    least_probability: float = 1e-6
    thin_length: int = 6
    thin_noise: float = 1.5
    thin_confidence: float = 0.3


def sums_to_one(array: np.ndarray, axis: int) -> bool:
    """Whether nearly all of a sample of the voxels with data do, along `axis`."""
    classes = np.moveaxis(array, axis, -1)
    sample = classes[tuple(slice(None, None, size // _SUM_SAMPLES + 1) for size in classes.shape[:-1])]
    sums = sample[has_data(sample).all(axis=-1)].sum(axis=-1, dtype=float)
    # Outside a network's mask all classes may be 0, but so is most of a map of one small object.
    filled = sums[sums > 0] / (255 if array.dtype == np.uint8 and sample.max() > 1 else 1)
    return 10 * len(filled) > len(sums) and np.mean(np.abs(filled - 1) < _SUM_TOLERANCE) > 0.99


def _class_axis(array: np.ndarray, is_volume: bool, space: tuple[int, ...], steps: int) -> int | None:
    """The axis of the classes, if any. `space` is the guide's shape, and `steps` the spacing's length."""
    if array.ndim < 3 or (array.ndim == 3 and (steps == 3 or array.shape == space[:3])):
        return None
    summing = [
        axis for axis, size in enumerate(array.shape) if 1 < size <= MAX_REGIONS and sums_to_one(array, axis)
    ]
    if len(summing) == 1:
        return summing[0]
    first, last = array.shape[0], array.shape[-1]
    if array.ndim == 3 and not summing and (is_volume or not 1 < last <= _FEW_CLASSES):
        return 2 if last == 1 and not is_volume else None
    if array.ndim == 4 and (
        is_volume or last == 1 or (last <= _FEW_CLASSES and not 1 < first <= _FEW_CLASSES)
    ):
        return 3
    if array.ndim == 4 and first <= _FEW_CLASSES < last:
        return 0
    raise InputError(
        f"It is unclear which axis of {array.shape} holds the classes: {len(summing)} of them add up "
        "to 1. Name it with `class_axis` (--class-axis), or for a volume of one class give three spacings."
    )


def _class_last(probabilities: Any, guide: Any, spacing: ArrayLike | None, class_axis: int | None) -> Volume:
    """The probabilities as (z, y, x, class), on their own grid, or a plain array on its guide's."""
    is_volume = isinstance(probabilities, Volume) or hasattr(probabilities, "GetSize")
    given = Volume.of(probabilities, spacing) if is_volume else None
    array = np.asarray(probabilities if given is None else given)
    if class_axis is None:
        array = array[0] if array.ndim == 5 and len(array) == 1 else array  # A batch of one.
        class_axis = _class_axis(
            array,
            is_volume,
            np.shape(guide) if isinstance(guide, np.ndarray | Volume) else (),
            0 if spacing is None else np.size(spacing),
        )
    if given is not None:
        moved = Volume.of(array, (1, 1, 1), channel_axis=class_axis)
        return Volume(
            moved.array,
            given.grid
            if moved.grid.shape == given.grid.shape
            else Grid(moved.grid.shape, given.grid.world_from_index),
        )
    volume = Volume.of(array, spacing, like=array if class_axis is None else None, channel_axis=class_axis)
    if spacing is None and guide is not None:
        grid = Volume.of(guide, like=volume.channels[..., 0]).grid
        return Volume(volume.array, grid) if grid.shape == volume.grid.shape else volume
    return volume


def _label_costs(volume: Image, is_bytes: bool, least_probability: float) -> np.ndarray:
    """-log probability, as (label, z, y, x)."""
    lowest, highest, classes = volume.array.min(), volume.array.max(), np.moveaxis(volume.array, 3, 0)
    full = np.float32(255 if is_bytes and highest > 1 else 1)
    if lowest < -_ROUNDING or highest > full + _ROUNDING:
        raise InputError(
            f"Probabilities run from 0 to 1 (bytes: 255), not from {lowest:.4g} to {highest:.4g}. "
            "Apply the network's sigmoid or softmax first."
        )
    require_count("number of classes", len(classes), least=1)
    costs = np.empty((max(2, len(classes)), *volume.grid.shape), np.float32)

    def fill(start: int, stop: int) -> None:
        part = costs[:, start:stop]
        np.divide(classes[:, start:stop], full, out=part[-len(classes) :])
        if len(classes) == 1:
            np.subtract(1, part[1], out=part[0])
        np.negative(np.log(np.clip(part, least_probability, 1, out=part), out=part), out=part)

    map_ranges(fill, costs.shape[1])
    return costs


@kernel
def _find_overruled(
    start: int, stop: int, costs: np.ndarray, labels: np.ndarray, least: float, overruled: np.ndarray
) -> None:
    """1 + the likeliest label, where its log odds against the voxel's own exceed `least`."""
    for voxel in range(start, stop):
        overruled[voxel], bar = 0, costs[labels[voxel], voxel] - least
        for label in range(len(costs)):
            if costs[label, voxel] < bar:
                overruled[voxel], bar = label + 1, costs[label, voxel]


def _pieces(points: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of groups of touching points, and each point's. It suits points that are sparse."""
    from scipy.spatial import KDTree

    pairs = KDTree(points, balanced_tree=False, compact_nodes=False).query_pairs(
        1, np.inf, output_type="ndarray"
    )
    pieces = pieces_of(pairs, len(points))
    return int(pieces.max(initial=-1)) + 1, pieces


def _restore_thin_parts(
    costs: np.ndarray, labels: np.ndarray, smoothness: float, tuning: ProbabilityTuning
) -> bool:
    """Fix, in `labels` and `costs`, the confident pieces that the cut removed, unless they are lone specks.

    An outline costs more than a thin structure's few voxels can pay, however sure the network is of each.
    Says whether any piece was long, so that its less confident voxels should have another cut.
    """
    confidence, overruled = tuning.thin_confidence * smoothness, np.empty_like(labels)
    stride = min(len(labels), labels.size // _NOISE_VOXELS + 1)
    least = max(tuning.thin_noise * noise_of(costs[0, ::stride] - costs[1, ::stride]), confidence / 2)
    map_ranges(
        _find_overruled, labels.size, costs.reshape(len(costs), -1), labels.ravel(), least, overruled.ravel()
    )
    lost = np.flatnonzero(overruled != 0)
    if not len(lost):
        return False
    wanted, voxels = overruled.take(lost) - 1, np.transpose(np.unravel_index(lost, labels.shape))
    count, piece = _pieces(np.column_stack([voxels, 2.0 * wanted]))
    low, high = np.full((count, 3), labels.size), np.zeros((count, 3), int)
    np.minimum.at(low, piece, voxels)
    np.maximum.at(high, piece, voxels)
    beside = (np.ravel_multi_index((voxels + step).T, labels.shape, mode="clip") for step in _FACES)
    is_joined = np.bincount(piece, sum(labels.take(each) == wanted for each in beside)) > 0
    own = costs[wanted, *voxels.T]
    is_sure = np.bincount(piece, costs[labels.take(lost), *voxels.T] - own - confidence) >= 0
    is_long = is_sure & ((high - low).max(axis=1) + 1 >= tuning.thin_length)
    kept = (is_long | (is_sure & is_joined))[piece]
    costs[:, *voxels[kept].T] = np.where(np.equal.outer(range(len(costs)), wanted[kept]), own[kept], np.inf)
    labels[*voxels[kept].T] = wanted[kept]
    return bool(is_long.any())


def clean_probabilities(
    probabilities: Any,
    guide: Any = None,
    *,
    smoothness: float = 2.0,
    class_axis: int | None = None,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    solver: str = "grid",
    tuning: ProbabilityTuning = ProbabilityTuning(),
) -> Result:
    """The labels for which -log probability plus the outlines' size is least, keeping confident thin parts.

    Parameters
    ----------
    probabilities
        A `Volume`, a SimpleITK image or an array, from 0 to 1 (bytes: 255). One class is the probability of
        label 1. Several are those of labels 0, 1, 2 and so on.
    guide
        The image that the network saw. Outlines are cheaper along its edges.
    smoothness
        The cost of one voxel's side of outline, in nats.
    class_axis
        The array's axis of classes. By default, the one along which they add up to 1.
    spacing
        The voxel size of a plain array, along its axes of space.
    connectivity
        6, 18 or 26 neighbours; in a picture 4 or 8. The default is 6 (8).
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.
    tuning
        The constants that shape the result.

    Returns
    -------
    Result
        Labels (z, y, x).
    """
    with stage("costs"):
        given = _class_last(probabilities, guide, spacing, class_axis)
        volume = Image.read(given)
        costs = _label_costs(volume, given.array.dtype == np.uint8, tuning.least_probability)
        if volume.missing is not None:
            costs[0, volume.missing], costs[1:, volume.missing] = 0, np.finfo(np.float32).max
        edges = None if guide is None else volume.companion(guide, "the guide")
        boundary = Boundary.of(volume.grid, smoothness, connectivity, edges)
    labels = cut_once(costs, boundary, solver)
    if _restore_thin_parts(costs, labels, smoothness, tuning):
        labels = cut_once(costs, boundary, solver)
    return Result(LabelMap(labels, volume.grid), energy_parts(costs, boundary, labels))
