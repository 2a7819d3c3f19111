"""The pictures inside and beside mesh files."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from volseg.memory import require_memory
from volseg.mesh import Mesh, Texture
from volseg.progress import note

_JPEG_QUALITY = 92
_BYTES_PER_PIXEL = 12
_PLAIN = (200, 200, 200)


def as_jpeg(texture: Texture) -> bytes:
    from PIL import Image

    # Halving the colours' resolution, as is usual, would smear coloured print.
    Image.fromarray(texture.image).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return file.getvalue()


def decoded(name: object, fetch: Callable[[], bytes]) -> np.ndarray | None:
    """A texture's pixels. The shape is of use without them, so a picture that fails gives only a note."""
    from PIL import Image

    try:
        with Image.open(
            io.BytesIO(fetch()), formats=("JPEG", "PNG", "WEBP", "BMP", "TIFF", "TGA")
        ) as picture:
            require_memory(_BYTES_PER_PIXEL * picture.width * picture.height, "A texture", "Scale it down.")
            return np.array(picture.convert("RGB"))
    except (OSError, LookupError, Image.DecompressionBombError):
        note(f"The texture {name} is missing or cannot be read, so the mesh is read without it.")
        return None


def one_texture(
    pictures: Sequence[np.ndarray | None], which: np.ndarray, corners: np.ndarray
) -> Texture | None:
    """From each face's index into `pictures`, and its `corners` there. Faces with no picture are plain."""
    used = [pictures[index] for index in np.unique(which)]
    if all(picture is used[0] for picture in used):
        return None if not used or used[0] is None else Texture(used[0], corners)
    from trimesh.path.packing import rectangles_single

    distinct = {id(picture): picture for picture in used}
    tiles = [np.full((8, 8, 3), _PLAIN, np.uint8) if each is None else each for each in distinct.values()]
    positions = {key: position for position, key in enumerate(distinct)}
    which = np.array([positions.get(id(picture), 0) for picture in pictures])[which]
    sizes = np.array([tile.shape[1::-1] for tile in tiles])
    origins = rectangles_single(sizes, rotate=False)[0][:, 0].round().astype(int)
    width, height = (origins + sizes).max(axis=0).tolist()
    require_memory(3 * width * height, f"Joining {len(tiles)} textures", "Scale them down.")
    sheet = np.zeros((height, width, 3), np.uint8)
    for (x, y), tile in zip(origins, tiles, strict=True):
        sheet[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
    corners = corners - np.floor(corners.mean(axis=1, keepdims=True))
    if np.abs(corners - 0.5).max() > 0.51:
        note("The mesh has several textures, and one repeats across faces. It is stretched there instead.")
    pixels = (corners * sizes[which, None]).clip(0.5, sizes[which, None] - 0.5) + origins[which, None]
    return Texture(sheet, pixels / (width, height))


def joined_parts(parts: Sequence[Mesh]) -> Mesh:
    """One mesh, whose texture holds those of all the parts."""
    whole = Mesh.joined(parts)
    if whole.texture or not any(part.texture for part in parts):
        return whole
    corners = [part.texture.corners if part.texture else np.zeros((len(part.faces), 3, 2)) for part in parts]
    pictures = [part.texture.image if part.texture else None for part in parts]
    which = np.arange(len(parts)).repeat([len(part.faces) for part in parts])
    return replace(whole, texture=one_texture(pictures, which, np.concatenate(corners)))
