"""A picture of a result, drawn without OpenGL: slices with outlines and seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from volseg.grid import Grid, Orientation
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.resample import resample_labels
from volseg.seeds import Seeds
from volseg.surface.extents import Extent, label_extents
from volseg.volume import MAX_LABEL, Colour, LabelMap, Volume

_PANEL_HEIGHT, _PANEL_WIDTHS, _PICTURE_SIDE, _GAP, _LEGEND_LINE = 380, (260, 520), 900, 6, 28  # Pixels.
_OVERSAMPLING = 2
_OUTLINE_REACH = 2  # Oversampled pixels to each side of a border.
_DASH = 12  # Oversampled pixels.
_TRUTH = (255, 255, 255)
_TINT, _TINT_ON_BLACK = 0.14, 0.55
_SEED_SHADE = 0.72  # Strokes are darker than the outline of their label.
_CONTEXT = 1.45  # The field of view over the objects' size.
_MARGIN = 0.07  # Room for the marks, beyond the scan.
_MAX_LEGEND_ENTRIES = 24
PAPER, _INK, _BACKGROUND_SEEDS = (22, 24, 29), (228, 231, 236), (70, 205, 235)
# For a cut across each standard axis: its name, and what lies to the left, right, top and bottom.
_PLANES = (("axial", "RLAP"), ("coronal", "RLSI"), ("sagittal", "APSI"))


@dataclass(frozen=True)
class _Slice:
    """Arrays as they are shown, top row first. `view` is left, top, right and bottom, in their pixels."""

    values: np.ndarray
    labels: np.ndarray
    seeds: np.ndarray
    truth: np.ndarray
    view: list[float]
    size: tuple[int, int]
    pixel_mm: float | None = None

    def enlarge(self, array: np.ndarray, method: Image.Resampling) -> np.ndarray:
        size = _OVERSAMPLING * self.size[0], _OVERSAMPLING * self.size[1]
        (left, top), (right, bottom) = np.floor(self.view[:2]), np.ceil(self.view[2:])
        covering = Image.fromarray(array).crop((left, top, right, bottom))  # Black beyond the scan.
        return np.asarray(covering.resize(size, method, tuple(np.subtract(self.view, [left, top] * 2))))


def _best_slice(objects: list[tuple[np.ndarray, int, Extent]], seeds: np.ndarray, axis: int) -> int:
    """The slice across `axis` that shows most of every object; strokes on it count in its favour."""
    scores, others = np.zeros(seeds.shape[axis]), tuple({0, 1, 2} - {axis})
    for labels, value, (_, box) in objects:
        areas, strokes = (np.count_nonzero(array[box] == value, axis=others) for array in (labels, seeds))
        scores[box[axis]] += np.sqrt(areas / areas.max()) + 0.5 * strokes / max(1, strokes.max())
    best = np.flatnonzero(scores == scores.max())
    return int(best[len(best) // 2])


def _field_of_view(grid: Grid, extents: list[Extent]) -> tuple[np.ndarray, np.ndarray]:
    """The low and high corners, in mm, of a box around the objects."""
    whole = grid.spacing * grid.shape
    boxes = [[(along.start, along.stop) for along in box] for _, box in extents]
    spans = np.array(boxes or [[(0, size) for size in grid.shape]]) * grid.spacing[:, None]
    low, high = spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)
    margin = _MARGIN * whole.min()
    sides = np.minimum(whole + 2 * margin, max(_CONTEXT * (high - low).max(), 0.35 * whole.max()))
    corner = np.clip((low + high - sides) / 2, -margin, whole + margin - sides)
    return corner, corner + sides


def _three_slices(volume: Volume, labels: np.ndarray, seeds: np.ndarray, truth: np.ndarray) -> list[_Slice]:
    """Axial, coronal and sagittal slices as radiologists view them, each as large as its panel allows."""
    standard = Orientation.of(volume.grid)
    head_first = (slice(None, None, -1), slice(None), slice(None))
    grid = standard.apply_to_grid(volume.grid).crop(head_first)
    values, labels, seeds, truth = (
        standard.apply(array)[head_first] for array in (volume.channels, labels, seeds, truth)
    )
    objects = [
        (array, *each) for array in (labels, truth) if array.any() for each in label_extents(array).items()
    ]
    low, high = _field_of_view(grid, [extent for _, _, extent in objects])
    slices = []
    for axis, across in enumerate(([2, 1], [2, 0], [1, 0])):
        cut = (slice(None),) * axis + (_best_slice(objects, seeds, axis),)
        middle, sides = (low + high)[across] / 2, (high - low)[across]
        width = int(np.clip(_PANEL_HEIGHT * sides[0] / sides[1], *_PANEL_WIDTHS))
        pixel_mm = max(sides[0] / width, sides[1] / _PANEL_HEIGHT)
        reach = pixel_mm * np.array([width, _PANEL_HEIGHT]) / 2
        view = (np.array([middle - reach, middle + reach]) / grid.spacing[across]).ravel().tolist()
        slices.append(
            _Slice(values[cut], labels[cut], seeds[cut], truth[cut], view, (width, _PANEL_HEIGHT), pixel_mm)
        )
    return slices


def _only_slice(volume: Volume, labels: np.ndarray, seeds: np.ndarray, truth: np.ndarray) -> list[_Slice]:
    sides = (volume.grid.spacing * volume.grid.shape)[:0:-1]
    width, height = np.ceil(sides / sides.max() * _PICTURE_SIDE).astype(int).tolist()
    return [
        _Slice(
            volume.channels[0], labels[0], seeds[0], truth[0], [0, 0, *labels.shape[:0:-1]], (width, height)
        )
    ]


def _window(slices: list[_Slice]) -> tuple[float, float]:
    """Grey levels that show the objects against their surroundings, like a liver's soft-tissue window."""
    values = np.concatenate([piece.values[..., 0].ravel() for piece in slices]).astype(np.float32)
    finite = np.isfinite(values)
    inside = finite & np.concatenate([piece.labels.ravel() != 0 for piece in slices])
    if not finite.any():
        return 0.0, 1.0
    low, high = np.percentile(values[finite], [0.5, 99.8])
    dark, bright = np.percentile(values[inside], [5, 95]) if inside.any() else (low, high)
    if (margin := 2.5 * (bright - dark)) > 0:
        low, high = np.clip(low, dark - margin, dark), np.clip(high, bright, bright + 0.6 * margin)
    return (
        (float(low), float(high))
        if high > low
        else (float(values[finite].min()), float(values[finite].max()))
    )


def _shades(values: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """RGB bytes. Three or four channels are colour; of others, the first is shown in grey."""
    low, high = window
    scaled = (np.nan_to_num(values, nan=low).clip(low, high) - low) * (255 / ((high - low) or 1))
    return np.broadcast_to(scaled.round().astype(np.uint8), (*values.shape[:2], 3)).copy()


def _smooth_regions(piece: _Slice, labels: np.ndarray) -> np.ndarray:
    """The labels, enlarged with rounded borders in place of steps."""
    regions = np.zeros(_OVERSAMPLING * np.array(piece.size[::-1]), np.uint16)
    strongest = np.zeros(regions.shape, np.uint8)
    for value in np.unique(labels):
        cover = piece.enlarge((labels == value) * np.uint8(255), Image.Resampling.BILINEAR)
        np.copyto(regions, value, where=cover > strongest)
        np.maximum(strongest, cover, out=strongest)
    return regions


def _outlines(regions: np.ndarray) -> np.ndarray:
    """The label to draw at each pixel near a border, and 0 elsewhere."""
    reach, (height, width) = _OUTLINE_REACH, regions.shape
    padded = np.pad(regions, reach, mode="edge")
    steps = [(0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)]
    around = np.array([padded[y : y + height, x : x + width] for y, x in steps])
    highest = around.max(axis=0)
    return np.where(regions != 0, regions, highest) * (highest != around.min(axis=0))


def _paint(piece: _Slice, shades: np.ndarray, palette: np.ndarray, seed_palette: np.ndarray) -> Image.Image:
    canvas, regions = (
        piece.enlarge(shades, Image.Resampling.BILINEAR).copy(),
        _smooth_regions(piece, piece.labels),
    )
    strokes = piece.enlarge(piece.seeds.astype(np.int32), Image.Resampling.NEAREST)
    true_outline = np.nonzero(_outlines(_smooth_regions(piece, piece.truth)) if piece.truth.any() else [[]])
    canvas[true_outline] = PAPER  # Between the dashes, so that they show on bone.
    for layer, colours, opacity in (
        (regions, palette, _TINT if shades.any() else _TINT_ON_BLACK),
        (strokes, seed_palette, 0.85),
        (_outlines(regions), palette, 1),
    ):
        pixels, marked = canvas.reshape(-1, 3), np.flatnonzero(layer != 0)
        below, above = pixels.take(marked, axis=0), colours.take(layer.take(marked), axis=0)
        pixels[marked] = below + np.float32(opacity) * (above - below)
    rows, columns = true_outline
    dashes = (rows // _DASH + columns // _DASH) % 2 == 0  # The result's outline shows between them.
    canvas[rows[dashes], columns[dashes]] = _TRUTH
    return Image.fromarray(canvas).reduce(_OVERSAMPLING)


def _write(image: Image.Image, place: tuple[float, float], text: str, anchor: str, size: int = 14) -> None:
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text(place, text, _INK, font, anchor, stroke_width=1, stroke_fill=PAPER)


def _annotate(panel: Image.Image, axis: int, pixel_mm: float, grid: Grid) -> None:
    """Sides and sizes are marked only where the file states them."""
    name, marks = _PLANES[axis] if grid.is_oriented else ("", "")
    near, right, bottom = 12, panel.width - 12, panel.height - 12
    x, y = panel.width / 2, panel.height / 2
    for mark, place in zip(marks, [(near, y), (right, y), (x, near), (x, bottom)], strict=False):
        _write(panel, place, mark, "mm", 15)
    _write(panel, (near - 2, near), name, "lm")
    if not grid.source.measured:
        return
    longest = pixel_mm * panel.width / 4
    decade = 10 ** np.floor(np.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= longest)
    ImageDraw.Draw(panel).rectangle((right - length / pixel_mm, bottom - 2, right, bottom + 2), _INK, PAPER)
    _write(panel, (right, bottom - 7), f"{length:g} mm", "rs", 13)


def _compose(panels: list[Image.Image], entries: list[tuple[str, Colour]]) -> np.ndarray:
    """The panels side by side, over a legend."""
    width, top = sum(panel.width + _GAP for panel in panels) + _GAP, panels[0].height + _GAP
    places: list[tuple[int, int]] = []
    font, x, y = ImageFont.load_default(15), 2 * _GAP, top + _GAP // 2 + _LEGEND_LINE // 2
    for text, _ in entries:
        length = 44 + round(font.getlength(text))
        if places and x + length > width:
            x, y = 2 * _GAP, y + _LEGEND_LINE
        places.append((x, y))
        x += length
    sheet = Image.new("RGB", (width, y + _GAP // 2 + _LEGEND_LINE // 2 if entries else top + _GAP), PAPER)
    left = _GAP
    for panel in panels:
        sheet.paste(panel, (left, _GAP))
        left += panel.width + _GAP
    for (text, colour), (x, y) in zip(entries, places, strict=True):
        ImageDraw.Draw(sheet).rounded_rectangle((x, y - 6, x + 12, y + 6), 3, colour)
        _write(sheet, (x + 20, y), text, "lm", 15)
    return np.array(sheet)


def _legend(
    labels: LabelMap, extents: dict[int, Extent], volumes: Mapping[int, float]
) -> list[tuple[str, Colour]]:
    entries = []
    for value, (voxels, _) in list(extents.items())[:_MAX_LEGEND_ENTRIES]:
        text = " ".join(labels.name_of(value).split())[:40]
        if labels.source.measured and not labels.grid.is_picture:
            millilitres = volumes.get(value) or voxels * labels.grid.voxel_volume / 1000
            text += f"   {millilitres:,.0f} ml" if millilitres >= 100 else f"   {millilitres:.3g} ml"
        entries.append((text, labels.colour_of(value)))
    if len(extents) > len(entries):
        entries.append((f"and {len(extents) - len(entries)} more", PAPER))
    return entries


def _panels(slices: list[_Slice], volume: Volume, colours: dict[int, Colour]) -> list[Image.Image]:
    palette = np.zeros((MAX_LABEL + 1, 3), np.float32)
    seed_palette = palette + np.array(_BACKGROUND_SEEDS, np.float32)
    for value, colour in colours.items():
        palette[value] = colour
        seed_palette[value] = _SEED_SHADE * palette[value]
    is_bytes = volume.array.dtype == np.uint8
    if volume.channels.shape[3] in (3, 4) and (volume.grid.is_picture or is_bytes):
        channels, window = 3, (0.0, 255.0 if is_bytes else float(np.nanmax(volume.array[..., :3])))
    else:
        channels, window = 1, _window(slices)
    return map_threads(
        lambda piece: _paint(piece, _shades(piece.values[..., :channels], window), palette, seed_palette),
        slices,
    )


def draw_preview(
    volume: Any,
    labels: Any,
    seeds: Any = None,
    *,
    truth: Any = None,
    volumes: Mapping[int, float] | None = None,
) -> np.ndarray:
    """Draw the labels' outlines and the seeds, on three slices of a scan or on a whole picture.

    Parameters
    ----------
    volume : Volume, SimpleITK.Image or array_like
        The image.
    labels, seeds, truth : LabelMap, SimpleITK.Image or array_like
        On any grid of the same scan. An array has the image's shape. `seeds` is optional, and so is the
        `truth`, whose outline is dashed.
    volumes : mapping of int to float, optional
        The legend's millilitres, for labels that others hide in part.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        Red, green and blue.
    """
    volume = Volume.of(volume, like=labels)
    labels = resample_labels(labels, volume.grid)
    seeds = np.zeros(volume.grid.shape, np.uint8) if seeds is None else seeds
    seeds = resample_labels(Seeds.of(seeds, volume.grid), volume.grid, name="the seeds")
    truth = (
        np.broadcast_to(np.uint8(0), volume.grid.shape)
        if truth is None
        else resample_labels(truth, volume.grid, name="the truth").array
    )
    with stage("preview"):
        extents = label_extents(labels.array)
        slices = (_only_slice if volume.grid.is_picture else _three_slices)(
            volume, labels.array, seeds.array, truth
        )
        panels = _panels(slices, volume, {value: labels.colour_of(value) for value in extents})
        for axis, (piece, panel) in enumerate(zip(slices, panels, strict=True)):
            if piece.pixel_mm:
                _annotate(panel, axis, piece.pixel_mm, volume.grid)
        entries = _legend(labels, extents, volumes or {})
        if any(set(np.unique(piece.seeds).tolist()) - {0, *extents} for piece in slices):
            entries.append(("background seeds", _BACKGROUND_SEEDS))
        if any(piece.truth.any() for piece in slices):
            entries.append(("truth, dashed", _TRUTH))
        return _compose(panels, entries)
