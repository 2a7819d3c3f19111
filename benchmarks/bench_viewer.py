"""How soon the editor answers a stroke and a scroll, and how soon a large mesh opens."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import volseg as vs
from benchmarks.browser import EditorPage, chromium, editor_process
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_process, run_volseg
from volseg.surface import isosurface
from volseg.viewer.planes import Planes

_STROKES = 6
_SCROLLS = 40
_EDITED = {"liver_ct": "ct_abdomen_ircad17", "brain_mr": "mr_head_1mm_colin27"}

# Both clocks run in the page, from the event to the first frame that shows the answer.
_WATCH_RELEASE = """() => {
    const { canvas } = volseg.store.panes[0], wanted = volseg.store.status.revision + 1;
    window.answered = new Promise((resolve) => canvas.addEventListener("pointerup", ({ timeStamp }) => {
        const check = () => +canvas.dataset.cutRevision >= wanted ?
            resolve(performance.now() - timeStamp) : requestAnimationFrame(check);
        check();
    }, { once: true }));
}"""
_SCROLL = """async (count) => {
    const pane = volseg.store.panes[0], times = [];
    for (let step = 0; step < count; step++) {
        const started = performance.now(), deltaY = step < count / 2 ? 100 : -100;
        pane.canvas.dispatchEvent(new WheelEvent("wheel", { deltaY }));
        do await new Promise(requestAnimationFrame); while (+pane.canvas.dataset.index !== pane.index);
        times.push(performance.now() - started);
    }
    return times;
}"""


def _corrections(truth: np.ndarray, result: np.ndarray) -> list[tuple[int, np.ndarray, bool]]:
    """On axial slices spread through the object, a short stroke where the result is most deeply wrong.

    Each is its slice, its ends, and whether it marks the object.
    """
    from scipy.ndimage import distance_transform_edt

    slices = np.flatnonzero((truth != result).any(axis=(1, 2)))
    strokes = []
    for index in np.quantile(slices, np.linspace(0.15, 0.85, _STROKES), method="nearest").tolist():
        depth = distance_transform_edt(truth[index] != result[index])
        deepest = np.unravel_index(depth.argmax(), depth.shape)
        ends = deepest + 0.5 * depth.max() * np.array([(-1, 0), (1, 0)])
        strokes.append((index, ends, bool(truth[index][deepest])))
    return strokes


def _time_editor(browser: Any, task: str, folder: Path) -> dict[str, Any]:
    case, seeds = DATA / "medical/labelled" / _EDITED[task], DATA / f"medical/seeds/{task}.nii.gz"
    scan, truth = vs.read_volume(case / "image.nii.gz"), vs.read_labels(case / "truth.nii.gz")
    result = vs.segment_volume(scan, vs.read_seeds(seeds, scan.grid)).labels
    strokes = _corrections(*(Planes(scan.grid).turn(each.array != 0) for each in (truth, result)))
    arguments = case / "image.nii.gz", "--seeds", seeds, "-o", f"{task}.nii.gz"
    with editor_process(*arguments, folder=folder) as (_, report):
        editor = EditorPage(browser, report["url"], (1360, 860))
        outlines = []
        editor.set_brush(3)
        for index, points, is_object in strokes:
            editor.press("1" if is_object else "0")
            editor.page.get_by_label("Axial slice").fill(str(index))
            editor.rest()
            editor.page.evaluate(_WATCH_RELEASE)
            editor.drag(0, *points)
            outlines.append(editor.page.evaluate("answered") / 1000)
        editor.rest()
        scrolls = editor.page.evaluate(_SCROLL, _SCROLLS)
        editor.page.close()
    return {
        "task": task,
        "voxels": " x ".join(map(str, truth.grid.shape[::-1])),
        "release to outline, median s": float(np.median(outlines)),
        "slowest s": max(outlines),
        "a slice, median ms": float(np.median(scrolls)),
        "90th percentile ms": float(np.percentile(scrolls, 90)),
    }


def bench_editor(folder: Path) -> None:
    with chromium() as browser:
        rows = [_time_editor(browser, task, folder) for task in _EDITED]
    print_table("The editor in Chromium, which shares the two cores", rows)
    print_target("liver_ct, release to outline, s", rows[0]["release to outline, median s"], at_most=0.5)
    print_target("liver_ct, a slice, ms", rows[0]["a slice, median ms"], at_most=50)


def _bumpy_ball(triangles: int) -> vs.Mesh:
    radius = np.sqrt(triangles / 39)
    along = np.linspace(-1.1, 1.1, round(2.2 * radius), dtype=np.float32)
    z, y, x = np.meshgrid(along, along, along, indexing="ij", sparse=True)
    field = 1 - np.sqrt(x * x + y * y + z * z) + 0.04 * np.sin(14 * x) * np.sin(14 * y) * np.sin(14 * z)
    return isosurface(field, vs.Grid.regular(field.shape))


def bench_meshes(folder: Path) -> None:
    rows, picture = [], folder / "scene.png"
    script = "import sys, volseg.viewer; volseg.viewer.show(sys.argv[1], screenshot=sys.argv[2])"
    for triangles, ending in ((100_000, "ply"), (1_000_000, "ply"), (1_000_000, "stl")):
        mesh, path = _bumpy_ball(triangles), folder / f"ball.{ending}"
        vs.write_mesh(path, mesh)
        command = min(
            (run_volseg("view", path, "--screenshot", picture) for _ in range(2)), key=lambda run: run.seconds
        )
        library = run_process(sys.executable, "-P", "-c", script, path, picture)
        row = {"file": ending, "triangles": f"{len(mesh.faces):,}", "volseg view s": command.seconds}
        rows.append(row | {"show() s": library.seconds, "peak GB": command.peak_gb})
    print_table("From the command to a saved picture, with software OpenGL", rows)
    print_target("a million triangles, s", max(row["volseg view s"] for row in rows), at_most=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_parts(editor=partial(bench_editor, Path(scratch)), meshes=partial(bench_meshes, Path(scratch)))
