"""`show`: files and values in a window, a picture or an animation."""

import gc
import importlib
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group
from volseg.progress import Observer, stage
from volseg.viewer.opengl import has_display, require_opengl

_SMALLEST_SIDE, _LARGEST_SIDE = 200, 8192
# Degrees round from the front, and up.
_SIDES = {
    "front": [(0, 0)],
    "left": [(90, 0)],
    "back": [(180, 0)],
    "right": [(270, 0)],
    "top": [(0, 90)],
    "bottom": [(0, -90)],
    "around": [(turn, 20) for turn in (0, 90, 180, 270)],
}


def _angles(side: str) -> Sequence[Sequence[float]]:
    if found := re.fullmatch(r"\s*([-+]?\d+\.?\d*)\s*(?:,\s*([-+]?\d+\.?\d*)\s*)?", side):
        if abs(rise := float(found[2] or 0)) <= 90:
            return [(float(found[1]), rise)]
    elif side.lower() in _SIDES:
        return _SIDES[side.lower()]
    raise InputError(
        f"There is no side {side}. Give {', '.join(_SIDES)}, or the degrees round and up (-90 to 90): 45,30."
    )


def _check(
    sources: Sequence[Any], screenshot: PathLike | None, orbit: PathLike | None, size: Sequence[int]
) -> None:
    if not sources:
        raise InputError(
            "There is nothing to show. Give a mesh, a volume, labels or a folder of photographs."
        )
    for path, endings in ((screenshot, (".png", ".jpg", ".jpeg")), (orbit, (".gif",))):
        if path is not None and Path(path).suffix.lower() not in endings:
            raise InputError(f"Cannot save {path}. Its name must end in {' or '.join(endings)}.")
    if len(size) != 2 or not all(_SMALLEST_SIDE <= side <= _LARGEST_SIDE for side in size):
        raise InputError(
            f"The size must be a width and a height of {_SMALLEST_SIDE} to {_LARGEST_SIDE} pixels."
        )


def _import_plotting() -> None:
    for module in ("pyvista", "pyvista.plotting"):
        importlib.import_module(module)


def show(
    *sources: Any,
    reference: Any = None,
    camera: int | str | None = None,
    side: str | Sequence[str] = (),
    grey: bool = False,
    screenshot: PathLike | None = None,
    orbit: PathLike | None = None,
    size: Sequence[int] = (1280, 800),
    window: bool = True,
    **reading: Any,
) -> Any:
    """Show files, volumes, labels, seeds, meshes, views and results together.

    Parameters
    ----------
    *sources : path, Volume, LabelMap, Seeds, Mesh, Views, result, SimpleITK.Image or numpy.ndarray
        What to show. Arrays are indexed z, y, x, and a boolean one is a mask.
    reference : path, Mesh or LabelMap, optional
        The surfaces are coloured by their distance to it.
    camera : int or str, optional
        The name, or the number from 1, of a photograph to look through.
    side : str or sequence of str
        Where to look from: "front", "back", "left", "right", "top", "bottom", or degrees round and up, such
        as "45,30". A screenshot shows several side by side; "around" stands for four.
    grey : bool
        Shade the surfaces in plain grey, without their colours or textures.
    screenshot : path, optional
        A PNG or JPEG to save. No window opens, and no display is needed.
    orbit : path, optional
        A GIF of one turn to save, likewise.
    size : sequence of two int
        The width and the height, in pixels.
    window : bool
        If false, the plotter comes back unshown, to be added to.
    **reading
        `series`, `frame` and `spacing`, as in `read_volume`, for the first image.

    Returns
    -------
    pyvista.Plotter
        The scene, once its window has been quit.
    """
    _check(sources, screenshot, orbit, size)
    sides = [angles for each in ([side] if isinstance(side, str) else side) for angles in _angles(str(each))]
    if sides and camera is not None:
        raise InputError("Give either a side to look from or a camera to look through, not both.")
    saving = screenshot is not None or orbit is not None
    on_screen = not saving and (window or has_display())
    from volseg.viewer.contents import load

    # The trial of OpenGL and loading VTK each take as long as reading most files, so all go on at once.
    with output_group([screenshot, orbit]), ThreadPoolExecutor(2) as pool:
        preparations = pool.submit(require_opengl, on_screen), pool.submit(_import_plotting)
        with stage("read"):
            items = load(sources if reference is None else [*sources, reference], reading)
            compared = None if reference is None else items.pop()
        for preparation in preparations:
            preparation.result()
        from volseg.viewer.assembly import assemble
        from volseg.viewer.snapshot import save_orbit, save_screenshot

        with stage("build"):
            scene = assemble(items, compared, camera, size, on_screen, with_help=not saving, grey=grey)
            plotter = scene.plotter
            if sides:
                scene.look_from_side(*sides[0])
        if screenshot is not None:
            save_screenshot(scene, screenshot, sides)
        if orbit is not None:
            save_orbit(plotter, orbit)
    if window and not saving:
        plotter.show(auto_close=False)
    return plotter


def view_files(
    files: Sequence[Path],
    pictures: Mapping[str, Any],
    loading: AbstractContextManager[Observer],
    **options: Any,
) -> Observer:
    """Do what `volseg view` does: save `pictures` or, with none, open the window once `loading` has ended."""
    if not pictures and not has_display():
        require_opengl(on_screen=True)
    gc.disable()  # Looking for garbage among VTK's many lasting objects would cost half a second.
    try:
        with loading as observer:
            plotter = show(*files, window=False, **pictures, **options)
    finally:
        gc.freeze()
        gc.enable()
    if not pictures:
        plotter.show()
    plotter.close()
    return observer
