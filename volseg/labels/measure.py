"""A table of each label's size, shape and intensities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.labels.intensity import peak, statistics
from volseg.labels.pieces import Pieces
from volseg.labels.shape import measure_shape
from volseg.parallel import map_threads
from volseg.progress import note, stage
from volseg.resample import locate, resample_labels, resample_volume
from volseg.surface.extents import Extent, label_extents, refuse_scan
from volseg.volume import LabelMap, OnGrid, Volume, revised

Row = dict[str, Any]

PERCENTILES = (10.0, 25.0, 75.0, 90.0)


def in_known_units(labels: LabelMap) -> tuple[LabelMap, str]:
    """The labels and "mm"; or, if their voxel size is unknown, the labels on voxels of size 1 and "px"."""
    if labels.source.measured:
        return labels, "mm"
    return revised(labels, grid=replace(Grid.regular(labels.grid.shape), source=labels.source)), "px"


def ready(value: OnGrid) -> OnGrid:
    """With voxels that kernels can take: contiguous labels, or any box of a large volume."""
    if not value.is_lazy:
        return (
            replace(value, array=np.ascontiguousarray(value.array)) if isinstance(value, LabelMap) else value
        )
    from volseg.blocks.store import at_hand

    return revised(value, array=at_hand(value.voxels))


def pieces_for(labels: LabelMap) -> Any:
    """The class that finds their pieces and cavities."""
    if not labels.is_lazy:
        return Pieces
    from volseg.labels.large_pieces import LargePieces

    return LargePieces


def size_row(labels: LabelMap, value: int, voxels: int) -> Row:
    """The columns that every table of labels starts with. A picture's area is among them."""
    (labels, unit), row = (
        in_known_units(labels),
        {"label": value, "name": labels.name_of(value), "voxels": voxels},
    )
    if labels.grid.is_picture:
        return row | {"volume_ml": None, f"area_{unit}2": voxels * float(labels.grid.spacing[1:].prod())}
    return row | {"volume_ml": voxels * labels.grid.voxel_volume / 1000 if unit == "mm" else None}


@dataclass(frozen=True)
class _Sampler:
    """An image, and the labels on its own grid, so that no intensity is ever interpolated."""

    prefix: str
    image: Volume
    labels: Any
    extents: dict[int, Extent]
    suv_factor: float | None

    def columns(self, value: int, percentiles: Sequence[float]) -> Row:
        box = self.extents[value].box if value in self.extents else (slice(0, 1),) * 3
        channels, row = (*self.image.voxels.shape, 1)[3], Row()
        mask = None if self.image.is_lazy and self.suv_factor is None else self.labels[box] == value
        for number in range(channels):
            prefix = self.prefix + (f"channel{number + 1}_" if channels > 1 else "")
            if mask is None:
                from volseg.labels.large import histogram

                values, counts = histogram(self.image.voxels, number, self.labels, value, box)
                figures = statistics(values, percentiles, counts)
            else:
                figures = statistics(self.image.channels[box][..., number][mask], percentiles)
            if mask is not None and self.suv_factor is not None:
                figures["peak"] = peak(self.image.channels[..., number], self.image.grid, box, mask)
                figures = {f"suv_{name}": each and each * self.suv_factor for name, each in figures.items()}
            row |= {prefix + name: each for name, each in figures.items()}
        return row


def _suv_factor(image: Volume, suv: bool | None) -> float | None:
    factor = None if suv is False else image.source.suv_factor
    if isinstance(factor, str):
        raise InputError(
            f"The PET series {image.source.path} cannot be converted to SUV: {factor}. "
            "Add --no-suv to measure its values as they are stored."
        )
    if suv and factor is None:
        if (modality := image.source.facts.get("modality")) or not image.source.measured:
            reason = f"is a {modality} series" if modality else "holds no voxel size, which SUVpeak needs"
            raise InputError(f"{image.source.path} {reason}. Leave out --suv.")
        return 1.0
    return factor


def _sampler(
    labels: LabelMap, extents: dict[int, Extent], prefix: str, image: Volume, suv: bool | None
) -> _Sampler:
    factor, moved = (
        _suv_factor(image, suv),
        resample_labels(labels, image.grid, name=labels.source.path or "the labels"),
    )
    voxels = ready(moved).voxels
    found = extents if voxels is labels.voxels else label_extents(voxels)
    if missing := [labels.name_of(value) for value in extents if value not in found]:
        note(f"No voxel of {image.source.path or 'the image'} has its centre in {', '.join(missing)}.")
    return _Sampler(prefix, ready(image), voxels, found, factor)


def measure_regions(
    labels: Any, image: Any = None, *, suv: bool | None = None, percentiles: Sequence[float] = PERCENTILES
) -> list[dict[str, Any]]:
    """Measure each label's size, shape and intensities, by IBSI's definitions.

    Parameters
    ----------
    labels : LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x). It lies on the first image's grid, or else has voxels of 1 mm.
    image : Volume, SimpleITK.Image, array_like or mapping of str to them, optional
        On any grid. The keys of a mapping start the names of each image's columns.
    suv : bool, optional
        By default a DICOM PET series is converted to SUV, or refused if its headers do not allow that.
        `False` measures its stored values. `True` says that an image of another format is in SUV already.
    percentiles : sequence of float
        From 0 to 100.

    Returns
    -------
    list of dict
        A row for each label, with the columns of `volseg measure`. Where the voxel size is unknown, lengths
        are in voxels and their names end in "_px", not "_mm".
    """
    if not all(0 <= rank <= 100 for rank in percentiles):
        raise InputError(f"Percentiles run from 0 to 100, and these are {list(percentiles)}.")
    named = {} if image is None else dict(image) if isinstance(image, Mapping) else {"": image}
    if suv and len(named) != 1:
        raise InputError("--suv says that one image is in SUV already. Give that image alone.")
    placed = [Volume.of(each).grid for each in named.values() if not isinstance(each, np.ndarray)]
    labels = LabelMap.of(labels, placed[0] if placed else None)
    if placed and placed[0].source.measured and not labels.source.measured:
        grid = locate(labels.grid, placed[0], labels.source.path or "the labels")
        labels = revised(labels, grid=replace(grid, source=placed[0].source))
    labels = ready(labels)
    pieces = pieces_for(labels)
    with stage("measure"):
        extents, (scaled, unit) = label_extents(labels.voxels), in_known_units(labels)
        refuse_scan(labels.voxels, len(extents))
        samplers = []
        for name, each in named.items():
            volume = resample_volume(each, labels.grid) if isinstance(each, np.ndarray) else Volume.of(each)
            samplers.append(_sampler(labels, extents, f"{name}_" if name else "", volume, suv))

        def measure(value: int) -> Row:
            voxels, box = extents[value]
            row = size_row(labels, value, voxels)
            row["pieces"] = len(pieces.of(labels.voxels, value, box))
            row["cut_off"] = extents[value].is_cut_off(labels.grid)
            for sampler in samplers:
                row |= sampler.columns(value, percentiles)
            if labels.is_lazy:
                from volseg.labels.large import shape_in_blocks

                return row | shape_in_blocks(labels.voxels, value, box, scaled.grid.crop(box), unit)
            return row | measure_shape(
                labels.array[box] == value, scaled.grid.crop(box), labels.grid.is_picture, unit
            )

        if labels.is_lazy or any(sampler.image.is_lazy for sampler in samplers):
            return list(map(measure, extents))  # The threads go to the blocks.

        largest_first = sorted(extents, key=lambda value: -extents[value].voxels)
        return sorted(map_threads(measure, largest_first), key=lambda row: row["label"])
