"""Where voxels are: the only home of axis order and units."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError

Box = tuple[slice, ...]

_SAME_PLACE_VOXELS = 0.01  # Headers round positions, so equality is a fraction of a voxel.


def transform_points(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply a 4x4 affine matrix to points of shape (..., 3)."""
    return np.asarray(points, float) @ matrix[:3, :3].T + matrix[:3, 3]


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def widened(box: Box, margins: Any, shape: tuple[int, ...]) -> Box:
    """`box` with a margin in voxels along each axis, within an array of `shape`."""
    return tuple(
        slice(max(0, along.start - int(margin)), min(size, along.stop + int(margin)))
        for along, margin, size in zip(box, np.minimum(np.ceil(margins), shape), shape, strict=True)
    )


def bounding_box(mask: np.ndarray) -> Box | None:
    """The smallest box around the non-zero voxels of a 3D array; `None` if there are none."""
    slices = np.flatnonzero(mask.any(axis=(1, 2)))
    if slices.size == 0:
        return None
    footprint = np.asarray(mask[slices[0] : slices[-1] + 1].any(axis=0))
    occupied = slices, np.flatnonzero(footprint.any(axis=1)), np.flatnonzero(footprint.any(axis=0))
    return tuple(slice(int(along[0]), int(along[-1]) + 1) for along in occupied)


@dataclass(frozen=True, eq=False)
class Source:
    """The file that a grid was read from, and what that file states.

    Attributes
    ----------
    path : Path or None
        The file, folder or archive.
    placed : bool
        Whether it states a position and an orientation. If not, left and right are unknown.
    measured : bool
        Whether the voxel size is known, from the file or from the user. If not, 1 mm stands in.
    anatomical : bool
        Whether a stated position is in a patient's frame, as against that of some instrument.
    series : str or None
        The key of a DICOM series, as `series=` takes it.
    series_uid : str or None
        That series' UID.
    slice_positions : ndarray of shape (n, 3) or None
        Where its stored slices are, in LPS mm. The grid's own differ if the scan was tilted or uneven.
    frame_of_reference : str or None
        The DICOM frame of reference UID. Positions compare only within one.
    facts : mapping
        What `volseg info` adds, such as the modality. It holds no patient details.
    suv_factor : float, str or None
        For a PET series, the factor from its values to SUV, or the reason why its headers allow none.
    large : int or None
        If the image was too large to read at once, the most voxels that a part which is read may have.
    whole : Grid or None
        The grid of the whole image, before any crop. `Grid.with_source` sets it.
    elsewhere : Grid or None
        Where other programs put the whole image, if the file leaves room for another reading.
    nifti_header : numpy.void or None
        A NIfTI file's header. An output on the whole grid repeats its placement, and so overlays the input
        in every program.
    """

    path: Path | None = None
    placed: bool = True
    measured: bool = True
    anatomical: bool = True
    series: str | None = None
    series_uid: str | None = field(default=None, repr=False)
    slice_positions: np.ndarray | None = field(default=None, repr=False)
    frame_of_reference: str | None = field(default=None, repr=False)
    facts: Mapping[str, Any] = field(default_factory=dict)
    suv_factor: float | str | None = field(default=None, repr=False)
    large: int | None = field(default=None, repr=False)
    whole: "Grid | None" = field(default=None, repr=False)
    elsewhere: "Grid | None" = field(default=None, repr=False)
    nifti_header: np.void | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres. A picture is a grid one slice thick.

    Parameters
    ----------
    shape : tuple of three ints
        Along z, y and x, as arrays are indexed.
    world_from_index : ndarray of shape (4, 4)
        From an array index (z, y, x, 1) to a world point (x, y, z, 1), which for scans is in LPS millimetres.
    source : Source, optional
        The file that the grid was read from.
    """

    shape: tuple[int, ...]
    world_from_index: np.ndarray
    source: Source = field(default_factory=Source, repr=False)

    def __post_init__(self) -> None:
        shape = tuple(int(size) for size in self.shape)
        matrix = np.array(self.world_from_index, float)
        if len(shape) != 3 or min(shape) < 1:
            raise InputError(f"A grid needs three positive sizes (z, y, x), not {shape}.")
        if (
            matrix.shape != (4, 4)
            or not np.isfinite(matrix).all()
            or np.linalg.matrix_rank(matrix[:3, :3]) < 3
        ):
            raise InputError(
                "The voxel spacing or axes are zero, parallel or not finite. Check the image's header."
            )
        matrix.flags.writeable = False
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "world_from_index", matrix)

    @classmethod
    def regular(
        cls,
        shape: Sequence[int],
        spacing: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        direction: ArrayLike | None = None,
    ) -> "Grid":
        """Make a grid from its voxel size and position.

        Parameters
        ----------
        shape : sequence of three ints
            Along z, y and x.
        spacing : float or sequence of three floats
            The step in mm along z, y and x.
        origin : float or sequence of three floats
            The world x, y and z of the first voxel's centre.
        direction : array_like of shape (3, 3), optional
            Its columns are the world directions of the x, y and z axes, as in SimpleITK.

        Returns
        -------
        Grid
        """
        steps = np.asarray(spacing, float)
        if steps.shape not in ((), (3,)) or not (steps > 0).all():
            raise InputError(f"The spacing must be one or three positive numbers, not {steps.tolist()}.")
        matrix = np.eye(4)
        matrix[:3, :3] = (np.eye(3) if direction is None else np.reshape(direction, (3, 3)))[:, ::-1] * steps
        matrix[:3, 3] = origin
        return cls(tuple(shape), matrix)

    @classmethod
    def from_sitk(cls, image: Any) -> "Grid":
        """The grid of a 2D or 3D SimpleITK image."""
        dimension = image.GetDimension()
        if dimension > 3:
            raise InputError(f"The image has {dimension} dimensions. Choose one 3D frame of it.")
        missing = 3 - dimension
        direction = np.eye(3)
        direction[:dimension, :dimension] = np.reshape(image.GetDirection(), (dimension, dimension))
        shape, spacing = ((1,) * missing + values[::-1] for values in (image.GetSize(), image.GetSpacing()))
        return cls.regular(shape, spacing, image.GetOrigin() + (0,) * missing, direction)

    def with_source(self, source: Source) -> "Grid":
        """This grid, as that of the whole image in `source`."""
        return replace(self, source=replace(source, whole=Grid(self.shape, self.world_from_index)))

    def to_sitk(self, array: np.ndarray) -> Any:
        """A 3D SimpleITK image of `array` (z, y, x, and optionally channel) on this grid."""
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
        image.SetSpacing(self.spacing[::-1].tolist())
        image.SetOrigin(self.origin.tolist())
        image.SetDirection(self.direction.ravel().tolist())
        return image

    @property
    def spacing(self) -> np.ndarray:
        """The step along each array axis (z, y, x)."""
        return np.linalg.norm(self.world_from_index[:3, :3], axis=0)

    @property
    def origin(self) -> np.ndarray:
        """The world position of the first voxel's centre."""
        return self.world_from_index[:3, 3]

    @property
    def direction(self) -> np.ndarray:
        """Columns are the world directions of the x, y and z axes, as in SimpleITK."""
        return (self.world_from_index[:3, :3] / self.spacing)[:, ::-1]

    @property
    def index_from_world(self) -> np.ndarray:
        """The 4x4 matrix from a world point (x, y, z, 1) to an array index (z, y, x, 1)."""
        return np.linalg.inv(self.world_from_index)

    @property
    def size(self) -> int:
        """The number of voxels."""
        return math.prod(self.shape)

    @property
    def is_large(self) -> bool:
        """Whether this is the grid of a volume that stays in its file, so that labels for it should too."""
        return self.source.large is not None and self.size > self.source.large

    @property
    def voxel_volume(self) -> float:
        """In cubic millimetres."""
        return abs(float(np.linalg.det(self.world_from_index[:3, :3])))

    @property
    def is_picture(self) -> bool:
        """Whether the grid is one slice thick."""
        return self.shape[0] == 1

    @property
    def is_oriented(self) -> bool:
        """Whether left, right, front and back are known. They are not for a plain array or a TIFF stack."""
        is_plain = self.source.path is None and self.matches(Grid.regular(self.shape, self.spacing))
        return self.source.placed and self.source.anatomical and not is_plain

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        """Find where voxels are.

        Parameters
        ----------
        indices : array_like of shape (..., 3)
            Array indices z, y, x, which may be fractions.

        Returns
        -------
        ndarray of shape (..., 3)
            World x, y, z.
        """
        return transform_points(self.world_from_index, indices)

    def to_index(self, points: ArrayLike) -> np.ndarray:
        """Find the voxels at world points.

        Parameters
        ----------
        points : array_like of shape (..., 3)
            World x, y, z.

        Returns
        -------
        ndarray of shape (..., 3)
            Fractional array indices z, y, x, which may lie outside the grid.
        """
        return transform_points(self.index_from_world, points)

    def crop(self, box: Box) -> "Grid":
        """Find the grid of ``array[box]``.

        Parameters
        ----------
        box : tuple of three slices
            Along z, y and x. Steps, negative ones too, are allowed.

        Returns
        -------
        Grid
            With the same source.
        """
        ranges = [range(*part.indices(size)) for part, size in zip(box, self.shape, strict=True)]
        old_from_new = np.diag([*(along.step for along in ranges), 1])
        old_from_new[:3, 3] = [along.start for along in ranges]
        return Grid(tuple(map(len, ranges)), self.world_from_index @ old_from_new, self.source)

    def matches(self, other: "Grid") -> bool:
        """Whether both grids put the same indices in the same places."""
        corners = np.array(list(itertools.product(*((0, size - 1) for size in self.shape))))
        drift = np.abs(other.to_index(self.to_world(corners)) - corners).max()
        return self.shape == other.shape and bool(drift < _SAME_PLACE_VOXELS)

    def __str__(self) -> str:
        size, spacing = (
            " x ".join(f"{value:.4g}" for value in row[::-1]) for row in (self.shape, self.spacing)
        )
        return f"{size} voxels of {spacing} mm from ({', '.join(f'{value:.1f}' for value in self.origin)})"


@dataclass(frozen=True)
class Orientation:
    """The flips and transposition that bring an array's axes closest to world z, y and x, increasing."""

    axes: tuple[int, ...]
    flips: Box

    @classmethod
    def of(cls, grid: Grid) -> "Orientation":
        cosines = grid.direction[::-1, ::-1]
        axes = max(itertools.permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
        return cls(
            axes, tuple(slice(None, None, -1 if cosine < 0 else 1) for cosine in cosines[range(3), axes])
        )

    def apply(self, array: np.ndarray) -> np.ndarray:
        """A view of `array` in the standard orientation; a channel axis stays last."""
        return array.transpose(*self.axes, *range(3, array.ndim))[self.flips]

    def apply_to_grid(self, grid: Grid) -> Grid:
        shape = tuple(grid.shape[axis] for axis in self.axes)
        return Grid(shape, grid.world_from_index[:, [*self.axes, 3]], grid.source).crop(self.flips)
