"""Reads mask files, and settles which way up they lie and which colour their object has."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from volseg.io.cameras.pairing import Shot
from volseg.io.inputs import has_suffix
from volseg.io.pictures import read_header, read_picture, turn
from volseg.parallel import map_threads
from volseg.progress import note
from volseg.views import View, edge_share, object_is_false

MaskColour = Literal["white", "black"]

_TRIAL_SIDE = 400  # Pixels, at which outlines are compared with a photograph's edges.
_CLEAR_ALONE, _CLEAR_TOGETHER = 0.2, 0.05  # The lean that decides for one mask, and for a folder's mean.
_CLEAR_EDGE = 0.02


def full_scale(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind in "bf" else 255 if pixels.dtype == np.uint8 else 65535


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB pixels, and alpha if any of it is more than half transparent."""
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        return pixels, None
    colour, alpha = pixels[..., :3] if pixels.shape[2] > 3 else pixels[..., 0], pixels[..., -1]
    return colour, alpha if alpha.min() < full_scale(alpha) / 2 else None


def read_mask(path: Path) -> np.ndarray:
    """The file as viewers show it, true where it is bright or opaque."""
    colour, alpha = split_alpha(read_picture(path))
    level = colour if colour.ndim == 2 else np.maximum.reduce([*colour.T]).T
    if alpha is not None:
        # A paint program's eraser leaves transparent patches in a black and white mask.
        black, white = (np.mean(level[alpha == alpha.max()] == tone) for tone in (0, 255))
        level = np.minimum(level, alpha) if black and white and black + white > 0.95 else alpha
    darkest, brightest = float(level.min()), float(level.max())
    if level.dtype.kind in "iu" and brightest < 32:  # Label values, or a blank JPEG's noise.
        return level > (32 if has_suffix(path, ".jpg", ".jpeg") else 0)
    return level > (brightest + darkest * (darkest < brightest / 2)) / 2


def mask_orientation(mask: Path, photograph: Path) -> int:
    """The EXIF orientation that takes a mask, as viewers show it, to its photograph as they show that."""
    return mask_orientations([(mask, photograph)])[0]


def mask_orientations(pairs: Sequence[tuple[Path | None, Path | None]]) -> list[int]:
    """`mask_orientation` for pairs of mask and photograph. An unclear mask goes with its folder.

    Some tools make a mask from a photograph's stored pixels, and others from the upright picture.
    """
    trials = map_threads(
        lambda files: _lean(files[0], files[1]) if files[0] and files[1] else (1, 0.0), pairs
    )
    folders = [mask and mask.parent for mask, _ in pairs]
    leans: dict[Path | None, list[float]] = defaultdict(list)
    for folder, (orientation, lean) in zip(folders, trials, strict=True):
        leans[folder] += [lean] * (orientation != 1)
    stored = {folder for folder, own in leans.items() if own and np.mean(own) > _CLEAR_TOGETHER}
    return [
        orientation if (lean > 0 if abs(lean) > _CLEAR_ALONE else folder in stored) else 1
        for folder, (orientation, lean) in zip(folders, trials, strict=True)
    ]


def _lean(mask: Path, photograph: Path) -> tuple[int, float]:
    """The photograph's orientation, and how the mask leans: up to 1 for stored, down to -1 for upright."""
    size, orientation = read_header(photograph)
    if orientation == 1:
        return 1, 0.0
    mask_size, own_orientation = read_header(mask)
    if own_orientation != 1:
        return 1, 0.0
    if mask_size != size or (orientation > 4 and size[0] != size[1]):
        return orientation, 1.0 if mask_size == size else -1.0
    outline = read_mask(mask)
    edges = _slopes(split_alpha(read_picture(photograph, upright=False))[0])
    outlines = (_slopes(turn(outline, way, back=True)) for way in (1, orientation))
    stored, upright = (_along_and_across(edges, slopes) for slopes in outlines)
    return orientation, float((stored - upright) @ (-1, 1) / ((stored + upright).sum() + 1e-9))


def _slopes(pixels: np.ndarray) -> np.ndarray:
    """The gradient of a small copy, (y, x, channel), as complex numbers."""
    import cv2

    scale = min(1.0, _TRIAL_SIDE / max(pixels.shape))
    small = cv2.resize(pixels.astype(np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.atleast_3d(cv2.Scharr(small, -1, 1, 0) + 1j * cv2.Scharr(small, -1, 0, 1))


def _along_and_across(edges: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """How much a picture changes along an outline and across it. At a misplaced outline the two are alike."""
    product = edges * outline.conj()
    return np.array([np.abs(product.imag).sum(), np.abs(product.real).sum()])


def with_object_true(views: list[View], shots: list[Shot], colour: MaskColour | None) -> list[View]:
    """Invert the masks whose files show the object in black. Mended ones may differ from the set's own."""
    groups: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for at, (view, shot) in enumerate(zip(views, shots, strict=True)):
        if shot.mask and view.mask is not None:
            groups[shot.mask_origin][at] = view.mask
    changed: dict[int, np.ndarray | None] = {}
    for rank, (origin, masks) in enumerate(sorted(groups.items(), key=lambda group: -len(group[1]))):
        is_told = colour is not None and rank == 0
        if not (colour == "black" if is_told else object_is_false(list(masks.values()))):
            continue
        if origin == "stated" and not is_told:
            note(
                "The mask_path files keep the pictures' edges, so they are no silhouettes, and are not used."
            )
            changed |= dict.fromkeys(masks)
            continue
        if not is_told:
            note("The masks show the object in black. If it is the white part, give --mask-object white.")
        # One that is black all round was mended: the editor saves the object white, whatever the folder.
        mended = {at for at, mask in masks.items() if edge_share(mask) < _CLEAR_EDGE and mask.any()}
        changed |= {
            at: ~mask for at, mask in masks.items() if at not in mended or 2 * len(mended) > len(masks)
        }
    return [replace(view, mask=changed[at]) if at in changed else view for at, view in enumerate(views)]
