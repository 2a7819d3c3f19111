"""Segmentation from files to files."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from volseg import methods
from volseg.blocks.lazy import require_whole
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.formats import frame_count
from volseg.io.inputs import input_path
from volseg.io.labels import check_labels_path, read_labels, write_labels
from volseg.io.meshes import check_mesh_path, write_mesh
from volseg.io.seeds import read_seeds
from volseg.io.volumes import read_volume
from volseg.jobs import starts
from volseg.jobs.resuming import resumable_outputs
from volseg.metrics import measure_labels
from volseg.progress import note, stage
from volseg.surface import extract_surface
from volseg.surface.extents import label_extents
from volseg.volume import LabelMap, Volume

DEFAULT_METHOD = "seeds"

# The function in volseg.methods behind each other method. Its parameters are the method's options.
_FUNCTIONS = {
    "boykov-jolly": "boykov_jolly",
    "threshold": "threshold",
    "subtract": "subtract_background",
    "probability": "clean_probabilities",
    "kmeans": "kmeans",
    "grabcut": "grabcut",
    "chan-vese": "chan_vese",
    "label-costs": "describe_regions",
    "kernel-cut": "kernel_cut",
    "live-wire": "trace_outline",
}
_STARTS: dict[str, Callable[..., Result]] = {
    "mend": starts.mend,
    "outlines": starts.outlines,
    "carry": starts.carry,
}
_METHODS = (DEFAULT_METHOD, *_STARTS, *_FUNCTIONS)
_IMPLIED_METHODS = {
    "mend": "mend",
    "outlines": "outlines",
    "from_": "carry",
    "box": "grabcut",
    "reference": "subtract",
    "level": "threshold",
    "points": "live-wire",
}
_IN_BLOCKS = (DEFAULT_METHOD, "threshold", "outlines")
_BYTES_TO_CUT_WHOLE = 20  # For each voxel, in the leanest method.
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def _flag(option: str) -> str:
    return "--threshold" if option == "level" else f"--{option.rstrip('_').replace('_', '-')}"


def _function_of(method: str) -> Callable[..., Result]:
    if method == DEFAULT_METHOD:
        from volseg.segment.segmenter import segment_volume

        return segment_volume
    if method in _STARTS:
        return _STARTS[method]
    if method not in _FUNCTIONS:
        raise InputError(f"No method is called {method}. Choose from: {', '.join(_METHODS)}.")
    return getattr(methods, _FUNCTIONS[method])


def _options_of(method: str) -> dict[str, bool]:
    """Each option of a method, and whether it must be given."""
    _, *parameters = inspect.signature(_function_of(method)).parameters.values()
    return {parameter.name: parameter.default is parameter.empty for parameter in parameters}


def method_parameters() -> list[inspect.Parameter]:
    """The options of every method, which `segment_files` passes on. Those typed `Any` are files."""
    functions = map(_function_of, (DEFAULT_METHOD, *_FUNCTIONS))
    return [each for function in functions for each in [*inspect.signature(function).parameters.values()][1:]]


def _choose_method(method: str | None, options: dict[str, Any]) -> str:
    """The method named or implied. Refuses options that it lacks or would ignore."""
    implied = (name for option, name in _IMPLIED_METHODS.items() if option in options)
    method = method.strip().lower() if method else next(implied, DEFAULT_METHOD)
    accepted = _options_of(method)
    for option in (option for option in options if option not in accepted):
        users = [name for name in _METHODS if option in _options_of(name)]
        remedy = f"Leave it out, or use --method {' or '.join(users)}." if users else "No method has it."
        raise InputError(f"{_flag(option)} does not apply to the {method} method. {remedy}")
    for option in (option for option, required in accepted.items() if required and option not in options):
        others = " Without seeds, give --outlines, --box, --threshold or another --method." * (
            method == DEFAULT_METHOD
        )
        raise InputError(f"The {method} method needs {_flag(option)}.{others}")
    return method


def _refuse_without(needed: str, given: object, **dependants: object) -> None:
    for option, value in dependants.items():
        if value is not None and given is None:
            raise InputError(f"{_flag(option)} applies only with {_flag(needed)}. Add that, or leave it out.")


@dataclass(frozen=True)
class _Outputs:
    labels: PathLike | None
    mesh: PathLike | None
    preview: PathLike | None
    measurements: PathLike | None
    source: PathLike
    space: str | None
    max_faces: int | None

    @property
    def paths(self) -> dict[str, str]:
        named = {"output": self.labels, "mesh": self.mesh, "preview": self.preview}
        named |= {"measurements": self.measurements}
        return {name: os.fspath(path) for name, path in named.items() if path is not None}

    def check(self, volume: Volume | None = None) -> None:
        """Some formats suit only some images, so this runs before the image is read and again after."""
        _refuse_without("mesh", self.mesh, space=self.space, max_faces=self.max_faces)
        if not self.paths:
            raise InputError("No output is named. Add one, such as -o labels.nii.gz or --mesh surface.stl.")
        if self.labels is not None:
            check_labels_path(self.labels, volume.grid if volume else None, source=self.source)
        if self.mesh is not None:
            check_mesh_path(self.mesh, self.space)
        if self.preview is not None and Path(self.preview).suffix.lower() not in _PICTURE_SUFFIXES:
            raise InputError(f"{self.preview} is not named as a picture. End the name in .png or .jpg.")
        if self.measurements is not None and Path(self.measurements).suffix.lower() != ".csv":
            raise InputError(f"{self.measurements} is not named as a table. End the name in .csv.")

    def check_frames(self) -> None:
        from volseg.io.frames import check_frames_path

        if self.mesh is not None or self.preview is not None:
            raise InputError(
                "--mesh and --preview show one frame, and this labels them all. Leave them out; "
                "`volseg convert --frame` takes one frame from the labels."
            )
        if self.labels is not None:
            check_frames_path(self.labels)

    def write_frames(self, frames: list[LabelMap]) -> list[dict[str, Any]]:
        """Write the labels of a series, and return each label's volume in each frame."""
        from volseg.io.frames import write_frames
        from volseg.io.tables import write_table

        with stage("measure"):
            rows = [
                {"frame": number} | row for number, each in enumerate(frames) for row in measure_labels(each)
            ]
        with stage("write"):
            if self.labels is not None:
                write_frames(self.labels, frames)
            if self.measurements is not None:
                write_table(self.measurements, rows)
        return rows

    def write(self, volume: Volume, labels: LabelMap, seeds: LabelMap | None) -> list[dict[str, Any]]:
        """Write every output, and return the labels' measurements."""
        if not (label_extents(labels.voxels) if labels.is_lazy else labels.array.any()):
            if self.mesh is not None:
                raise InputError("Nothing was labelled, so there is no surface. Check the method's options.")
            note("Nothing was labelled.")
        if self.labels is not None:
            with stage("write"):
                write_labels(self.labels, labels, source=self.source)
        mesh = None
        if self.mesh is not None:
            mesh = extract_surface(labels, max_faces=self.max_faces)
            write_mesh(self.mesh, mesh, space=self.space)
        with stage("measure"):
            rows = measure_labels(labels, mesh)
        if self.measurements is not None:
            from volseg.io.tables import write_table

            write_table(self.measurements, rows)
        if self.preview is not None:
            from volseg.io.pictures import write_picture
            from volseg.preview import draw_preview

            if volume.is_lazy:
                from volseg.segment.large import moved_to
                from volseg.segment.reduced import reduce_volume

                volume = reduce_volume(volume)
                labels, seeds = moved_to(labels, volume.grid), seeds and moved_to(seeds, volume.grid)
            write_picture(self.preview, draw_preview(volume, labels, seeds))
        return rows


def _frames_as_classes(path: PathLike, spacing: Sequence[float] | None, is_stated: bool) -> Volume | None:
    """A 4D file's frames as channels, if they are stated to be classes or add up to 1."""
    from volseg.methods._probabilities import sums_to_one

    if (count := frame_count(input_path(path, folder_too=True))) == 1:
        return None
    frames = [read_volume(path, frame=frame, spacing=spacing) for frame in range(count)]
    classes = np.concatenate([frame.channels for frame in frames], axis=3)
    return Volume(classes, frames[0].grid) if is_stated or sums_to_one(classes, 3) else None


def _describe(result: Result, seeds: LabelMap | None, suggest: bool) -> dict[str, Any]:
    report = dict(result.details)
    if seeds is not None and result.background is not None:
        name = seeds.name_of(result.background)
        report["background"] = {"label": result.background, "name": name, "reason": result.background_reason}
    if suggest:
        report["suggested_strokes"] = [
            {
                "voxel_xyz": list(place.index[::-1]),
                "position_mm": [round(value, 1) for value in place.position],
                "doubt_ml": place.doubt_ml,
            }
            for place in result.suggest_strokes()
        ]
    if result.energy_parts:
        report |= {
            "energy_by_round": result.energies,
            "energy": result.energy,
            "energy_parts": result.energy_parts,
        }
    return report


def segment_files(
    image: PathLike | Sequence[PathLike],
    seeds: PathLike | None,
    output: PathLike | None,
    *,
    mesh: PathLike | None = None,
    preview: PathLike | None = None,
    measurements: PathLike | None = None,
    space: str | None = None,
    max_faces: int | None = None,
    suggest: bool = False,
    mend: PathLike | None = None,
    outlines: PathLike | None = None,
    from_: PathLike | None = None,
    from_image: PathLike | None = None,
    method: str | None = None,
    background: int | str | None = None,
    label_file: PathLike | None = None,
    series: str | None = None,
    frame: int | None = None,
    spacing: Sequence[float] | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Do what `volseg segment` does. Either every output appears, or none does.

    Parameters
    ----------
    image
        A scan or picture. Several are the channels of one.
    seeds
        The strokes, for methods that take them.
    output, mesh, preview, measurements
        Where the labels, their surface, a picture of them and a table go. At least one is needed.
    space, max_faces
        The mesh's frame (LPS or RAS), and its greatest number of triangles.
    suggest
        Whether the report lists the places where the outline is least sure.
    mend
        A mask that the seeds correct, as in `mend_labels`.
    outlines
        Labels drawn on a few slices, as in `fill_slices`.
    from_, from_image
        Labels to carry over, and the image that they were made on, as in `carry_labels`. Those of one `frame`
        of a 4D image need no `from_image`, and are carried to all its frames.
    method
        Its name on the command line. By default, the one that the options imply.
    background, label_file
        The seeds' background label, and an ITK-SNAP file of their names.
    series, frame, spacing
        As for `read_volume`.
    scheduler
        The address of a Dask cluster, on which to work on a large volume.
    **options
        They go to the method's function, unless they are `None`. `within`, `reference` and `guide` are paths.

    Returns
    -------
    dict
        The command's report.
    """
    images = [image] if isinstance(image, str | os.PathLike) else list(image)
    given = {"seeds": seeds, "mend": mend, "outlines": outlines, "from_": from_, "from_image": from_image}
    options = {name: value for name, value in (given | options).items() if value is not None}
    frames = frame_count(input_path(images[0], folder_too=True)) if from_ is not None else 1
    # With another image, a frame picks the one to label. Without, it says which one the labels are of.
    all_frames = frames > 1 and (frame is None or from_image in (None, images[0]))
    method = _choose_method(method, {"from_image": image} | options if all_frames else options)
    _refuse_without("seeds", seeds, background=background, label_file=label_file)
    outputs = _Outputs(output, mesh, preview, measurements, images[0], space, max_faces)
    outputs.check()
    inputs = [*images, *given.values(), label_file, *map(options.get, ("within", "reference", "guide"))]
    with resumable_outputs(outputs.paths.values(), inputs, scheduler):
        if all_frames and from_ is not None:
            outputs.check_frames()
            with stage("read"):
                read = partial(read_volume, images, series=series, spacing=spacing)
                volumes = [read(frame=number) for number in range(frames)]
                other = None if from_image in (None, images[0]) else read_volume(from_image, spacing=spacing)
            if frame is None and other is None:
                note("The labels are taken to be those of frame 0. If they are of another, give --frame.")
            rows = outputs.write_frames(starts.carry_frames(volumes, from_, other, frame or 0))
            return {"labels": rows, "method": method, **outputs.paths}
        with stage("read"):
            volume = None
            if method == "probability" and len(images) == 1 and frame is None and series is None:
                volume = _frames_as_classes(images[0], spacing, options.get("class_axis") == 0)
            if volume is None:
                volume = read_volume(images, series=series, frame=frame, spacing=spacing)
            else:
                options["class_axis"] = 3
            outputs.check(volume)
            if method not in _IN_BLOCKS:
                require_whole(volume.voxels, f"The {method} method", _BYTES_TO_CUT_WHOLE)
            if seeds is not None:
                options["seeds"] = read_seeds(seeds, volume, background=background, label_file=label_file)
            if "within" in options:
                options["within"] = read_labels(options["within"], volume.grid)
            for name in options.keys() & {"reference", "guide", "from_image"}:
                options[name] = read_volume(options[name], spacing=spacing)
        result = _function_of(method)(volume, **options)
        details = _describe(result, options.get("seeds"), suggest)
        rows = outputs.write(volume, result.labels, options.get("seeds"))
    return {"labels": rows, "method": method, **details, **outputs.paths}
