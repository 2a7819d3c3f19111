"""HDF5 files. A dataset is named as if the file were a folder: scan.h5/volumes/raw."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError, import_extra
from volseg.io.in_file import InFile, Key
from volseg.io.inputs import decoding, hdf5_file_of, input_path, unsupported
from volseg.io.stored import Extent, Layout, Stored

_MAX_CHANNELS = 4
_MAX_LISTED = 12


def only_image(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """The name of the one image among a container's arrays. Pictures count only if there is no volume."""
    names = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) >= 3] or [
        name for name, shape in shapes.items() if len(shape) >= 2
    ]
    if not names:
        raise InputError(f"{path} holds no image: no array of numbers has two or more axes.")
    if len(names) > 1:
        listed = ", ".join(
            f"{name} ({' x '.join(map(str, shapes[name][::-1]))})" for name in names[:_MAX_LISTED]
        )
        raise InputError(
            f"{path} holds {len(names)} images. Name one, as in {path / names[0]}. They are: {listed}."
        )
    return names[0]


def usual_layout(path: Path, shape: tuple[int, ...], names: str = "") -> Layout:
    """By the axes' `names`, a letter each. Without them, a short last axis of four is channels."""
    if len(names) == len(shape) == len(set(names.upper()) & set("TCZYX")):
        return Layout(names.upper(), shape)
    if not 2 <= len(shape) <= 5 or not all(shape):
        raise InputError(f"{path} has the shape {shape}. Name an array of 2 to 5 axes.")
    if len(shape) > 3 and shape[-1] <= _MAX_CHANNELS:
        return Layout("TZYXC"[-len(shape) :], shape)
    return Layout("TCZYX" if len(shape) == 5 else "TZYX"[-len(shape) :], shape)


@contextmanager
def _dataset(path: Path) -> Iterator[tuple[Any, Layout]]:
    h5py, file = import_extra("h5py", "large"), hdf5_file_of(path) or path
    with decoding(file, "HDF5"), h5py.File(file, "r", locking=False) as root:
        shapes = {}

        def collect(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf" and item.shape:
                shapes[name] = item.shape

        if (found := root.get(inner := path.relative_to(file).as_posix())) is None:
            root.visititems(collect)
            raise InputError(
                f"{file} has no {inner}. It has: {', '.join([*shapes][:_MAX_LISTED]) or 'no array'}."
            )
        if isinstance(found, h5py.Group):
            found.visititems(collect)
            found = found[only_image(path, shapes)]
        tags = json.loads(found.attrs.get("axistags", '{"axes": []}'))["axes"]  # As ilastik writes them.
        names = "".join(axis["key"] for axis in tags) or "".join(axis.label for axis in found.dims)
        plist = found.id.get_create_plist()
        for code, *_ in map(plist.get_filter, range(plist.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                raise unsupported(path, f"values packed by HDF5's filter {code}", "Save them with gzip.")
        yield found, usual_layout(path, found.shape, names)


def _fetch(file: Path, name: str, key: Key) -> np.ndarray:
    with import_extra("h5py", "large").File(file, "r", locking=False) as root:
        return root[name][key]


def measure(path: Path) -> Extent:
    with _dataset(path) as (_, layout):
        return layout.extent


def read(path: Path, frame: int | None) -> Stored:
    with _dataset(path) as (dataset, layout):
        file, chosen = Path(dataset.file.filename).absolute(), layout.choose(path, frame)
        # Unchunked rows are read one by one, so whole slices are far quicker.
        flat = [size if axis in "YX" else 1 for axis, size in zip(*layout, strict=True)]
        fetch = partial(_fetch, file, dataset.name)
        voxels = InFile(str(path), "HDF5", fetch, layout, chosen, dataset.dtype, dataset.chunks or flat)
        # HDF5 would take a virtual dataset's missing file for zeros.
        parts = {each.file_name for each in dataset.virtual_sources()} - {"."} if dataset.is_virtual else ()
        files = [input_path(each) for each in (file, *(file.parent / name for name in parts))]
        microns = np.ravel(dataset.attrs.get("element_size_um", []))  # As Fiji and ilastik write it: z, y, x.
        return Stored.bare(
            voxels.or_whole(files), spacing=list(microns / 1000) if len(microns) == 3 else None
        )
