"""A scene saved as a picture, or as an animation that circles it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from volseg.io.atomic import PathLike, atomic_output
from volseg.io.pictures import write_picture
from volseg.progress import stage
from volseg.viewer.scene import BACKDROP, Scene

_ORBIT_FRAMES = 36
_FRAME_MILLISECONDS = 100


def save_screenshot(scene: Scene, path: PathLike, sides: Sequence[Sequence[float]]) -> None:
    """Several `sides` share the scene's part of the picture, in rows."""
    with stage("draw"):
        sheet = Image.fromarray(scene.plotter.screenshot())
        if len(sides) > 1:
            left = round(scene.plotter.renderer.GetViewport()[0] * sheet.width)
            box, across = (left, 0, *sheet.size), math.ceil(math.sqrt(len(sides)))
            sheet.paste(BACKDROP, box)
            for position, side in reversed(list(enumerate(sides))):
                scene.look_from_side(*side)
                scene.plotter.render()
                tile = Image.fromarray(scene.plotter.screenshot()).reduce(across, box)
                row, column = divmod(position, across)
                sheet.paste(tile, (left + column * tile.width, row * tile.height))
        write_picture(path, np.asarray(sheet))


def save_orbit(plotter: Any, path: PathLike) -> None:
    """One turn about the camera's upward axis, which leaves the camera where it was."""
    frames = []
    with stage("orbit", _ORBIT_FRAMES) as advance:
        for _ in range(_ORBIT_FRAMES):
            frames.append(Image.fromarray(plotter.screenshot()).quantize(method=Image.Quantize.MAXCOVERAGE))
            plotter.camera.Azimuth(360 / _ORBIT_FRAMES)
            plotter.renderer.ResetCameraClippingRange()
            plotter.render()
            advance()
    with atomic_output(path) as draft:
        frames[0].save(
            draft, "GIF", save_all=True, append_images=frames[1:], duration=_FRAME_MILLISECONDS, loop=0
        )
