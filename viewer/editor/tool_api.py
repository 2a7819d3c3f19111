"""The page's requests for tools. Each works off the server's thread, and makes one step of the history."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat, validate_call

from volseg.errors import InputError
from volseg.viewer.editor import tools
from volseg.viewer.editor.session import Session
from volseg.viewer.windowing import channel_count
from volseg.volume import LabelMap

_MAX_POINTS = 200_000

Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
Point = tuple[Coordinate, Coordinate]
Points = Annotated[list[Point], Field(min_length=1, max_length=_MAX_POINTS)]
Size = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Range = tuple[FiniteFloat | None, FiniteFloat | None]


class ToolApi:
    """Each action answers with what there is to tell the user, if anything."""

    ACTIONS: tuple[str, ...] = ("threshold", "pick_piece", "scissors", "clean", "fill_between")

    def __init__(self, session: Session) -> None:
        self._session, self._document = session, session.document
        self._planes = session.document.planes
        self._working = 0

    async def _wait(self, work: Future[Any]) -> Any:
        revision = self._document.revision
        self._working += 1
        self._session.live.on_change()
        try:
            made = await asyncio.wrap_future(work)
        finally:
            self._working -= 1
        if self._document.revision != revision:
            raise InputError("Another page changed the labels meanwhile. Try again.")
        return made

    async def _work(self, work: Callable[[LabelMap], Any]) -> Any:
        """What `work` makes of the present labels."""
        return await self._wait(self._session.with_labels(work))

    async def _apply(self, tool: Callable[[LabelMap], np.ndarray]) -> str | None:
        def work(labels: LabelMap) -> np.ndarray | None:
            after = tool(labels)
            return None if np.array_equal(after, labels.array) else after

        if (after := await self._work(work)) is None:
            return "That changed nothing."
        self._document.replace_mask(after)
        return None

    def _object(self, value: int) -> int | None:
        """With the background chosen, a tool works on every label."""
        self._document.require(value)
        return None if value == self._document.background else value

    def _one_object(self, value: int) -> int:
        if self._object(value) is None:
            raise InputError("Choose an object in the list first, not the background.")
        return value

    def _check_channel(self, channel: int) -> None:
        if not 0 <= channel < channel_count(self._session.volume):
            raise InputError(f"There is no channel {channel}.")

    @validate_call
    async def threshold(
        self, value: int, channel: int, level: Literal["bone", "lung"] | Range, strokes: bool
    ) -> str | None:
        self._check_channel(channel)
        seeds, volume = self._document.seeds() if strokes else None, self._session.volume
        value = value if strokes else self._one_object(value)
        return await self._apply(lambda labels: tools.threshold(labels, value, volume, channel, level, seeds))

    @validate_call
    async def pick_piece(self, index: Vector, keep: bool) -> str | None:
        voxel = self._planes.source_index(index)
        return await self._apply(lambda labels: tools.pick_piece(labels, voxel, keep))

    @validate_call
    async def scissors(
        self,
        value: int,
        position: Vector,
        focus: Vector,
        up: Vector,
        angle: Annotated[float, Field(gt=0, lt=180)],
        lasso: Points,
    ) -> str | None:
        chosen, view = self._object(value), tools.View(position, focus, up, angle)
        if not np.cross(np.subtract(focus, position), up).any():
            raise InputError("The view has no direction. Fit it, and try again.")
        return await self._apply(lambda labels: tools.cut_away(labels, chosen, view, np.array(lasso)))

    @validate_call
    async def clean(
        self,
        value: int,
        step: Literal["largest", "fill_holes", "smooth", "grow", "shrink", "hollow"],
        size: Size = 1,
    ) -> str | None:
        """`size` is in mm, for the steps that have one."""
        chosen, amount = self._object(value), step in ("largest", "fill_holes") or size
        return await self._apply(lambda labels: tools.clean(labels, chosen, **{step: amount}))

    @validate_call
    async def fill_between(self, value: int) -> dict[str, Any]:
        """Gives the slice that it would help most to draw next."""
        outlines, volume = self._document.outlines(self._one_object(value)), self._session.volume
        after, advice = await self._work(lambda labels: tools.fill_between(labels, value, volume, outlines))
        self._document.replace_mask(after, {"filled": value})
        plane = [slice(0, size) for size in volume.grid.shape]
        plane[advice["axis"]] = slice(advice["index"], advice["index"] + 1)
        return {"next": self._planes.slice_holding(tuple(plane))}
