"""napari's File menu, through volseg's readers and writers."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image, Labels, Layer, Surface
from napari.utils.notifications import show_info

from volseg.errors import InputError
from volseg.io.formats import format_of
from volseg.io.inputs import input_path
from volseg.io.kinds import is_mesh, read_contents
from volseg.io.labels import read_layers, resample_layers, write_labels
from volseg.io.meshes import read_mesh, write_mesh
from volseg.io.seeds import read_seeds, write_seeds
from volseg.jobs.edit import marks_on
from volseg.jobs.resuming import resumable_outputs
from volseg.progress import Observer, observed_by
from volseg.seeds import Seeds
from volseg.segment.large import refine_labels
from volseg.segment.reduced import reduce_volume
from volseg.surface import extract_surface
from volseg.viewer.napari import layers
from volseg.viewer.napari.layers import LayerData, Place
from volseg.volume import Volume


def _open_layers() -> list[Layer]:
    return list(viewer.layers) if (viewer := napari.current_viewer()) else []


@contextmanager
def _notes_shown() -> Iterator[None]:
    with observed_by(Observer()) as observer:
        yield
    for text in observer.notes:
        show_info(text)


def _read_asking(path: Path) -> Any:
    """Where the command line would need --series or --frame, the user is asked."""
    try:
        return read_contents(path)
    except InputError as error:
        from qtpy.QtWidgets import QApplication, QInputDialog

        if not (QApplication.instance() and (option := re.search("--(series|frame)", str(error)))):
            raise
        answer, given = QInputDialog.getText(None, "volseg", f"{error}\n\nWhich {option[1]}?")
        if not (given and (option[1] == "series" or answer.strip().isdecimal())):
            raise
        choice: dict[str, Any] = {option[1]: answer.strip() if option[1] == "series" else int(answer)}
        return read_contents(path, **choice)


def _read(path: Path, scan: Place | None) -> list[LayerData]:
    """Labels, seeds and meshes are put in the place of `scan`."""
    holds, grid, name = format_of(path).holds, scan.scan if scan else None, path.resolve().name
    if holds == "mesh":
        mesh = read_mesh(path, anatomy=bool(grid and grid.is_oriented))
        return [layers.surface_layer(mesh, scan or Place.for_mesh(mesh), name, grid)]
    if holds == "seeds":
        if grid is None:
            raise InputError(f"{path} holds points or strokes. Open their image with volseg first.")
        found: Any = [read_seeds(path, grid)]
    elif holds == "labels":
        found = read_layers(path, grid)
    elif isinstance(found := _read_asking(path), Volume):
        layers.face(place := Place.facing(found), _open_layers())
        return layers.image_layers(found, place, name)
    elif grid is not None:
        found = resample_layers(found, grid, path)
    place = scan or Place.facing(found[0])
    if place.whole and isinstance(found[0], Seeds):
        found = [marks_on(each, reduce_volume(place.whole).grid) for each in found]
    return [layers.labels_layer(each if each.is_lazy else place.shown(each), place, name) for each in found]


def read(paths: Any) -> list[LayerData]:
    places = [layers.own_place(layer) for layer in _open_layers() if isinstance(layer, Image)]
    scan, made = places[-1] if places else None, []
    with _notes_shown():
        for path in paths if isinstance(paths, list) else [paths]:
            made += _read(input_path(path, folder_too=True), scan)
            scan = made[-1][1]["metadata"]["volseg"] if made[-1][2] == "image" else scan
    return made


def reader_for(path: Any) -> Callable[[Any], list[LayerData]] | None:
    """A list of files is to be stacked, which volseg does for their folder."""
    return None if isinstance(path, list) else read


def read_demo() -> list[LayerData]:
    return read([str(files("volseg.data") / name) for name in ("ch2.nii.gz", "ch2_seeds.json")])


def saving(path: Path, layer: Layer, others: list[Layer]) -> Callable[[], None]:
    """A function that writes the layer as it is now, from any thread."""
    place = layers.place_of(layer, others)
    scans = [each.source.path for each in others if isinstance(each, Image)]
    scans.append(place.scan.source.path if place.scan and any(scans) else None)
    if layer.ndim > 3 or layer.multiscale or not isinstance(layer, Labels | Surface):
        raise InputError("Select a surface, or labels of two or three axes and one scale, in the list.")
    array = layers.voxels_of(layer, [0] * layer.ndim).copy() if isinstance(layer, Labels) else None

    def write() -> None:
        with resumable_outputs([path], scans):
            if array is None:
                return write_mesh(path, layers.mesh_of_layer(layer, place))
            labels = place.stored(layers.labels_of_layer(layer, place, array))
            if place.whole and isinstance(labels, Seeds):
                labels = marks_on(labels, place.whole.grid)
            elif place.whole and labels.grid.size < place.whole.grid.size:
                labels = refine_labels(place.whole, labels)
            if is_mesh(path):
                return write_mesh(path, extract_surface(labels))
            (write_seeds if isinstance(labels, Seeds) else write_labels)(path, labels)

    return write


def _save(path: str, layer: Layer) -> list[str]:
    with _notes_shown():
        saving(Path(path), layer, _open_layers())()
    return [path]


def save_labels(path: str, data: Any, keywords: dict[str, Any]) -> list[str]:
    return _save(path, Layer.create(data, keywords, "labels"))


def save_surface(path: str, data: Any, keywords: dict[str, Any]) -> list[str]:
    return _save(path, Layer.create(data, keywords, "surface"))
