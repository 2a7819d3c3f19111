"""What is written on the window: the list of layers, the key help, a status line and orientation marks."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyvista
from vtkmodules.vtkCommonCore import VTK_FONT_FILE
from vtkmodules.vtkRenderingAnnotation import vtkAnnotatedCubeActor, vtkScalarBarActor
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkTextActor, vtkTextRenderer

from volseg.viewer.layer import Layer
from volseg.viewer.scene import Scene

_WIDTH, _MARGIN, _ROW, _HELP_ROW = 310, 16, 40, 18  # In points.
_TEXT, _QUIET, _FAINT, _CHOSEN, _PANEL = "#dfe5ee", "#93a0b1", "#566173", "#7fb0ff", "#1a202a"
_NAME_LETTERS = 36


def _style(font: Any, size: int, colour: Any) -> None:
    # VTK's own fonts hold Latin letters only. Finding matplotlib's does not import it.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None and matplotlib.origin is not None
    font.SetFontFamily(VTK_FONT_FILE)
    font.SetFontFile(str(Path(matplotlib.origin).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf"))
    font.SetFontSize(size)
    font.SetColor(pyvista.Color(colour).float_rgb)
    font.ShadowOff()


def _fitted(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 13]}…{name[-12:]}"


class Panel:
    """Takes the left of the window for itself. `chosen` is the layer that keys act on; `None` is all."""

    def __init__(self, scene: Scene) -> None:
        # Otherwise a name with $ or | in it would be typeset as mathematics.
        vtkTextRenderer.GetInstance().SetDefaultBackend(vtkTextRenderer.FreeType)
        self._scene, self._window = scene, scene.plotter.render_window
        self.chosen: Layer | None = None
        self.help: Sequence[tuple[str, str]] = ()
        self._listed: Sequence[Layer] = ()
        self._first = 0
        self._texts: list[Any] = []
        self._renderer = vtkRenderer()
        self._renderer.SetBackground(pyvista.Color(_PANEL).float_rgb)
        self._renderer.InteractiveOff()
        self._window.AddRenderer(self._renderer)
        self.status = self._add_status()
        self._layout()
        self._window.AddObserver("StartEvent", lambda *_: self._layout())
        if scene.oriented:
            self._add_orientation_cube()

    @property
    def _scale(self) -> float:
        return self._window.GetDPI() / 72

    def _add_status(self) -> Any:
        status = vtkTextActor()
        font = status.GetTextProperty()
        _style(font, 15, _TEXT)
        font.SetBackgroundColor(pyvista.Color(_PANEL).float_rgb)
        font.SetBackgroundOpacity(0.85)
        status.SetPosition(_MARGIN, _MARGIN)
        self._scene.plotter.renderer.AddViewProp(status)
        return status

    def _add_orientation_cube(self) -> None:
        cube = vtkAnnotatedCubeActor()
        for face, letter in zip(
            ("XPlus", "XMinus", "YPlus", "YMinus", "ZPlus", "ZMinus"), "LRPASI", strict=True
        ):
            getattr(cube, f"Set{face}FaceText")(letter)
            getattr(cube, f"Get{face}FaceProperty")().LightingOff()
        cube.SetZFaceTextRotation(-90)
        cube.SetFaceTextScale(0.55)
        cube.SetTextEdgesVisibility(False)
        cube.GetCubeProperty().SetColor(pyvista.Color("#55668a").float_rgb)
        cube.GetCubeProperty().SetAmbient(0.25)
        self._scene.plotter.add_orientation_widget(cube, interactive=False, viewport=(0.87, 0.01, 1, 0.14))

    def add_colour_bar(self, table: Any, title: str) -> None:
        bar = vtkScalarBarActor()
        bar.SetLookupTable(table)
        bar.SetTitle(title)
        bar.SetLabelFormat("{:.2g}" if pyvista.vtk_version_info >= (9, 6) else "%.2g")
        bar.SetOrientationToHorizontal()
        bar.SetPosition(0.3, 0.9)
        bar.SetPosition2(0.4, 0.07)
        bar.SetVerticalTitleSeparation(4)
        bar.UnconstrainedFontSizeOn()
        for font in (bar.GetTitleTextProperty(), bar.GetLabelTextProperty()):
            _style(font, 13, _TEXT)
        self._scene.plotter.renderer.AddViewProp(bar)

    def covers(self, x: int) -> bool:
        return x < self._renderer.GetSize()[0]

    def hit(self, x: int, y: int) -> tuple[Layer | None, bool]:
        """The layer listed at a pixel, and whether the pixel is on its show-or-hide mark."""
        row = int(((self._window.GetSize()[1] - y) / self._scale - _MARGIN / 2) // _ROW)
        return self._listed[row] if 0 <= row < len(self._listed) else None, x < 2.3 * _MARGIN * self._scale

    def scroll(self, rows: int) -> None:
        self._first += rows

    def choose(self, layer: Layer | None) -> None:
        self.chosen = layer
        if layer is not None and layer not in self._listed:
            self._first = self._scene.layers.index(layer)

    def _layout(self) -> None:
        width, height = (size / self._scale for size in self._window.GetSize())
        share = min(_WIDTH / width, 0.5)
        self._renderer.SetViewport(0, 0, share, 1)
        self._scene.plotter.renderer.SetViewport(share, 0, 1, 1)
        help_rows = self.help[: int((height - 3 * _ROW) // _HELP_ROW)]
        texts = self._list_texts(height, int((height - 3 * _MARGIN - _HELP_ROW * len(help_rows)) // _ROW))
        for row, (keys, meaning) in enumerate(reversed(help_rows)):
            y = _MARGIN + row * _HELP_ROW + 10
            texts += [(keys, _MARGIN, y, 12, _TEXT), (meaning, _MARGIN + 88, y, 12, _QUIET)]
        self._write(texts)

    def _list_texts(self, height: float, room: int) -> list[tuple[Any, ...]]:
        layers = self._scene.layers
        self._first = max(0, min(self._first, len(layers) - room))
        self._listed = layers[self._first : self._first + max(room, 1)]
        texts: list[tuple[Any, ...]] = []
        y = height - _MARGIN
        for layer in self._listed:
            colour = _CHOSEN if layer is self.chosen else _TEXT if layer.visible else _FAINT
            texts += [
                ("■" if layer.visible else "□", _MARGIN, y + 2, 15, layer.colour),
                (_fitted(layer.name), _MARGIN + 22, y, 13, colour),
                (layer.summary, _MARGIN + 22, y - 17, 11, _QUIET if layer.visible else _FAINT),
            ]
            y -= _ROW
        if len(self._listed) < len(layers):
            shown = f"{self._first + 1} to {self._first + len(self._listed)} of {len(layers)}"
            texts.append((shown, _MARGIN + 22, y, 11, _QUIET))
        return texts

    def _write(self, texts: list[tuple[Any, ...]]) -> None:
        """Text actors are reused, and VTK draws one afresh only if it has changed."""
        while len(self._texts) < len(texts):
            self._texts.append(vtkTextActor())
            self._texts[-1].GetTextProperty().SetVerticalJustificationToTop()
            self._renderer.AddViewProp(self._texts[-1])
        for position, actor in enumerate(self._texts):
            actor.SetVisibility(position < len(texts))
        for actor, (text, x, y, size, colour) in zip(self._texts, texts, strict=False):
            actor.SetInput(text)
            actor.SetPosition(round(x * self._scale), round(y * self._scale))
            _style(actor.GetTextProperty(), size, colour)
