"""PNG, JPEG and other 2D pictures."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from volseg.errors import InputError, TooLargeError, import_extra
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.io.stored import LEGEND_FIELD, Extent, Stored, require_room

HEIF_SUFFIXES = (".heic", ".heif")
# Only raster formats: left to itself, Pillow hands some files to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "TIFF")
_PLAIN_MODES = ("L", "RGB", "RGBA", "F", "I", "I;16", "I;16B")
_EXIF_ORIENTATION = 0x0112
_BYTES_PER_PIXEL = 12  # Pillow's own copy, a converted one and the array.


@contextmanager
def open_picture(path: PathLike) -> Iterator[Image.Image]:
    """The Pillow image, not yet decoded. A failure to decode it becomes a message."""
    source, formats = input_path(path), list(_FORMATS)
    if has_suffix(source, *HEIF_SUFFIXES):  # Its decoder turns the pixels upright, and clears the EXIF turn.
        import_extra("pillow_heif", "colmap").register_heif_opener()
        formats.append("HEIF")
    with decoding(source, "a picture"), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            picture = Image.open(source, formats=formats)
        except Image.DecompressionBombError as error:
            raise TooLargeError(f"{source} is too large: {error} Crop it or scale it down.") from error
        except Image.UnidentifiedImageError as error:
            raise InputError(
                f"{source} does not begin as a picture that volseg reads: PNG, 8-bit JPEG, TIFF of whole "
                "numbers, BMP, GIF, WebP or PPM. If other programs open it, export it as PNG."
            ) from error
        with picture:
            require_room(source, picture.size[::-1], _BYTES_PER_PIXEL)
            yield picture


def read_header(path: PathLike) -> tuple[tuple[int, int], int]:
    """The stored width and height, and the EXIF orientation, from 1 to 8."""
    with open_picture(path) as picture:
        # Asking a PNG for EXIF that is not in its header would decode the whole picture.
        exif = picture.getexif() if picture.format != "PNG" or "exif" in picture.info else {}
        orientation = int(stated) if (stated := exif.get(_EXIF_ORIENTATION, 1)) in range(1, 9) else 1
        is_turned = picture.format == "TIFF" and orientation > 4
        return picture.size[::-1] if is_turned else picture.size, orientation


def turn(pixels: np.ndarray, orientation: int, *, back: bool = False) -> np.ndarray:
    """Stored (y, x, ...) pixels as an EXIF orientation shows them; with `back`, the other way round."""
    if back:
        orientation = {6: 8, 8: 6}.get(orientation, orientation)
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    return np.flip(pixels, ((), 1, (0, 1), 0)[(orientation - 1) % 4])


def _pixels(picture: Image.Image) -> np.ndarray:
    if picture.mode not in _PLAIN_MODES:
        colour = "RGBA" if picture.has_transparency_data else "RGB"
        picture = picture.convert("L" if picture.mode == "1" else colour)
    pixels = np.array(picture)
    # Pillow widens 16-bit PGM files to 32 bits.
    if pixels.dtype.itemsize > 1 and pixels.dtype.kind != "f" and 0 <= pixels.min() <= pixels.max() < 2**16:
        return pixels.astype(np.uint16, copy=False)
    return pixels


def read_picture(path: PathLike, *, upright: bool = True) -> np.ndarray:
    """Pixels as (y, x) grey of the file's depth, or (y, x, 3 or 4) uint8 RGB or RGBA.

    `upright` applies the EXIF rotation, as viewers do; otherwise the pixels come as stored.
    """
    with open_picture(path) as picture:
        if upright:
            ImageOps.exif_transpose(picture, in_place=True)
        elif picture.format == "TIFF":  # Pillow always turns these.
            return turn(_pixels(picture), read_header(path)[1], back=True)
        return _pixels(picture)


def write_picture(path: PathLike, array: np.ndarray, fields: Mapping[str, str] | None = None) -> None:
    """Write (y, x) or (y, x, 3 or 4) pixels. PNG also takes 16-bit grey, and text `fields`."""
    if not has_suffix(path, *PICTURE_SUFFIXES, *TIFF_SUFFIXES):
        raise InputError(f"{path} is not named as a picture. End the name in .png or .jpg.")
    deep_grey = array.dtype == np.uint16 and array.ndim == 2 and has_suffix(path, ".png", ".pgm")
    if array.dtype not in (np.uint8, bool) and not deep_grey:
        raise InputError(f"{path} cannot hold {array.dtype} pixels. Use .tif, .nrrd or .nii.gz.")
    text = PngImagePlugin.PngInfo()
    for key, value in (fields or {}).items():
        text.add_text(key, value)
    save_picture(path, Image.fromarray(array), pnginfo=text, quality=95)


def save_picture(path: PathLike, picture: Image.Image, **options: Any) -> None:
    """Encode in memory: when Pillow writes a file itself, it overlooks a last write that falls short."""
    encoded = io.BytesIO()
    encoded.name = Path(path).name
    with atomic_output(path) as draft:
        picture.save(encoded, **options)
        draft.write_bytes(encoded.getbuffer())


def measure(path: Path) -> Extent:
    with open_picture(path) as picture:
        return Extent(1, picture.width * picture.height * len(picture.getbands()))


def read(path: Path, *, indexed: bool = False) -> Stored:
    """With `indexed`, a palette or one-bit picture gives its indices, as label pictures use them."""
    with open_picture(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        fields = {key: str(value) for key, value in picture.info.items() if key == LEGEND_FIELD}
        pixels = np.array(picture, np.uint8) if indexed and picture.mode in ("P", "1") else _pixels(picture)
    return Stored.bare(pixels[None], fields)


def write(path: Path, stored: Stored) -> None:
    pixels = stored.array[0]
    # In a file of one bit a pixel, the value 1 is white, so a mask keeps its value and can also be seen.
    is_mask = pixels.ndim == 2 and pixels.dtype == np.uint8 and pixels.max() == 1
    write_picture(path, pixels.view(bool) if is_mask else pixels, stored.fields)
