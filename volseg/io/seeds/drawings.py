"""Seed files that hold shapes, not voxels."""

from dataclasses import replace
from pathlib import Path

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.inputs import has_suffix
from volseg.io.seeds import points
from volseg.io.seeds.shapes import Drawing
from volseg.io.text import read_json

_MAX_BYTES = 16 * 10**6


def read_drawing(path: Path, grid: Grid | None) -> Drawing:
    """Without the image's `grid`, the shapes are good only for listing."""
    if path.is_dir():
        return _read_folder(path, grid)
    if has_suffix(path, ".fcsv"):
        return Drawing(points.read_fcsv(path))
    if not has_suffix(path, ".json"):
        return points.read_csv(path, grid)
    content = read_json(path, max_bytes=_MAX_BYTES)
    if isinstance(content, dict) and "markups" in content:
        from volseg.io.seeds import markups

        return Drawing(markups.read(content, path))
    from volseg.io.seeds import strokes

    return strokes.read(content, path, grid)


def _read_folder(folder: Path, grid: Grid | None) -> Drawing:
    """Slicer saves a file for each list or curve. One that holds a single label gives it the file's name."""
    files = [
        path
        for path in sorted(filter(Path.is_file, folder.iterdir()))
        if has_suffix(path, ".mrk.json", ".fcsv") and not path.name.startswith(".")
    ]
    if not files:
        raise InputError(f"{folder} is a folder without .mrk.json or .fcsv files. Name a seed file.")
    marks = []
    for path in files:
        own = read_drawing(path, grid).marks
        name = points.file_label(path)
        marks += (
            [replace(mark, label=name) for mark in own] if len({mark.label for mark in own}) == 1 else own
        )
    return Drawing(marks)
