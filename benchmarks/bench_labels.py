"""Clean-up and measurements of labels, beside the calls that a user would make on the whole image.

Parts: `steps` and `measure` are timed, on 512 x 512 x 300 voxels; `skull` and `editor` count pieces. `steps`
needs medical/labelled/ct_abdomen_ircad17, and the last two medical/formats/dicom_tilt_uneven_spacing.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_volseg, timed
from volseg import clean_labels, measure_regions
from volseg.parallel import thread_count

HEAD = DATA / "medical/formats/dicom_tilt_uneven_spacing"
GRID = vs.Grid.regular((300, 512, 512), (1.0, 0.75, 0.75))


def _stretched(name: str) -> np.ndarray:
    array = vs.read_volume(DATA / "medical/labelled/ct_abdomen_ircad17" / name).array
    return array[np.arange(300) * len(array) // 300]


def _ball(mm: float) -> list[int]:
    return np.rint(mm / GRID.spacing[::-1]).astype(int).tolist()


def _by_size(image: sitk.Image, least: int = 0) -> sitk.Image:
    return sitk.RelabelComponent(sitk.ConnectedComponent(image), least)


def steps() -> None:
    """Thresholded bone: hundreds of pieces, spread over the whole image."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count())
    bone, other = (
        vs.LabelMap(_stretched("image.nii.gz") > 200, GRID),
        vs.LabelMap(_stretched("truth.nii.gz"), GRID),
    )
    spine = clean_labels(bone, largest=True).array
    image, mask, point = bone.to_sitk(), other.to_sitk(), np.argwhere(spine[150])[0].tolist()
    speck = np.argwhere(bone.array[150] > spine[150])[0].tolist()
    cases = {
        "largest": ({"largest": True}, lambda: _by_size(image) == 1),
        "islands": ({"min_island": 100}, lambda: _by_size(image, 178) > 0),
        "piece at a point, the largest": (
            {"keep_at": [150, *point]},
            lambda: sitk.ConnectedThreshold(image, [(*point[::-1], 150)], 1, 1),
        ),
        "piece at a point, a small one": (
            {"keep_at": [150, *speck]},
            lambda: sitk.ConnectedThreshold(image, [(*speck[::-1], 150)], 1, 1),
        ),
        "fill holes": ({"fill_holes": True}, lambda: sitk.BinaryFillhole(image)),
        "grow 3 mm": ({"grow": 3}, lambda: sitk.BinaryDilate(image, _ball(3))),
        "shrink 3 mm": ({"shrink": 3}, lambda: sitk.BinaryErode(image, _ball(3))),
        "close 4 mm": ({"close": 4}, lambda: sitk.BinaryMorphologicalClosing(image, _ball(2))),
        "smooth 3 mm": ({"smooth": 3}, lambda: sitk.SmoothingRecursiveGaussian(image, 1.5) > 0.5),
        "hollow 2 mm": ({"hollow": 2}, lambda: image - sitk.BinaryErode(image, _ball(2))),
        "union": ({"union": other}, lambda: sitk.Or(image, mask)),
        "intersect": ({"intersect": other}, lambda: sitk.And(image, mask)),
        "subtract": ({"subtract": other}, lambda: sitk.MaskNegated(image, mask)),
        "crop": ({"crop": np.s_[50:250, 50:450, 50:450]}, lambda: image[50:450, 50:450, 50:250]),
    }
    rows = []
    for name, (options, peer) in cases.items():
        clean_labels(bone, **options)  # Loads the kernels.
        repeats = 5 if name in list(cases)[-4:] or "point" in name else 1
        ours, theirs = timed(partial(clean_labels, bone, **options), repeats)[1], timed(peer, repeats)[1]
        rows.append({"step": name, "volseg, s": ours, "SimpleITK, s": theirs, "ratio": theirs / ours})
    print_table("Clean-up steps", rows)
    for row in rows:
        print_target(f"the speed-up of {row['step']}", row["ratio"], at_least=2)


def measure() -> None:
    """100 lumpy labels, which fill an eighth of the scan."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count())
    random, array = np.random.default_rng(0), np.zeros(GRID.shape, np.uint8)
    offsets = np.moveaxis(np.indices((75, 102, 102)), 0, 3) / (37.5, 51, 51) - 1
    for value, (z, y, x) in enumerate(np.ndindex(4, 5, 5), 1):
        lumps = ndimage.zoom(random.normal(0, 0.06, (5, 6, 6)), (15, 17, 17), order=1)
        inside = np.linalg.norm(offsets / random.uniform(0.4, 0.85, 3), axis=3) + lumps < 1
        array[75 * z :, 102 * y :, 102 * x :][:75, :102, :102] = value * inside
    labels, scan = vs.LabelMap(array, GRID), vs.Volume(random.integers(-200, 300, GRID.shape, np.int16), GRID)
    label_image, image = labels.to_sitk(), scan.to_sitk()
    shapes, statistics = sitk.LabelShapeStatisticsImageFilter(), sitk.LabelStatisticsImageFilter()
    measure_regions(labels, scan)
    rows, ours = timed(lambda: measure_regions(labels, scan), 2)
    _, theirs = timed(lambda: (shapes.Execute(label_image), statistics.Execute(image, label_image)), 2)
    assert np.allclose([row["mean"] for row in rows], [statistics.GetMean(row["label"]) for row in rows])
    print_table(
        "Measuring 100 labels (SimpleITK without its Feret diameter, which is off by default)",
        [{"volseg, s": ours, "SimpleITK, s": theirs, "labelled share": float(np.mean(array > 0))}],
    )
    print_target("the speed-up of measuring", theirs / ours, at_least=2)


def skull() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bone, cleaned = Path(folder, "bone.nii.gz"), Path(folder, "skull.nii.gz")
        run_volseg("segment", HEAD, "--threshold", "bone", "-o", bone)
        (row,) = run_volseg("clean", bone, "--largest", "--fill-holes", "-o", cleaned, "--json").report[
            "labels"
        ]
        counts = [ndimage.label(vs.read_labels(path).array)[1] for path in (bone, cleaned)]
    print_table("The skull", [{"pieces before": counts[0], **row}])
    print_target("the number of pieces, counted by SciPy", counts[1], at_most=1)


def editor() -> None:
    """The same skull, by clicks in Chromium."""
    from benchmarks.browser import EditorPage, chromium, editor_process

    clicks = ["Threshold", "Apply", "Keep largest piece", "Fill holes"]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        with editor_process(HEAD, folder=Path(folder)) as (_, report):
            page, rows = EditorPage(browser, report["url"], (1366, 768)), []
            for name in clicks:
                page.page.get_by_role("button", name=name, exact=True).click()
                rows.append({"click": name, "outlines, s": timed(page.settle)[1]})
            rows[-1]["then the surface, s"] = timed(page.wait_for_surface)[1]
            rows.append({"click": "Save", "outlines, s": timed(page.save)[1]})
        count = ndimage.label(vs.read_labels(Path(folder, report["labels"])).array)[1]
    print_table("The skull in the editor", rows)
    print_target("the number of actions", len(rows), at_most=9)
    print_target("the number of pieces, counted by SciPy", count, at_most=1)


if __name__ == "__main__":
    run_parts(steps=steps, measure=measure, skull=skull, editor=editor)
