"""Photographs that have no cameras yet: a folder of pictures, or a video."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags

from volseg.errors import InputError, TooLargeError
from volseg.io.cameras.albums import bare_name, find_images
from volseg.io.cameras.sets import has_cameras
from volseg.io.cameras.shots import read_colours
from volseg.io.inputs import has_suffix, input_path
from volseg.io.pictures import open_picture, read_header
from volseg.io.videos import VIDEO_SUFFIXES, open_video
from volseg.parallel import map_threads
from volseg.progress import counted, stage
from volseg.reconstruct.poses.frames import choose_frames
from volseg.reconstruct.poses.options import PoseOptions
from volseg.reconstruct.poses.photographs import Photograph

MAX_PICTURES = 1000
_FULL_FRAME = 43.27  # The diagonal of 35 mm film, in millimetres.
_LENS_TAGS = (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm, ExifTags.Base.DigitalZoomRatio)


def uncalibrated_files(source: Path, images: Path | None = None) -> list[Path]:
    """The pictures in the order of their numbers, or the one video. None for a set that has cameras."""
    if not source.is_dir():
        return [input_path(source)] if has_suffix(source, *VIDEO_SUFFIXES) else []
    if has_cameras(source):
        return []
    # Phones export a picture in two formats, and a live one with a short video.
    pictures = {bare_name(str(file)): file for file in find_images(source, images, []).files}
    if len(pictures) > MAX_PICTURES:
        raise TooLargeError(
            f"{source} holds {len(pictures)} pictures, and cameras are found for at most {MAX_PICTURES}. "
            "Keep the best 100 or so."
        )
    videos = [file for file in source.glob("[!.]*") if has_suffix(file, *VIDEO_SUFFIXES)]
    if videos and len(pictures) < PoseOptions.least_pictures:
        if len(videos) > 1:
            raise InputError(f"{source} holds {len(videos)} videos. Name the one to use.")
        return [input_path(videos[0])]
    return sorted(pictures.values(), key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def picture_names(files: Sequence[Path]) -> list[str]:
    """As a camera file lists them: with their folders if they are in several."""
    is_flat = len({file.parent for file in files}) == 1
    return [file.name if is_flat else f"{file.parent.name}/{file.name}" for file in files]


def digest(files: Sequence[Path]) -> str:
    """Changes with any file's name or content."""

    def of_file(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    entries = list(zip(picture_names(files), map_threads(of_file, files), strict=True))
    return hashlib.sha256(ascii(entries).encode()).hexdigest()[:8]


def read_photographs(files: Sequence[Path]) -> tuple[list[Photograph], dict[str, str]]:
    """Those that can be read, with their pixels as stored, and the reason for each of the others."""

    def read(entry: tuple[str, Path]) -> Photograph | None:
        try:
            return _photograph(*entry)
        except InputError:
            return None

    named = dict(zip(picture_names(files), files, strict=True))
    with stage("reading", len(files)) as advance:
        found = dict(zip(named, map_threads(counted(read, advance), named.items()), strict=True))
    damaged = {name: "is damaged, or is no picture" for name, each in found.items() if each is None}
    if len(damaged) > len(files) / 2:
        _photograph(name := next(iter(damaged)), named[name])  # For its own message.
    return [each for each in found.values() if each is not None], damaged


def _photograph(name: str, file: Path) -> Photograph:
    size, orientation = read_header(file)
    with open_picture(file) as picture:
        exif = picture.getexif()
        tags = exif.get_ifd(ExifTags.IFD.Exif)
    grey = cv2.cvtColor(read_colours(file, upright=False), cv2.COLOR_RGB2GRAY)
    if (scale := np.sqrt(PoseOptions.pixels / grey.size)) < 1:
        grey = cv2.resize(grey, [round(side * scale) for side in size], interpolation=cv2.INTER_AREA)
    stated = tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    focal_length = stated / _FULL_FRAME if isinstance(stated, int) and 8 <= stated <= 1000 else None
    lens = str([exif.get(ExifTags.Base.Model), *map(tags.get, _LENS_TAGS)])
    return Photograph(name, grey, size, orientation, focal_length, lens)


def save_frames(video: Path, folder: Path) -> list[Path]:
    """Write the video's best frames into a new folder, upright and without any of its tags."""
    with open_video(video) as (frames, rate, promised), stage("choosing frames", promised or None) as advance:
        chosen = set(choose_frames(map(counted(lambda frame: frame, advance), frames), rate))
    if len(chosen) < PoseOptions.least_pictures:
        raise InputError(
            f"{video} is too short or damaged, or nothing moves in it. Film for 30 seconds or more, while "
            "you walk round the object."
        )
    files = [folder / f"frame{number:06}.jpg" for number in sorted(chosen)]
    folder.mkdir()
    quality = (
        cv2.IMWRITE_JPEG_QUALITY,
        97,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    )
    with open_video(video, chosen) as (frames, _, _), stage("saving frames", len(files)) as advance:
        for file, frame in zip(files, frames, strict=False):
            file.write_bytes(cv2.imencode(".jpg", frame, quality)[1])
            advance()
    return files
