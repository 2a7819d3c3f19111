"""MetaImage files: .mha, or an .mhd header beside its voxels."""

import os
from pathlib import Path
from typing import IO

import numpy as np
from isal import isal_zlib

from volseg.grid import Source
from volseg.io.atomic import atomic_output
from volseg.io.first_release import as_first_release
from volseg.io.inputs import decoding, has_suffix, unsupported
from volseg.io.packing import data_files, read_values, write_planes
from volseg.io.stored import Extent, Layout, Stored, is_flat, rescale, stated_grid

_TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"}
_TYPES |= {"LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8", "LONG": "i4", "ULONG": "u4"}


class _Header(dict[str, str]):
    def numbers(self, *synonyms: str) -> np.ndarray | None:
        return next((np.array(self[key].split(), float) for key in synonyms if self.get(key)), None)

    def is_true(self, key: str, default: str = "False") -> bool:
        return self.get(key, default)[:1] in ("T", "t", "1")


def _read_header(stream: IO[bytes], path: Path) -> tuple[_Header, Layout]:
    header = _Header()
    for line in filter(bytes.strip, stream):
        key, _, value = line.decode("utf-8-sig", "surrogateescape").partition("=")
        header[key.strip()] = value.strip()
        if "ElementDataFile" in header:
            break
    else:
        raise EOFError("the header ends early")
    sizes = [int(size) for size in header["DimSize"].split()][: int(header["NDims"])]
    if not 2 <= len(sizes) <= 4:
        raise unsupported(path, f"{len(sizes)} dimensions", "Export a 2D, 3D or 4D image.")
    channels = int(header.get("ElementNumberOfChannels", 1))
    return header, Layout("TZYX"[-len(sizes) :] + "C", (*sizes[::-1], channels))


def measure(path: Path) -> Extent:
    with decoding(path, "MetaImage"), path.open("rb") as stream:
        return _read_header(stream, path)[1].extent


def _read_voxels(header: _Header, stream: IO[bytes], layout: Layout, frame: int, path: Path) -> np.ndarray:
    if (code := _TYPES.get(header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY"))) is None:
        raise unsupported(path, f"values of type {header['ElementType'][:40]}", "Export plain numbers.")
    big = header.is_true("BinaryDataByteOrderMSB", header.get("ElementByteOrderMSB", "False"))
    encoding = "zlib" if header.is_true("CompressedData") else "raw"
    is_local, skip = header["ElementDataFile"].upper() == "LOCAL", int(header.get("HeaderSize", 0))
    return read_values(
        [path] if is_local else data_files(path, header["ElementDataFile"], stream),
        layout,
        frame,
        np.dtype("<>"[big] + code),
        encoding if header.is_true("BinaryData", "True") else "text",
        start=skip if skip > 0 else stream.tell() * is_local,
        skip=min(skip, 0) if encoding == "raw" else 0,
    )


def read(path: Path, frame: int | None) -> Stored:
    with decoding(path, "MetaImage"), path.open("rb") as stream:
        header, layout = _read_header(stream, path)
        chosen = layout.choose(path, frame)
        array = _read_voxels(header, stream, layout, chosen, path)
        if not as_first_release.get():
            slope = float(header.get("ElementToIntensityFunctionSlope", 1))
            array = rescale(array, slope, float(header.get("ElementToIntensityFunctionOffset", 0)), path)
        count = len(layout.shape) - 1
        spacing = header.numbers("ElementSpacing", "ElementSize")
        axes = header.numbers("TransformMatrix", "Rotation", "Orientation")
        origin = header.numbers("Offset", "Position", "Origin")
        steps = np.eye(count) if axes is None else axes[: count**2].reshape(count, count)
        source = Source(placed=axes is not None or origin is not None, measured=spacing is not None)
        grid = stated_grid(
            array.shape[:3],
            steps if spacing is None else steps * spacing[:count, None],
            origin,
            [header.get("DistanceUnits", "")],
            source,
        )
    return Stored(array, grid, header)


def _listed(values: np.ndarray) -> str:
    return " ".join(map(repr, values.ravel().tolist()))


def write(path: Path, stored: Stored) -> None:
    array, grid, count = stored.array, stored.grid, 2 if is_flat(stored.grid) else 3
    deflater, pieces = isal_zlib.compressobj(1), []
    write_planes(lambda plane: pieces.append(deflater.compress(plane)), array)
    pieces.append(deflater.flush())
    # In a header, "%" would make a pattern of the name.
    voxels_name = path.stem.replace("%", "_") + ".zraw" if has_suffix(path, ".mhd") else None
    entries = {
        "ObjectType": "Image",
        "NDims": count,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, pieces)),
        "TransformMatrix": _listed(grid.direction.T[:count, :count]),
        "Offset": _listed(grid.origin[:count]),
        "ElementSpacing": _listed(grid.spacing[::-1][:count]),
        **stored.fields,
        "DimSize": _listed(np.array(grid.shape[::-1][:count])),
        "ElementNumberOfChannels": array.size // grid.size,
        "ElementType": "MET_" + next(name for name, code in _TYPES.items() if code == array.dtype.str[1:]),
        "ElementDataFile": voxels_name or "LOCAL",
    }
    with atomic_output(path) as draft:
        draft.write_bytes(os.fsencode("".join(f"{key} = {value}\n" for key, value in entries.items())))
        with draft.with_name(voxels_name or draft.name).open("ab") as file:
            file.writelines(pieces)
