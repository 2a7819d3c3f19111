"""What the page may ask of the editor, and what it is told. Nothing here takes a path.

Indices are those of `Planes.grid`, and points on a slice are (row, column).
"""

import asyncio
import io
import zlib
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image, ImageColor
from pydantic import Field, FiniteFloat, PositiveInt, validate_call

from volseg.errors import InputError
from volseg.grid import Orientation
from volseg.viewer.editor.detail import finer_slice
from volseg.viewer.editor.document import MAX_NAME_LENGTH, Slice
from volseg.viewer.editor.figures import label_figures
from volseg.viewer.editor.session import Session
from volseg.viewer.editor.tool_api import Point, Points, Range, Size, ToolApi
from volseg.viewer.planes import HEAD_FIRST, PLANE_COLOURS, in_plane, outlines
from volseg.viewer.windowing import Window, apply_window, channel_count, presets_for, shown_voxels

_SUGGESTIONS = 5
_DENSE_SHARE = 0.15

Axis = Literal[0, 1, 2]
HexColour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]


def printable(text: str) -> str:
    """A file's name need not be valid Unicode, but what goes to the page must be."""
    return text.encode(errors="replace").decode()


def _png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def _within(pixels: np.ndarray, low: float | None, high: float | None) -> np.ndarray:
    values = pixels.mean(axis=2) if pixels.ndim == 3 else pixels
    inside = (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high))
    return np.repeat(inside[..., None] * np.uint8(255), 2, axis=2)


def _packed_outlines(labels: np.ndarray) -> list[tuple[int, list[bytes]]]:
    return [
        (value, [loop.astype("<f4").tobytes() for loop in loops]) for value, loops in outlines(labels).items()
    ]


class Api(ToolApi):
    ACTIONS = (
        *ToolApi.ACTIONS,
        *("describe", "slice", "detail", "probe", "suggest", "wire", "figures"),
        *("paint", "pen", "fill", "undo", "redo", "add_label", "change_label", "remove_label", "save"),
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._counted: tuple[Any, dict[int, int]] = (None, {})
        self._scissors: tuple[Any, Any] = (None, None)
        self._anchor: tuple[Any, Any] = (None, None)
        self._tracing = asyncio.Lock()

    def describe(self) -> dict[str, Any]:
        """What a page needs to open. It starts on the slices with the most strokes, or else labels."""
        session, grid = self._session, self._planes.grid
        channels = range(channel_count(session.volume))
        has_strokes = self._document.array.any()
        marked = self._planes.turn((self._document.array if has_strokes else self._document.mask) != 0)
        profiles = [np.count_nonzero(marked, axis=tuple(in_plane(axis))) for axis in range(3)]
        return {
            "start": [int(counts.argmax()) if counts.any() else len(counts) // 2 for counts in profiles],
            "isDenselyMarked": bool(has_strokes and profiles[0].max() > _DENSE_SHARE * marked[0].size),
            "name": printable(session.image.resolve().name),
            "shape": grid.shape,
            "spacing": grid.spacing.tolist(),
            "unit": "px" if self._in_pixels else "mm",
            "indexFromWorld": grid.index_from_world[:3].tolist(),
            "planes": [self._describe_plane(axis) for axis in self._planes.axes],
            "presets": [presets_for(session.volume, channel) for channel in channels],
            "isCt": "Bone" in presets_for(session.volume),
            "outputs": [printable(str(path)) for path in (*session.outputs.results, session.outputs.seeds)],
            "identity": session.identity,
            "hasDetail": session.whole is not None,
            "maxNameLength": MAX_NAME_LENGTH,
        }

    def _describe_plane(self, axis: int) -> dict[str, Any]:
        name, marks = self._planes.name(axis), self._planes.marks(axis)
        return {"axis": axis, "name": name, "colour": PLANE_COLOURS[axis], "marks": marks}

    @property
    def _in_pixels(self) -> bool:
        grid = self._planes.source
        return not grid.source.measured or (grid.is_picture and bool((grid.spacing[1:] == 1).all()))

    def status(self) -> dict[str, Any]:
        """What changes with each edit and each cut."""
        document, outcome = self._document, self._session.live.outcome
        if not document.has_mask and self._counted[0] is not outcome:
            self._counted = outcome, outcome.result.labels.counts if outcome.result else {}
        counts = document.mask_counts if document.has_mask else self._counted[1]
        labels = [
            {
                "value": value,
                "name": label.name,
                "colour": f"#{bytes(label.colour).hex()}",
                "isBackground": value == document.background,
                "size": self._size_of(counts[value]) if value in counts else "",
            }
            for value, label in document.labels.items()
        ]
        return {
            "labels": sorted(labels, key=lambda label: (label["isBackground"], label["value"])),
            "revision": document.revision,
            "drawn": sorted(document.drawn_slices),
            "cutRevision": outcome.revision,
            "surfaceRevision": self._session.live.preview.revision,
            "hasResult": outcome.result is not None,
            "hasMask": document.has_mask,
            "isEmpty": not counts,
            "isWorking": self._working > 0,
            "identity": self._session.identity,
            "notes": outcome.notes,
            "failed": outcome.failed,
            "canUndo": document.can_undo,
            "canRedo": document.can_redo,
            "isSaved": self._session.is_saved,
        }

    def _size_of(self, voxels: int) -> str:
        grid = self._planes.grid
        if grid.is_picture:
            return f"{voxels * grid.spacing[1:].prod():,.0f} {'px' if self._in_pixels else 'mm²'}"
        if self._in_pixels:
            return f"{voxels * grid.voxel_volume:,.0f} voxels"
        ml = voxels * grid.voxel_volume / 1000
        return f"{ml:,.1f} ml" if ml >= 10 else f"{ml:.3g} ml"

    def _check_slice(self, axis: int, index: int) -> None:
        if not 0 <= index < self._planes.grid.shape[axis]:
            raise InputError(f"There is no slice {index} along axis {axis}.")

    def _pixels(self, axis: int, index: int, channel: int) -> np.ndarray:
        self._check_slice(axis, index)
        self._check_channel(channel)
        return self._planes.slice_of(shown_voxels(self._session.volume, channel), axis, index)

    @validate_call
    def slice(
        self,
        axis: Axis,
        index: int,
        channel: int,
        window: tuple[FiniteFloat, Size] | None,
        limits: Range | None = None,
    ) -> dict[str, Any]:
        """A slice's seeds and result as outlines, and with a `window` its picture too.

        With `limits`, "within" is a picture that is opaque where the values lie between them.
        """
        pixels, outcome = self._pixels(axis, index, channel), self._session.live.outcome
        result = self._planes.slice_of(outcome.result.labels.array, axis, index) if outcome.result else None
        return {
            "picture": window and _png(apply_window(pixels, Window(*window))),
            "within": limits and _png(_within(pixels, *limits)),
            "seeds": _packed_outlines(self._planes.slice_of(self._document.array, axis, index)),
            "result": [] if result is None else _packed_outlines(result),
            "revision": self._document.revision,
            "cutRevision": outcome.revision,
        }

    @validate_call
    async def detail(
        self,
        axis: Axis,
        index: int,
        channel: int,
        window: tuple[FiniteFloat, Size],
        corners: tuple[Point, Point],
    ) -> dict[str, Any] | None:
        """A finer picture of a large volume between two `corners` of a slice, and the corners that it has."""
        self._check_slice(axis, index)
        self._check_channel(channel)
        whole, ends = self._session.whole, np.insert(corners, axis, index, axis=1)
        if not (part := whole and await asyncio.to_thread(finer_slice, whole, self._planes.grid, ends)):
            return None
        turn = Orientation.of(part.grid)
        grid = turn.apply_to_grid(part.grid).crop(HEAD_FIRST)
        pixels = turn.apply(shown_voxels(part, channel))[HEAD_FIRST].squeeze(axis)
        edges = self._planes.grid.to_index(grid.to_world([np.zeros(3) - 0.5, np.array(grid.shape) - 0.5]))
        return {
            "picture": _png(apply_window(pixels, Window(*window))),
            "corners": edges[:, in_plane(axis)].tolist(),
        }

    @validate_call
    def probe(self, index: tuple[int, int, int], channel: int) -> str:
        """A voxel's index in the file, its position and its value, in words."""
        for axis, along in enumerate(index):
            self._check_slice(axis, along)
        values = ", ".join(f"{value:g}" for value in self._pixels(0, index[0], channel)[index[1:]].ravel())
        in_file = (self._session.whole or self._session.volume).grid
        z, y, x = np.rint(in_file.to_index(self._planes.grid.to_world(index))).astype(int)
        if self._planes.source.is_picture:
            return f"pixel {x}, {y} · value {values}"
        if not self._planes.source.is_oriented:
            return f"voxel {x}, {y}, {z} · value {values}"
        position = ", ".join(f"{along:.1f}" for along in self._planes.grid.to_world(index))
        return f"voxel {x}, {y}, {z} · {position} mm LPS · value {values}"

    async def suggest(self) -> list[dict[str, Any]]:
        """The places where a stroke would help most."""
        live = self._session.live

        def find() -> list[Any]:
            return live.outcome.result.suggest_strokes(_SUGGESTIONS) if live.outcome.result else []

        voxel_ml = self._planes.grid.voxel_volume / 1000
        return [
            {
                "index": np.rint(self._planes.grid.to_index(place.position)).astype(int).tolist(),
                "size": self._size_of(round(place.doubt_ml / voxel_ml)),
            }
            for place in await asyncio.wrap_future(live.after_cut(find))
        ]

    @validate_call
    async def wire(
        self,
        axis: Axis,
        index: int,
        channel: int,
        window: tuple[FiniteFloat, Size],
        ends: tuple[tuple[int, int], tuple[int, int]],
    ) -> list[list[int]]:
        """The path between two pixels that keeps best to the edges of the picture as it is shown."""
        pixels = self._pixels(axis, index, channel)
        anchor, target = map(tuple, np.clip(ends, 0, np.subtract(pixels.shape[:2], 1)).tolist())

        def trace() -> list[list[int]]:
            from volseg.methods import LiveWire

            if self._scissors[0] != (picture := (axis, index, channel, window)):
                self._scissors = picture, LiveWire(apply_window(pixels, Window(*window)))
            if self._anchor[0] != (picture, anchor):
                self._anchor = (picture, anchor), self._scissors[1].from_anchor(anchor)
            return np.asarray(self._anchor[1].path_to(target)).tolist()

        async with self._tracing:
            return await asyncio.to_thread(trace)

    @validate_call
    async def paint(self, axis: Axis, index: int, points: Points, radius: Size, value: int) -> int:
        """A stroke for the cut; or in a mask, one that mends it. There, 0 clears just its voxels."""
        self._check_slice(axis, index)
        document, session = self._document, self._session
        voxels = document.brushed(axis, index, np.array(points), radius)
        if not document.has_mask:
            corrects = session.corrects(voxels, value, (axis, index))
            (document.correct if corrects else document.mark)(voxels, value)
        elif value == 0:
            document.set_voxels(voxels, 0)
        else:
            document.mark(
                voxels, value, await self._wait(session.live.after_cut(lambda: session.mend(voxels, value)))
            )
        return document.revision

    @validate_call
    async def pen(self, axis: Axis, index: int, points: Points, radius: Size, value: int) -> int:
        """Label exactly the voxels painted."""
        self._check_slice(axis, index)
        document = self._document
        start = None if document.has_mask else await self._work(lambda labels: labels.array)
        document.set_voxels(document.brushed(axis, index, np.array(points), radius), value, start)
        return document.revision

    @validate_call
    async def figures(self, value: int, channel: int) -> list[tuple[str, str]]:
        """A label's measurements, by name."""
        self._check_channel(channel)
        if (result := self._session.live.outcome.result) is None:
            return []
        unit = "px" if self._in_pixels else "mm"
        found = await asyncio.to_thread(
            label_figures, result.labels.array, value, self._session.volume, channel, unit
        )
        return [(name, printable(text)) for name, text in found.items()]

    @validate_call
    def fill(self, axis: Axis, index: int, points: Points, value: PositiveInt) -> int:
        self._check_slice(axis, index)
        self._document.fill_contour(axis, index, np.array(points), value)
        return self._document.revision

    def undo(self) -> Slice | None:
        return self._document.undo()

    def redo(self) -> Slice | None:
        return self._document.redo()

    def add_label(self) -> int:
        return self._document.add_label()

    @validate_call
    def change_label(self, value: int, name: str | None = None, colour: HexColour | None = None) -> None:
        self._document.change_label(value, name, ImageColor.getrgb(colour)[:3] if colour else None)

    @validate_call
    def remove_label(self, value: int) -> None:
        self._document.remove_label(value)

    @validate_call
    async def save(self) -> str:
        """What was done, in words."""
        saved = await asyncio.wrap_future(self._session.save())
        told = f"Saved {', '.join(map(str, saved.written))}."
        if self._session.outputs.labels not in saved.written:
            told += " There is no result to save."
        if saved.moved:
            told += f" Moved the earlier {', '.join(map(str, saved.moved))} to {saved.moved_to}."
        return printable(told)
