"""Seeds in JSON: volseg's own, or Slicer's markups."""

from pathlib import Path

from volseg.grid import Grid
from volseg.io.seeds import markups, strokes
from volseg.io.seeds.shapes import Drawing
from volseg.io.text import read_json

_MAX_BYTES = 16 * 10**6


def read(path: Path, grid: Grid | None) -> Drawing:
    content = read_json(path, max_bytes=_MAX_BYTES)
    if isinstance(content, dict) and "markups" in content:
        return Drawing(markups.read(content, path))
    return strokes.read(content, path, grid)
