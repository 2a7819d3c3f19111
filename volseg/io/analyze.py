"""Analyze 7.5, the forerunner of NIfTI, placed as SPM and nibabel place it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from volseg.grid import Grid
from volseg.io.nifti_header import NIFTI_1, grid_of
from volseg.io.units import millimetres
from volseg.progress import note

_ALIGNED_SPACE, _SCANNER_SPACE = 2, 1


def placement(path: Path, shape: tuple[int, ...]) -> tuple[Grid, float, float]:
    """The grid of the image whose header is `path`, and the slope and intercept of its values."""
    image: Any = nibabel.Spm2AnalyzeImage.from_filename(path)
    scale = millimetres(image.header["vox_units"].item().decode("latin-1").strip(".\0")) or 1.0
    affine = np.diag([scale, scale, scale, 1]) @ image.affine
    # An output that repeats this header overlays the input in both kinds of program: nibabel takes the
    # sform, and ITK, for which an Analyze image starts at the origin, takes the qform.
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape[::-1])
    header.set_xyzt_units("mm")
    header.set_sform(affine, _ALIGNED_SPACE)
    steps = scale * np.r_[image.header.get_zooms(), 1, 1][:3]
    header.set_qform(np.diag([*(steps * (-1, -1, 1)), 1]), _SCANNER_SPACE)
    grid = grid_of(np.frombuffer(header.binaryblock, NIFTI_1)[0], shape, path)
    has_matrix = Path(image.file_map["mat"].filename or "").is_file()
    if not has_matrix:
        note(f"{path} holds no orientation, so left and right are unknown. It is placed as nibabel does.")
    source = replace(
        grid.source, placed=has_matrix or bool(image.header["origin"][:3].any()), anatomical=has_matrix
    )
    return grid.with_source(source), image.dataobj.slope, image.dataobj.inter
