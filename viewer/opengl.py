"""Finds out whether VTK can draw here. Without OpenGL it crashes, so a child process tries first."""

import os
import subprocess
import sys
from functools import cache
from typing import Any

from volseg.errors import VolsegError

_WINDOW_CLASS = "VTK_DEFAULT_OPENGL_WINDOW"
_SOFTWARE_WINDOW = "vtkOSOpenGLRenderWindow"
_SCREEN_WINDOW = "vtkXOpenGLRenderWindow"
_TRIAL = """
import os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.SetSize(8, 8)
window.AddRenderer(vtkRenderer())
window.Render()
if window.SupportsOpenGL():
    print(window.GetClassName(), flush=True)
os._exit(0)
"""


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@cache
def _working_window_class() -> str | None:
    # Where X11's own library is missing, VTK crashes before it gets to try software rendering.
    for settings in ({}, {_WINDOW_CLASS: _SOFTWARE_WINDOW}):
        command = [sys.executable, "-P", "-c", _TRIAL]
        trial = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        if trial.returncode == 0 and trial.stdout.strip():
            return trial.stdout.split()[-1]
    return None


def require_opengl(on_screen: bool) -> None:
    """Raise unless VTK can draw, in a window if `on_screen`. macOS and Windows always can."""
    if sys.platform != "linux":
        return
    working = _working_window_class()
    if working is None:
        raise VolsegError(
            "There is no OpenGL here, which 3D pictures need. Install it in software: on Debian or Ubuntu, "
            "`apt install libosmesa6` (or libegl1 libegl-mesa0 libgl1-mesa-dri); on Fedora, "
            "`dnf install mesa-libEGL mesa-dri-drivers`. `volseg edit`, and the slices that "
            "`volseg segment --preview` draws, need none."
        )
    if on_screen and working != _SCREEN_WINDOW:
        cause = (
            "No OpenGL window opens on this display (on Debian or Ubuntu: `apt install libgl1 libglx-mesa0`)."
            if has_display()
            else "There is no display to open a window on."
        )
        raise VolsegError(
            f"{cause} Save a picture with --screenshot or --orbit, or use `volseg edit` in a browser."
        )
    os.environ[_WINDOW_CLASS] = working  # Spares the user VTK's warnings about the ways that failed.


def plotter_without_opengl() -> Any:
    """A plotter that holds a scene and never draws it."""
    import pyvista

    if sys.platform == "linux":
        os.environ[_WINDOW_CLASS] = _SOFTWARE_WINDOW
    plotter = pyvista.Plotter(off_screen=True, notebook=False)
    plotter.suppress_rendering = True
    return plotter
