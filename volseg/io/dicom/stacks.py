"""Sorts frames into stacks, each of which can be one volume."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import methodcaller
from typing import Any

import numpy as np

from volseg.io.dicom.geometry import heights, is_even, plane_axes, why_unplaced
from volseg.io.dicom.headers import VOLUME_ATTRIBUTES, Frame
from volseg.io.dicom.pixels import stored_frames

_SAME_COSINE = 1e-3
_SAME_HEIGHT_MM = 0.01
_SAME_HEIGHT_PIXELS = 0.05
_MAX_GAP_IN_STEPS = 10  # Interpolating across more would invent anatomy.


@dataclass(frozen=True)
class Stack:
    """Frames in order along their normal. `key` is for --series; `problem` is why it has no grid."""

    frames: list[Frame]
    traits: tuple[str, ...] = ()
    problem: str | None = None
    copies: int = 0
    key: str = ""

    @property
    def first(self) -> Frame:
        """The frame whose attributes stand for the stack."""
        return self.frames[0]

    def describe(self) -> dict[str, Any]:
        """A row for a listing, with no patient details."""
        values, (rows, columns, *_) = self.first.values, self.first.shape
        folder = f"{self.first.file.path.parent}{os.sep}"
        steps = self.first.numbers("PixelSpacing", 2)
        spacing = [] if steps is None else steps[::-1].tolist()
        if self.problem is None and len(self.frames) > 1:
            spacing.append(float(np.median(np.diff(heights(self.frames)))))
        return {
            "series": self.key,
            "modality": str(values.get("Modality", "")),
            "description": ", ".join(filter(None, (str(values.get("SeriesDescription", "")), *self.traits))),
            "size": f"{columns} x {rows} x {len(self.frames)}",
            "spacing_mm": " x ".join(f"{step:.4g}" for step in spacing),
            "problem": self.problem and re.split(r"[.:,] ", self.problem.replace(folder, ""))[0],
        }

    def __str__(self) -> str:
        row = self.describe()
        spacing = row["spacing_mm"] and f"of {row['spacing_mm']} mm"
        parts = (f"{self.key}:", row["modality"], row["description"], row["size"], spacing, row["problem"])
        return "  ".join(filter(None, parts))


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> dict[Any, list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return groups


def by_orientation(frames: list[Frame]) -> Iterator[list[Frame]]:
    """The frames in groups that share their row and column directions."""
    axes = np.array([plane_axes(frame) for frame in frames])
    left = np.arange(len(frames))
    while left.size:
        alike = np.abs(axes[left] - axes[left[0]]).max(axis=(1, 2)) < _SAME_COSINE
        yield [frames[position] for position in left[alike]]
        left = left[~alike]


def by_position(frames: list[Frame]) -> list[list[Frame]]:
    """The frames at each distinct position, in order along the normal."""
    levels = heights(frames)
    order = np.argsort(levels, kind="stable")
    tolerance = min(_SAME_HEIGHT_MM, _SAME_HEIGHT_PIXELS * min(frames[0].values["PixelSpacing"]))
    starts = np.flatnonzero(np.diff(levels[order]) > tolerance) + 1
    return [[frames[position] for position in run] for run in np.split(order, starts)]


def _depth(frames: list[Frame]) -> int:
    return max(map(len, by_position(frames)))


def _are_volumes(parts: list[list[Frame]], depth: int) -> bool:
    """Whether `parts` cover the same anatomy. Some attributes merely count up along one scan."""
    if len(parts) < 2:
        return False
    if depth > 1:
        return len(parts) <= depth and all(_depth(part) < depth for part in parts)
    spans = sorted((levels.min(), levels.max()) for levels in map(heights, parts))
    return min(map(len, parts)) > 1 and any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _without_copies(frames: list[Frame]) -> list[Frame]:
    """Of frames at one height, those that differ in their pixels, place or scale."""
    if len(frames) == 1:
        return frames
    distinct = {}
    for frame, pixels in stored_frames(frames):
        stated = map(
            frame.get, ("ImagePositionPatient", "RescaleSlope", "RescaleIntercept", "DoseGridScaling")
        )
        distinct[hashlib.sha256(pixels).digest(), *stated] = frame
    return list(distinct.values())


def _order_taken(frame: Frame) -> tuple[float, ...]:
    return frame.number("TriggerTime"), frame.number("InstanceNumber"), frame.index


def _by_order_taken(positions: list[list[Frame]], traits: tuple[str, ...]) -> Iterator[Stack]:
    """The first frame taken at each position makes one volume, the second another, and so on."""
    crowded = max(positions, key=len)
    if any(len(set(map(_order_taken, frames))) != len(crowded) for frames in positions):
        problem = (
            f"{crowded[0].file} and {crowded[1].file} are different images at one position. Nothing "
            "tells which volume each belongs to. Move one of them away."
        )
        yield Stack([frame for frames in positions for frame in frames], traits, problem)
        return
    volumes = zip(*(sorted(frames, key=_order_taken) for frames in positions), strict=True)
    for number, frames in enumerate(volumes, start=1):
        yield Stack(list(frames), (*traits, f"repeat {number}"))


def _split_at_gaps(stack: Stack) -> Iterator[Stack]:
    gaps = np.diff(levels := heights(stack.frames))
    usual = np.quantile(gaps, 0.75, method="lower") if gaps.size else 0
    beside = np.r_[0, gaps, 0]
    # A run of equally wide gaps is thick slices next to thin ones.
    breaks = (gaps > _MAX_GAP_IN_STEPS * usual) & (gaps > 2 * np.maximum(beside[:-2], beside[2:]))
    bounds = [0, *np.flatnonzero(breaks) + 1, len(levels)]
    for start, stop in pairwise(bounds):
        span = f"from {levels[start]:.1f} to {levels[stop - 1]:.1f} mm, apart from the rest"
        yield replace(
            stack, frames=stack.frames[start:stop], traits=stack.traits + (span,) * (len(bounds) > 2)
        )


def _passes(frames: list[Frame]) -> list[list[Frame]]:
    """The runs that the scanner made along the patient, where nothing but the order of images tells."""
    taken = sorted(frames, key=_order_taken)
    directions = np.sign(np.diff(heights(taken)))
    bounds = [0, *np.flatnonzero(directions != directions[0]) + 1, len(taken)]
    runs = [taken[start:stop] for start, stop in pairwise(bounds)]
    return runs if all(len(run) > 2 and is_even(heights(run)) for run in runs) else [frames]


def _partitions(frames: list[Frame]) -> Iterator[dict[str, list[Frame]]]:
    """Each way to divide the frames, with a description of each part."""
    for keyword, word in VOLUME_ATTRIBUTES.items():
        parts = _grouped(frames, methodcaller("get", keyword))
        values = sorted(parts, key=lambda value: (isinstance(value, int | float) and value, str(value)))
        yield {
            f"{word} {' '.join(map(str, value)) if isinstance(value, tuple) else value}": parts[value]
            for value in values
        }
    if len(set(map(_order_taken, frames))) == len(frames):
        yield {f"pass {number}": run for number, run in enumerate(_passes(frames), start=1)}


def _volumes(frames: list[Frame], traits: tuple[str, ...] = ()) -> Iterator[Stack]:
    """Split parallel frames of one series into echoes, phases and acquisitions."""
    positions = by_position(frames)
    depth = max(map(len, positions))
    if depth > 1 or not is_even(heights([alike[0] for alike in positions])):
        for parts in _partitions(frames):
            if _are_volumes(list(parts.values()), depth):
                for trait, part in parts.items():
                    yield from _volumes(part, (*traits, trait))
                return
    positions = list(map(_without_copies, positions))
    if max(map(len, positions)) > 1:
        yield from _by_order_taken(positions, traits)
    else:
        yield from _split_at_gaps(
            Stack([alike[0] for alike in positions], traits, copies=len(frames) - len(positions))
        )


def _stacks_of_series(frames: list[Frame]) -> Iterator[Stack]:
    def kind(frame: Frame) -> Hashable:
        # The doses of a plan's beams share a series and a grid, and each file is a volume.
        dose = frame.get("Modality") == "RTDOSE" and (frame.get("NumberOfFrames") or 1) > 1 and frame.file
        return frame.is_typed("LOCALIZER"), why_unplaced(frame), frame.shape, dose

    groups = _grouped(frames, kind)
    for (localizer, reason, *_), alike in groups.items():
        traits = ("localizer",) * localizer
        if reason:
            yield Stack(sorted(alike, key=_order_taken), traits, f"{alike[0].file} {reason}")
        else:
            for parallel in by_orientation(alike):
                yield from _volumes(parallel, traits)


def find_stacks(frames: list[Frame]) -> list[Stack]:
    """Each has its series number as its key, with ".1", ".2" and so on where several share a number."""
    series = _grouped(frames, lambda frame: frame.series).values()
    stacks = [stack for own in series for stack in _stacks_of_series(own)]
    stacks.sort(
        key=lambda stack: (stack.first.number("SeriesNumber"), str(stack.first.series), -len(stack.frames))
    )
    numbers = [f"{stack.first.number('SeriesNumber'):.0f}" for stack in stacks]
    totals, seen = Counter(numbers), Counter[str]()
    for position, number in enumerate(numbers):
        seen[number] += 1
        stacks[position] = replace(
            stacks[position], key=number if totals[number] == 1 else f"{number}.{seen[number]}"
        )
    return stacks
