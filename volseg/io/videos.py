"""Videos as arrays of frames (time, y, x[, channel]). A stack of slices is a video too."""

from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.formats import check_image_path
from volseg.io.inputs import has_suffix, input_path
from volseg.io.volumes import read_volume, write_volume
from volseg.memory import require_memory
from volseg.progress import checkpoint
from volseg.volume import Volume

USUAL_RATE = 25.0

_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_WRITTEN = (".gif", *_CODECS)
_READ = (*_WRITTEN, ".mov", ".mkv", ".webm")


def _decode(path: Path) -> tuple[np.ndarray, float]:
    import cv2

    # An absolute path cannot be taken for an address.
    video, frames = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG), list[np.ndarray]()
    try:
        rate, promised = video.get(cv2.CAP_PROP_FPS), video.get(cv2.CAP_PROP_FRAME_COUNT)
        while (frame := video.read()[1]) is not None:
            checkpoint()
            needed = max(2 * promised - len(frames), len(frames)) * frame.nbytes
            require_memory(needed, f"Reading {path}", "Shorten the video or scale it down.")
            frames.append(frame[..., ::-1])
    finally:
        video.release()
    if not frames:
        raise InputError(f"{path} is damaged, or is not a video. Copy or export it again.")
    return np.stack(frames), rate if 0 < rate < np.inf else USUAL_RATE


def read_video(path: PathLike) -> tuple[np.ndarray, float]:
    """The frames, and how many there are to a second."""
    if has_suffix(path, *_READ):
        return _decode(input_path(path))
    return read_volume(path).array, USUAL_RATE


def check_video_path(path: PathLike, frames: np.ndarray | None = None) -> None:
    """Refuse, before the work, an output that `write_video` would refuse after it."""
    check_image_path(path, None if frames is None else Grid.regular(frames.shape[:3]), *_WRITTEN)
    if (
        frames is not None
        and has_suffix(path, *_WRITTEN)
        and (frames.dtype != np.uint8 or frames.shape[3:] not in ((), (3,)))
    ):
        raise InputError(f"{path} holds only 8-bit grey or colour. Use .tif, .npy or .nrrd.")


def _encode(path: Path, frames: np.ndarray, rate: float) -> None:
    import cv2

    codec = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()])
    video = cv2.VideoWriter(str(path.resolve()), codec, rate, frames.shape[2:0:-1])
    for frame in frames:
        video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR if frame.ndim == 3 else cv2.COLOR_GRAY2BGR))
    video.release()
    if cv2.VideoCapture(str(path.resolve())).get(cv2.CAP_PROP_FRAME_COUNT) != len(frames):
        raise OSError("the encoder failed")  # OpenCV itself reports nothing.


def write_video(path: PathLike, frames: np.ndarray, rate: float = USUAL_RATE) -> None:
    """Write GIF, MP4 or AVI, which lose some detail, or a stack of slices in any volume format."""
    check_video_path(path, frames)
    if not has_suffix(path, *_WRITTEN):
        write_volume(path, Volume(frames, Grid.regular(frames.shape[:3])))
        return
    with atomic_output(path) as draft:
        if has_suffix(path, ".gif"):
            from PIL import Image

            first, *others = map(Image.fromarray, frames)
            first.save(draft, save_all=True, append_images=others, duration=1000 / rate, loop=0)
        else:
            _encode(draft, frames, rate)
