"""Videos as arrays of frames (time, y, x[, channel]). A stack of slices is a video too."""

import os
import shutil
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.formats import check_image_path
from volseg.io.inputs import has_suffix, input_path
from volseg.io.pictures import save_picture
from volseg.io.volumes import read_volume, write_volume
from volseg.memory import require_memory
from volseg.progress import checkpoint, note
from volseg.volume import Volume

USUAL_RATE = 25.0

_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_WRITTEN = (".gif", *_CODECS)
VIDEO_SUFFIXES = (*_CODECS, ".mov", ".m4v", ".mkv", ".webm")


def _is_whole(path: Path) -> bool:
    """Whether the outermost chunks of an AVI, MP4 or MOV file end where the file does."""
    end, size = 0, path.stat().st_size
    with path.open("rb") as stream:
        while end < size:
            stream.seek(end)
            head = stream.read(16)
            if head.startswith(b"RIFF"):
                length = 8 + int.from_bytes(head[4:8], "little")
            else:
                length = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4], "big")
            if length <= 8 and head[4:8] not in (b"free", b"wide"):
                return False
            end += max(length, 8)
    return end == size > 0


@contextmanager
def open_video(
    path: Path, chosen: Container[int] | None = None
) -> Iterator[tuple[Iterator[np.ndarray], float, int]]:
    """Its BGR frames, or the `chosen` ones, turned by its rotation tag; their rate; its stated count."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Damage gets a message of volseg's own.
    import cv2

    def frames() -> Iterator[np.ndarray]:
        count = 0
        while video.grab():
            checkpoint()
            if chosen is None or count in chosen:
                yield video.retrieve()[1]
            count += 1
        _check_length(path, count, promised)

    # Given a name, OpenCV crashes if it is not UTF-8, and may take it for an address or a pattern.
    with path.open("rb") as stream:
        video = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, [])
        try:
            rate, promised = video.get(cv2.CAP_PROP_FPS), max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))
            yield frames(), rate if 0 < rate < np.inf else USUAL_RATE, promised
        finally:
            video.release()


def _check_length(path: Path, count: int, promised: int) -> None:
    if count < max(promised, 1) and has_suffix(path, *_CODECS, ".mov", ".m4v") and not _is_whole(path):
        raise InputError(f"{path} is cut off, or is not a video. Copy or export it again, or film it anew.")
    if not count:
        raise InputError(f"{path} holds no video in a codec that volseg reads. Export it as H.264 MP4.")
    if count < 0.9 * promised:  # Where the rate varies, the promise is an estimate.
        note(f"{path} holds {count} frames, but is long enough for {promised}. Is it cut off or damaged?")


def _decode(path: Path) -> tuple[np.ndarray, float]:
    kept = list[np.ndarray]()
    with open_video(path) as (frames, rate, promised):
        for frame in frames:
            needed = max(2 * promised - len(kept), len(kept)) * frame.nbytes
            require_memory(needed, f"Reading {path}", "Shorten the video or scale it down.")
            kept.append(frame[..., ::-1])
    return np.stack(kept), rate


def read_video(path: PathLike) -> tuple[np.ndarray, float]:
    """The frames, and how many there are to a second."""
    if has_suffix(path, ".gif", *VIDEO_SUFFIXES):
        return _decode(input_path(path))
    return read_volume(path).array, USUAL_RATE


def check_video_path(path: PathLike, frames: np.ndarray | None = None) -> None:
    """Refuse, before the work, an output that `write_video` would refuse after it."""
    if not has_suffix(path, *_WRITTEN):
        try:
            check_image_path(path, None if frames is None else Grid.regular(frames.shape[:3]))
        except InputError as error:
            raise InputError(f"{error} For a video, use {', '.join(_WRITTEN)}.") from error
    elif frames is not None and (frames.dtype != np.uint8 or frames.shape[3:] not in ((), (3,))):
        raise InputError(f"{path} holds only 8-bit grey or colour. Use .tif, .npy or .nrrd.")


def _encode(path: Path, frames: np.ndarray, rate: float) -> None:
    import cv2

    codec = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()])
    if frames.shape[1] % 2 or frames.shape[2] % 2:  # OpenCV would cut them off.
        note(f"{path.name} needs even sides, so the last row or column is doubled.")
        padding = [(0, side % 2 * (axis in (1, 2))) for axis, side in enumerate(frames.shape)]
        frames = np.pad(frames, padding, mode="edge")
    with tempfile.TemporaryDirectory() as scratch:  # For a name that OpenCV can take.
        encoded = Path(scratch, f"video{path.suffix.lower()}")
        video = cv2.VideoWriter(str(encoded), codec, rate, frames.shape[2:0:-1])
        for frame in frames:
            video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR if frame.ndim == 3 else cv2.COLOR_GRAY2BGR))
        video.release()
        counted = cv2.VideoCapture(str(encoded)).get(cv2.CAP_PROP_FRAME_COUNT)
        if counted != len(frames) or not _is_whole(encoded):  # OpenCV itself reports nothing.
            raise OSError(f"the encoder stopped short in {Path(scratch).parent}")
        shutil.copyfile(encoded, path)


def write_video(path: PathLike, frames: np.ndarray, rate: float = USUAL_RATE) -> None:
    """Write GIF, MP4 or AVI, which lose some detail, or a stack of slices in any volume format."""
    check_video_path(path, frames)
    if has_suffix(path, ".gif"):
        first, *others = map(Image.fromarray, frames)
        save_picture(path, first, save_all=True, append_images=others, duration=1000 / rate, loop=0)
    elif has_suffix(path, *_CODECS):
        with atomic_output(path) as draft:
            _encode(draft, frames, rate)
    else:
        write_volume(path, Volume(frames, Grid.regular(frames.shape[:3])))
