"""NumPy's .npy files."""

from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.io.atomic import atomic_output
from volseg.io.in_file import plain_voxels, stays_in_file
from volseg.io.inputs import decoding, unsupported
from volseg.io.packing import write_planes
from volseg.io.stored import Extent, Layout, Stored, choose_frame, require_room
from volseg.progress import note
from volseg.volume import Volume

_MAX_CHANNELS = 4
_HEADER_BYTES = 128


def _frames(path: Path) -> np.ndarray:
    """The file mapped, not read, with a leading axis of frames. Mapping never unpickles."""
    with decoding(path, "a NumPy array of numbers"):
        with path.open("rb") as stream:
            if b"'|O'" in stream.readline(_HEADER_BYTES):
                raise unsupported(path, "pickled objects", "Save a NumPy array of numbers.")
        mapped = np.lib.format.open_memmap(path, mode="r")
    if mapped.dtype.kind not in "biuf" or mapped.ndim not in (2, 3, 4) or mapped.size == 0:
        raise InputError(
            f"{path} holds {mapped.dtype} values in the shape {mapped.shape}. "
            "Save real numbers in 2 to 4 axes."
        )
    return mapped if mapped.ndim == 4 and mapped.shape[3] > _MAX_CHANNELS else mapped[None]


def measure(path: Path) -> Extent:
    frames = _frames(path)
    return Extent(len(frames), frames[0].size)


def read(path: Path, frame: int | None, indexed: bool = False) -> Stored:
    """Labels, which are `indexed`, have no channels, so their three axes are space however short the last."""
    frames = _frames(path)
    chosen = frames[choose_frame(path, len(frames), frame)]
    layout = Layout("TZYXC"[: frames.ndim], frames.shape)
    if (
        chosen.ndim > 2
        and chosen.shape[2] > _MAX_CHANNELS
        and frames.flags.c_contiguous
        and stays_in_file(layout)
    ):
        start = path.stat().st_size - frames.nbytes
        return Stored.bare(plain_voxels(path, layout, frame or 0, frames.dtype, start))
    require_room(path, chosen.shape, chosen.itemsize)
    array = np.array(chosen, chosen.dtype.newbyteorder("="), order="C")
    array = Volume.of(array, like=array if indexed else None).array
    if chosen.ndim == 3 and array.ndim == 4:
        note(f"{path} is read as a picture with channels. If it is a volume, save it as (z, y, x, 1).")
    return Stored.bare(array[..., 0] if array.shape[3:] == (1,) else array)


def write(path: Path, stored: Stored) -> None:
    array = stored.array[0] if stored.grid.is_picture else stored.array
    if stored.array.ndim == array.ndim == 3 and array.shape[2] <= _MAX_CHANNELS:
        array = array[..., None]  # Or it would come back as a picture.
    header = {"descr": array.dtype.newbyteorder("<").str, "fortran_order": False, "shape": array.shape}
    # np.save misses a disk that fills at the file's end.
    with atomic_output(path) as draft, draft.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        write_planes(stream.write, array)
