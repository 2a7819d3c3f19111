"""Drives `volseg edit` through Chromium as a user would. The editor's tests and its benchmark share it."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

PATIENCE_MS = 240_000  # The first cut may have kernels to compile.

_NEWEST_REVISION = """async () => {
    const request = { axis: 0, index: 0, channel: 0, window: null };
    return (await trame.trigger("volseg", ["slice", request])).answer.revision;
}"""

_SETTLED = """(revision) => {
    const { status, panes } = volseg.store;
    const isDrawn = (pane) => pane.slice?.pictureKey === pane.pictureKey && !pane.strokes.length &&
        !pane.frame && +pane.canvas.dataset.cutRevision === status.revision;
    return status.revision >= revision && !volseg.store.awaited && panes.length > 0 &&
        panes.every((pane) => !pane.canvas.clientWidth || isDrawn(pane));
}"""


@contextmanager
def chromium() -> Iterator[Any]:
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-accelerated-2d-canvas"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def editor_process(
    *arguments: object, folder: Path
) -> Iterator[tuple[subprocess.Popen[str], dict[str, Any]]]:
    """The running command, and its report."""
    command = [
        Path(sys.executable).with_name("volseg"),
        "edit",
        *map(str, arguments),
        "--json",
        "--no-browser",
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process, json.loads("".join(iter(lambda: process.stdout.readline() or "}\n", "}\n")) + "}")
        finally:
            process.kill()


class EditorPage:
    """Panes are numbered 0 to 2, and points are (row, column) of their slices."""

    def __init__(
        self,
        browser: Any,
        url: str,
        size: tuple[int, int] = (1216, 700),
        prepare: Callable[[Any], Any] = lambda page: None,
    ) -> None:
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.page.set_default_timeout(PATIENCE_MS)
        self.errors: list[Any] = []
        self.requests: list[str] = []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("request", lambda request: self.requests.append(request.url))
        prepare(self.page)
        self.page.goto(url)
        self.settle()

    def settle(self) -> None:
        """Wait until each pane shows the cut of the newest seeds."""
        self.page.wait_for_selector(".editor")
        # Calls are answered in order, but an answer can overtake the status that an earlier call caused.
        self.page.wait_for_function(_SETTLED, arg=self.page.evaluate(_NEWEST_REVISION), polling=20)

    def wait_for_surface(self) -> None:
        self.page.wait_for_function("volseg.store.status.surfaceRevision === volseg.store.status.revision")

    def rest(self) -> None:
        """Pause as a user would between strokes, while the surface is sent and drawn."""
        self.settle()
        self.wait_for_surface()
        self.page.wait_for_timeout(800)

    def on_screen(self, pane: int, point: Sequence[float]) -> list[float]:
        script = """([axis, point]) => {
            const pane = volseg.store.panes[axis], { left, top } = pane.canvas.getBoundingClientRect();
            const [down, across] = pane.toScreen(point);
            return [left + across, top + down];
        }"""
        return self.page.evaluate(script, [pane, [float(along) for along in point]])

    def drag(self, pane: int, *points: Sequence[float], release: bool = True, button: str = "left") -> None:
        first, *rest = (self.on_screen(pane, point) for point in points)
        self.page.mouse.move(*first)
        self.page.mouse.down(button=button)
        for position in rest:
            self.page.mouse.move(*position)
        if release:
            self.page.mouse.up(button=button)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def set_brush(self, diameter: float) -> None:
        self.page.get_by_label("Brush diameter").fill(str(diameter))
        self.press("Enter")

    def save(self) -> str:
        self.page.evaluate("volseg.store.toast = null")
        self.press("Control+s")
        return self.page.get_by_role("alert").filter(has_text="Saved").inner_text()
