"""From photographs or a video to views, by way of a COLMAP model that is kept for the next run."""

import json
import secrets
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from volseg.errors import import_extra
from volseg.io.atomic import PathLike, protect_inputs
from volseg.io.cameras.colmap import format_colmap
from volseg.io.inputs import decoding, has_suffix
from volseg.io.photographs import digest, read_photographs, save_frames, uncalibrated_files
from volseg.io.videos import VIDEO_SUFFIXES
from volseg.io.views import read_views
from volseg.progress import note, stage
from volseg.reconstruct.poses.estimate import estimate_poses
from volseg.views import Views

_MODEL, _FRAMES, _UNPLACED = "sparse/0", "images", "unplaced.json"
_NAMES_SHOWN = 8


def find_views(source: PathLike, keep_in: PathLike, **reading: Any) -> Views:
    """Read photographs or a video, and find their cameras if they have none. Needs the `colmap` extra.

    Parameters
    ----------
    source : path
        A folder of photographs, a video, or a calibrated set as `read_views` takes it.
    keep_in : path
        A folder outside `source`. The cameras go into it as a COLMAP model, with a video's chosen frames,
        in a folder named after the source and its content. They are reused from there.
    **reading
        As for `read_views`.

    Returns
    -------
    Views
        Its `found_in` is the model's folder, and its `unplaced` says why a picture has no camera. The frame
        has z roughly up, and an arbitrary unit.

    Raises
    ------
    InputError
        If the pictures are too few, blank, apart or taken from one spot. It says how to take them again.
    """
    source, images = Path(source), reading.get("images") and Path(reading["images"])
    files = [] if reading.get("cameras") else uncalibrated_files(source, images)
    if not files:
        return read_views(source, **reading)
    protect_inputs(*files)
    with stage("reading"):
        name = source.resolve().name if source.is_dir() else source.stem
        folder = Path(keep_in, f"{name[:40]}-cameras-{digest(files)}")
    if folder.is_dir():
        note(f"Reusing the cameras in {folder}. Delete that folder to find them anew.")
    else:
        import_extra("pycolmap", "colmap")
        with _new_folder(folder) as draft:
            _write_cameras(files, draft)
    with decoding(folder / _UNPLACED, "a list of pictures"):
        unplaced = dict(json.loads((folder / _UNPLACED).read_bytes()))
    _report(unplaced)
    pictures = folder if has_suffix(files[0], *VIDEO_SUFFIXES) else source
    reading["cameras"] = folder / _MODEL
    return replace(read_views(pictures, **reading), found_in=folder, unplaced=unplaced)


@contextmanager
def camera_store(beside: Path, *inputs: PathLike | None) -> Iterator[Path]:
    """`beside` or, if that is in an input folder, a temporary one."""
    with ExitStack() as cleanup:
        if any(folder and beside.resolve().is_relative_to(Path(folder).resolve()) for folder in inputs):
            beside = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        yield beside


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """It appears whole, and at once: unlike an output, it is worth keeping if the rest of the job fails."""
    draft = folder.with_name(f".volseg-{secrets.token_hex(6)}")
    (draft / _MODEL).mkdir(parents=True)
    try:
        yield draft
        if not folder.is_dir():  # Another run may have been quicker.
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_cameras(files: list[Path], folder: Path) -> None:
    if has_suffix(files[0], *VIDEO_SUFFIXES):
        files = save_frames(files[0], folder / _FRAMES)
    photographs, damaged = read_photographs(files)
    poses = estimate_poses(photographs)
    for name, text in format_colmap(poses).items():
        (folder / _MODEL / name).write_text(text, "utf-8", "surrogateescape")
    (folder / _UNPLACED).write_text(json.dumps({**damaged, **poses.unplaced}, indent=2))


def _report(unplaced: dict[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, reason in unplaced.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        subject = "each" if len(names) > 1 else "it"
        note(f"Could not place {', '.join(names[:_NAMES_SHOWN])}{more}: {subject} {reason}.")
