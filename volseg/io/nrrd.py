"""NRRD files. pynrrd parses the header; it would hold the voxels three times over, and write ASCII only."""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from volseg.grid import Grid, Source
from volseg.io.atomic import atomic_output
from volseg.io.inputs import decoding, has_suffix, unsupported
from volseg.io.packing import data_files, gzipped, read_values, write_planes
from volseg.io.slicer import is_segmentation
from volseg.io.stored import Extent, Layout, Stored, is_flat, stated_grid
from volseg.io.units import millimetres

_TYPES = {"float32": "float", "float64": "double"}
_ENCODINGS = {"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2", "hex": "hex"}
_ENCODINGS |= dict.fromkeys(("ascii", "text", "txt"), "text")
_SIGNS_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1), "scanner-xyz": (1, 1, 1)}
_DOMAIN_KINDS = ("domain", "space", "time", "none", "???")

Header = dict[str, Any]


def _read_header(stream: IO[bytes]) -> tuple[Header, dict[str, str]]:
    """The standard fields, by their names without spaces, and the file's own keys and values."""
    import nrrd

    lines, fields = [stream.readline(16).decode()], {}
    nrrd.read_header(lines)  # Refuses another kind of file at once.
    while line := stream.readline().decode(errors="surrogateescape").rstrip("\r\n"):
        if pair := re.fullmatch(r"((?:(?!: ).)*?):=(.*)", line):
            fields[pair[1]] = re.sub(r"\\([\\n])", lambda code: code[1].replace("n", "\n"), pair[2])
        else:
            lines.append(re.sub(r"(?<=[(,])\s+|\s+(?=[,)])", "", line) if line.startswith("space") else line)
        if re.match(r"data ?file:\s*LIST\b", line):
            break
    return {key.replace(" ", "").lower(): value for key, value in nrrd.read_header(lines).items()}, fields


def _layout(header: Header, fields: dict[str, str], path: Path) -> Layout:
    """The first three axes of the domain are space. A Slicer segmentation's layers come as channels."""
    sizes = header["sizes"].tolist()
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
    # An axis that has no direction, or that comes before those with a spacing, is not one of space.
    in_space = ~np.isnan(header["spacedirections"]).all(axis=1) if "spacedirections" in header else None
    if in_space is None:
        in_space = np.arange(len(sizes)) >= np.isfinite(header.get("spacings", [0])).argmax()
    space, letters = iter("XYZ"), ""
    for kind, is_spatial in zip(kinds, in_space, strict=True):
        if kind in _DOMAIN_KINDS and is_spatial:
            letters += next(space, "T")
        else:
            letters += "T" if kind in ("list", "time") or (letters and kind in _DOMAIN_KINDS) else "C"
    if "Y" not in letters or "complex" in kinds:
        raise unsupported(path, f"axes of the kinds {' '.join(kinds)[:80]}", "Export a real 2D or 3D image.")
    return Layout(letters[::-1].replace("T", "C" if is_segmentation(fields) else "T"), tuple(sizes[::-1]))


def _axis_spacings(header: Header) -> np.ndarray:
    """The step along each axis of a file that has no directions, in its units; NaN where it states none."""
    unstated = np.full(len(header["sizes"]), np.nan)
    is_node = np.equal(header.get("centerings", header.get("centers", "cell").split()), "node")
    spanned = (header.get("axismaxs", unstated) - header.get("axismins", unstated)) / (
        header["sizes"] - is_node
    )
    return np.where(np.isnan(header.get("spacings", unstated)), spanned, header.get("spacings", unstated))


def _grid(header: Header, layout: Layout, shape: tuple[int, ...]) -> Grid:
    axes = [axis for axis, letter in enumerate(layout.axes[::-1]) if letter in "XYZ"]
    if "spacedirections" not in header:
        steps, units = _axis_spacings(header)[axes], header.get("units", [""] * len(layout.axes))
        source = Source(placed=False, measured=bool(np.isfinite(steps).all()))
        units = [units[axis] for axis in axes]
        return stated_grid(shape, np.diag(np.nan_to_num(steps, nan=1)), None, units, source)
    space = header.get("space", "").lower().removesuffix("-time")
    initials = "".join(word[0] for word in space.split("-")) if space.count("-") == 2 else space[:3]
    signs = _SIGNS_TO_LPS.get(space) or _SIGNS_TO_LPS.get(initials)
    steps = header["spacedirections"][axes, :3]
    origin = header.get("spaceorigin", np.zeros(steps.shape[1]))[:3]
    source = Source(placed=bool(space) or "spaceorigin" in header, anatomical=signs is not None)
    units = header.get("spaceunits") or [unit for unit in header.get("units", []) if millimetres(unit)]
    return stated_grid(shape, steps * (signs or 1), origin * (signs or 1), units or [""], source)


def _read_voxels(header: Header, stream: IO[bytes], layout: Layout, frame: int, path: Path) -> np.ndarray:
    from nrrd.reader import _determine_datatype

    encoding = _ENCODINGS.get(header["encoding"].lower())
    if encoding is None or header["type"] == "block":
        what = f"{header['type'][:20]} values in the encoding {header['encoding'][:20]}"
        raise unsupported(path, what, "Save numbers, raw or with gzip.")
    return read_values(
        data_files(path, header["datafile"], stream) if "datafile" in header else [path],
        layout,
        frame,
        _determine_datatype(header | {"type": header["type"].lower(), "encoding": encoding}),
        encoding,
        start=0 if "datafile" in header else stream.tell(),
        lines=int(header.get("lineskip", 0)),
        skip=int(header.get("byteskip", 0)),
    )


def measure(path: Path) -> Extent:
    with decoding(path, "NRRD"), path.open("rb") as stream:
        return _layout(*_read_header(stream), path).extent


def read(path: Path, frame: int | None) -> Stored:
    with decoding(path, "NRRD"), path.open("rb") as stream, np.errstate(all="ignore"):
        header, fields = _read_header(stream)
        layout = _layout(header, fields, path)
        chosen = layout.choose(path, frame)
        array = _read_voxels(header, stream, layout, chosen, path)
        return Stored(array, _grid(header, layout, array.shape[:3]), fields)


def _vector(values: np.ndarray) -> str:
    return f"({','.join(map(repr, values.tolist()))})"


def _header(stored: Stored, axes: int) -> str:
    array, matrix = stored.array, stored.grid.world_from_index[:axes]
    channel = array.ndim - 3
    entries = {
        "type": _TYPES.get(array.dtype.name, array.dtype.name),
        "dimension": channel + axes,
        **({"space": "left-posterior-superior"} if axes == 3 else {"space dimension": 2}),
        "sizes": " ".join(map(str, array.shape[3:] + array.shape[2::-1][:axes])),
        "space directions": " ".join(["none"] * channel + [_vector(step) for step in matrix.T[2::-1][:axes]]),
        "kinds": " ".join(
            ["list" if "Segment0_ID" in stored.fields else "vector"] * channel + ["domain"] * axes
        ),
        "endian": "little",
        "encoding": "gzip",
        "space origin": _vector(matrix[:, 3]),
    }
    lines = [f"{key}: {value}" for key, value in entries.items()]
    lines += [f"{key}:=" + text.replace("\\", "\\\\") for key, text in stored.fields.items()]
    return "\n".join(["NRRD0004", *lines, "", ""])


def write(path: Path, stored: Stored) -> None:
    flat = is_flat(stored.grid) and not has_suffix(path, ".seg.nrrd")  # Slicer's segmentations are always 3D.
    with atomic_output(path) as draft, draft.open("wb") as file:
        file.write(_header(stored, 2 if flat else 3).encode())
        with gzipped(file) as stream:
            write_planes(stream.write, stored.array)
