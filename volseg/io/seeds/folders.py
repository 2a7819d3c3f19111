"""A folder of Slicer's markups, which it saves as a file for each list or curve."""

from dataclasses import replace
from pathlib import Path

from volseg.grid import Grid
from volseg.io.formats import format_of
from volseg.io.inputs import has_suffix
from volseg.io.seeds.points import file_label
from volseg.io.seeds.shapes import Drawing, Mark


def markup_files(folder: Path) -> list[Path]:
    return [
        path
        for path in (sorted(folder.iterdir()) if folder.is_dir() else [])
        if has_suffix(path, ".mrk.json", ".fcsv") and path.is_file() and not path.name.startswith(".")
    ]


def read(folder: Path, grid: Grid | None) -> Drawing:
    """A file that holds a single label gives it the file's name."""
    marks: list[Mark] = []
    for path in markup_files(folder):
        own = format_of(path, "seeds").call("read", path, grid=grid).marks
        is_single = len({mark.label for mark in own}) == 1
        marks += [replace(mark, label=file_label(path)) for mark in own] if is_single else own
    return Drawing(marks)
