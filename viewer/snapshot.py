"""A scene saved as a picture, or as an animation that circles it."""

from typing import Any

from PIL import Image

from volseg.io.atomic import PathLike, atomic_output
from volseg.io.pictures import write_picture
from volseg.progress import stage

_ORBIT_FRAMES = 36
_FRAME_MILLISECONDS = 100


def save_screenshot(plotter: Any, path: PathLike) -> None:
    with stage("draw"):
        write_picture(path, plotter.screenshot())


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
