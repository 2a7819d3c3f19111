"""The NIfTI-1 and NIfTI-2 header, and where it puts the voxels.

nibabel takes longer to import than a whole CT takes to read, so the header is a NumPy record here, and the
tests hold it against nibabel.
"""

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid, Source
from volseg.io.stored import is_flat
from volseg.progress import note
from volseg.resample import is_sheared

# Each field's type and offset in NIfTI-1, then in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S4", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "intent_code": (("i2", 68), ("i4", 504)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}


def _layout(version: int, size: int) -> np.dtype:
    formats, offsets = zip(*(places[version - 1] for places in _FIELDS.values()), strict=True)
    return np.dtype({"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": size})


NIFTI_1, NIFTI_2 = _layout(1, 348), _layout(2, 540)

_PLACEMENT_FIELDS = ("qform_code", "sform_code", "quatern", "qoffset", "srow")
_LPS_FROM_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_XYZ_ORDER = [2, 1, 0, 3]
_SPACE_UNITS_MASK = 7
_MILLIMETRES = 2
_MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER_SPACE = 1


def _steps(header: np.void) -> np.ndarray:
    steps = np.abs(header["pixdim"][1:4].astype(float))
    return np.where(steps > 0, steps, 1.0)


def _affine(axes: np.ndarray, origin: np.ndarray | float) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = axes, origin
    return matrix


def _qform(header: np.void) -> np.ndarray:
    vector = header["quatern"].astype(float)
    # A half turn has a real part of 0, which single precision would blur into a visible rotation.
    remainder = 1 - vector @ vector
    real = np.sqrt(remainder) if remainder > 3 * np.finfo(header["quatern"].dtype).eps else 0.0
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * (real * cross + cross @ cross) / (real**2 + vector @ vector)
    handedness = [1, 1, -1 if header["pixdim"][0] < 0 else 1]
    return _affine(rotation * _steps(header) * handedness, header["qoffset"])


def _placements(header: np.void, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The matrices from x, y, z indices to RAS that the header offers, the one that counts first."""
    forms = []
    if header["sform_code"] > 0:
        forms.append(np.vstack([header["srow"], [0, 0, 0, 1]]))
    if header["qform_code"] > 0:
        forms.append(_qform(header))
    if forms:
        return forms
    axes = np.diag(_steps(header) * [-1, 1, 1])
    as_nibabel = _affine(axes, -axes @ (np.array(shape[::-1]) - 1) / 2)
    as_itk = _LPS_FROM_RAS @ _affine(np.diag(_steps(header)), 0)
    return [as_nibabel, as_itk]


def grid_of(header: np.void, shape: tuple[int, ...], name: object) -> Grid:
    """The sform if there is one, else the qform, in LPS millimetres."""
    scale = _MILLIMETRES_PER_UNIT.get(header["xyzt_units"] & _SPACE_UNITS_MASK, 1.0)
    to_world = _LPS_FROM_RAS * [scale, scale, scale, 1]
    chosen, *others = (to_world @ form[:, _XYZ_ORDER] for form in _placements(header, shape))
    try:
        grid = Grid(shape, chosen)
    except InputError as error:
        raise InputError(f"{name} cannot be placed. {error}") from error
    elsewhere = None
    if scale != 1:  # nibabel ignores the unit, and leaves it out of the files that it derives.
        elsewhere = Grid(shape, np.diag([1 / scale] * 3 + [1]) @ chosen)
    if others and np.isfinite(others[0]).all() and np.linalg.matrix_rank(others[0][:3, :3]) == 3:
        other = Grid(shape, others[0])
        elsewhere = elsewhere if other.matches(grid) else other
    placed = max(header["sform_code"], header["qform_code"]) > 0
    if scale != 1:
        note(f"The header of {name} measures in units of {scale:g} mm. Results are in millimetres.")
    measured = placed or header["pixdim"][1 : 3 + (shape[0] > 1)].all()
    return grid.with_source(
        Source(placed=bool(placed), measured=bool(measured), elsewhere=elsewhere, nifti_header=header)
    )


def _quaternion(rotation: np.ndarray) -> np.ndarray:
    """The vector part of the unit quaternion nearest to `rotation`, with a real part of at least 0."""
    twist = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    trace = np.trace(rotation)
    form = np.block([[rotation + rotation.T - trace * np.eye(3), twist[:, None]], [twist, trace]])
    quaternion = np.linalg.eigh(form)[1][:, -1]
    return quaternion[:3] * (-1 if quaternion[3] < 0 else 1)


def place(header: np.void, grid: Grid) -> None:
    """Fill in the fields that put the voxels on `grid`, and the number of axes."""
    original, whole = grid.source.nifti_header, grid.source.whole
    if original is not None and whole and grid.matches(whole):
        for name in _PLACEMENT_FIELDS:
            header[name] = original[name]
        header["pixdim"][:4] = original["pixdim"][:4]
        header["xyzt_units"] = original["xyzt_units"] & _SPACE_UNITS_MASK
        header["dim"][0] = min(3, original["dim"][0])
        return
    affine = _LPS_FROM_RAS @ grid.world_from_index[:, _XYZ_ORDER]
    handedness = np.sign(np.linalg.det(affine))
    steps = grid.spacing[::-1]
    header["dim"][0] = 2 if is_flat(grid) else 3
    header["pixdim"][:4] = handedness, *steps
    header["xyzt_units"] = _MILLIMETRES
    header["sform_code"], header["srow"] = _SCANNER_SPACE, affine[:3]
    if not is_sheared(grid):  # A qform cannot hold shear, and would put the voxels somewhere else.
        header["qform_code"], header["qoffset"] = _SCANNER_SPACE, affine[:3, 3]
        header["quatern"] = _quaternion(affine[:3, :3] / steps * [1, 1, handedness])
