"""Plain readers, until volseg.io has its own."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from volseg.io.atomic import atomic_output


def read_text(path: Path, max_bytes: int = 0) -> str:
    return path.read_text("utf-8-sig", "replace")


def read_json(path: Path) -> Any:
    return json.loads(read_text(path))


def read_picture(path: Path, upright: bool) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.open(path))


def write_picture(path: Path, array: np.ndarray) -> None:
    from PIL import Image

    with atomic_output(path) as draft:
        Image.fromarray(array).save(draft)
