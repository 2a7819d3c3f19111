"""The classic methods beside their peers, and at full size.

python -m benchmarks.bench_methods [grabcut] [chan_vese] [live_wire] [scan] [photo]

It needs the GrabCut photographs (photos/) and the abdominal CT with its liver seeds (medical/).
"""

import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from typing import Any

import cv2
import numpy as np
from skimage import segmentation

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_volseg, timed
from volseg import methods
from volseg.io.pictures import read_picture
from volseg.metrics import dice

Cases = dict[str, tuple[str, Callable[[], Any]]]

CT = DATA / "medical/labelled/ct_abdomen_ircad17"


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float((first & second).sum() / (first | second).sum())


def _opencv_grabcut(image: np.ndarray, box: list[int]) -> np.ndarray:
    cv2.setRNGSeed(0)
    mask, rectangle = np.zeros(image.shape[:2], np.uint8), (box[0], box[1], box[2] - box[0], box[3] - box[1])
    cv2.grabCut(image, mask, rectangle, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_RECT)
    return mask % 2 == 1


def _our_grabcut(image: np.ndarray, box: list[int], appearance: str) -> np.ndarray:
    return methods.grabcut(image, box, appearance=appearance).labels.array[0] > 0


def grabcut() -> None:
    ways = {name: partial(_our_grabcut, appearance=name) for name in ("mixture", "histogram")}
    ways["OpenCV"] = _opencv_grabcut
    rows: list[dict[str, Any]] = []
    for folder in sorted(path.parent for path in (DATA / "photos").glob("*/box.txt")):
        image, truth = read_picture(folder / "image.jpg"), read_picture(folder / "truth.png") > 127
        box = [int(word) for word in (folder / "box.txt").read_text().split()]
        for way in () if rows else ways.values():  # Each has one untimed run.
            way(image, box)
        rows.append({"photograph": folder.name})
        for name, way in ways.items():
            found, seconds = timed(partial(way, image, box))
            rows[-1] |= {f"{name} IoU": _overlap(found, truth), f"{name} s": seconds}
    means = {column: float(np.mean([row[column] for row in rows])) for column in list(rows[0])[1:]}
    print_table("GrabCut from the box", [*rows, {"photograph": "mean", **means}])
    print_target("GrabCut's mean IoU", means["mixture IoU"], at_least=0.9)
    print_target("GrabCut's speed over OpenCV", means["OpenCV s"] / means["mixture s"], at_least=2)


def chan_vese() -> None:
    rows, warm_up = [], np.eye(40)
    methods.chan_vese(warm_up)
    segmentation.chan_vese(warm_up)
    for name, noise in (("teddy", 0.3), ("bush", 0.5), ("banana1", 1.0)):
        truth = read_picture(DATA / "photos" / name / "truth.png") > 127
        image = truth + np.random.default_rng(0).normal(0, noise, truth.shape)
        ours, our_seconds = timed(partial(methods.chan_vese, image))
        # The peer gets the best of three smoothness weights, and either side as the object.
        tries = [timed(partial(segmentation.chan_vese, image, mu=mu)) for mu in (0.03, 0.1, 0.25)]
        score, seconds = max((max(dice(found, truth), dice(~found, truth)), spent) for found, spent in tries)
        rows.append(
            {
                "picture": f"{truth.shape[1]} x {truth.shape[0]}, noise {noise}",
                "Dice": f"{dice(ours.labels.array[0], truth):.4f}",
                "s": our_seconds,
                "scikit-image Dice": f"{score:.4f}",
                "scikit-image s": seconds,
                "speed": seconds / our_seconds,
            }
        )
    print_table("Chan-Vese on a silhouette of contrast 1", rows)
    print_target("Chan-Vese's least speed over scikit-image", min(row["speed"] for row in rows), at_least=5)
    lead = min(float(row["Dice"]) - float(row["scikit-image Dice"]) for row in rows)
    print_target("Chan-Vese's least lead in Dice", lead, at_least=0)


def live_wire() -> None:
    section, random = vs.read_volume(CT / "image.nii.gz").array[60], np.random.default_rng(0)
    methods.LiveWire(section).from_anchor((0, 0)).path_to((9, 9))
    wire, prepare = timed(partial(methods.LiveWire, section))
    clicks = [timed(partial(wire.from_anchor, anchor)) for anchor in random.integers(512, size=(5, 2))]
    moves = [
        timed(partial(anchored.path_to, to))[1]
        for anchored, _ in clicks
        for to in random.integers(512, size=(200, 2))
    ]
    row = {
        "prepare": prepare,
        "slowest click": max(spent for _, spent in clicks),
        "slowest of 1000 moves": max(moves),
    }
    print_table(
        "Live-wire on a 512 x 512 CT slice, in ms", [{name: 1000 * spent for name, spent in row.items()}]
    )
    print_target("The slowest move in ms", 1000 * max(moves), at_most=16)


def _scan_cases(large: bool) -> Cases:
    """A real CT cropped to 256^3 voxels' worth, or a tenth as many of its voxels."""
    part = np.s_[:, 68:444, 40:415] if large else np.s_[:96:2, 68:444:2, 40:415:2]
    whole = vs.read_volume(CT / "image.nii.gz")
    grid = whole.grid.crop(part)
    scan, liver = (
        vs.Volume(whole.array[part].copy(), grid),
        vs.read_labels(CT / "truth.nii.gz").array[part] > 0,
    )
    seeds = vs.read_seeds(DATA / "medical/seeds/liver_ct.nii.gz", grid)
    chances = 1 / (1 + np.exp(np.random.default_rng(0).normal(2 - 4 * liver, 2))).astype(np.float32)
    vs.write_volume("ct.nii", scan)
    vs.write_volume("chances.nii", vs.Volume(chances, grid))
    vs.write_seeds("seeds.nii", seeds)
    inside = np.argwhere(liver)[:, ::-1]
    box = [*(inside.min(axis=0) - 3).tolist(), *(inside.max(axis=0) + 3).tolist()]
    ct = "segment ct.nii -o out.nii"
    return {
        "boykov-jolly": (
            f"{ct} --method boykov-jolly --seeds seeds.nii",
            partial(methods.boykov_jolly, scan, seeds),
        ),
        "threshold": (f"{ct} --threshold bone", partial(methods.threshold, scan, "bone")),
        "probability": (
            "segment chances.nii -o out.nii --method probability",
            partial(methods.clean_probabilities, chances),
        ),
        "kmeans": (f"{ct} --method kmeans --regions 3", partial(methods.kmeans, scan, 3)),
        "grabcut": (f"{ct} --box={','.join(map(str, box))}", partial(methods.grabcut, scan, box)),
        "chan-vese": (f"{ct} --method chan-vese", partial(methods.chan_vese, scan)),
    }


def _photo_cases(large: bool) -> Cases:
    """A real photograph enlarged to 12 or 1.2 megapixels, with fresh sensor noise."""
    width, height = size = (4000, 3000) if large else (1265, 949)
    folder, random = DATA / "photos/llama", np.random.default_rng(0)
    small, mask = read_picture(folder / "image.jpg"), read_picture(folder / "truth.png")
    clean = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
    empty = cv2.resize(cv2.inpaint(small, mask, 3, cv2.INPAINT_TELEA), size, interpolation=cv2.INTER_CUBIC)
    photo, empty = (
        (each + 3 * random.standard_normal(each.shape, np.float32)).clip(0, 255).astype(np.uint8)
        for each in (clean, empty)
    )
    scale = np.divide(size, small.shape[1::-1])
    box = (np.loadtxt(folder / "box.txt") * np.tile(scale, 2)).astype(int).tolist()
    outline = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0]
    points = (outline[:: len(outline) // 12] * scale).astype(int)
    halves, offset = (
        (photo[:, : width * 5 // 8], np.roll(empty, 9, axis=0)[:, width * 3 // 8 :]),
        width * 3 // 8,
    )
    # A window that sways over the photograph: 50 frames with as many pixels in all.
    sway = (height / 40 * (1 + np.sin(np.arange(50) / 5.3))).astype(int)
    video = np.stack([photo[step : step + height // 7, step // 2 : step // 2 + width // 7] for step in sway])
    for name, image in {
        "photo": photo,
        "empty": empty,
        "left": halves[0],
        "right": halves[1],
        "video": video,
    }.items():
        vs.write_volume(f"{name}.tif", image)
    start = "segment photo.tif -o out.tif"
    return {
        "subtract": (f"{start} --reference empty.tif", partial(methods.subtract_background, photo, empty)),
        "grabcut": (f"{start} --box {','.join(map(str, box))}", partial(methods.grabcut, photo, box)),
        "label-costs": (f"{start} --method label-costs", partial(methods.describe_regions, photo)),
        "kernel-cut": (f"{start} --method kernel-cut", partial(methods.kernel_cut, photo)),
        "live-wire": (
            f"{start} --points {','.join(map(str, points.ravel()))}",
            partial(methods.trace_outline, photo, points[:, ::-1]),
        ),
        "seam": (
            f"seam left.tif right.tif -o out.tif --offset {offset},0",
            partial(methods.join_images, *halves, (0, offset)),
        ),
        "loop": ("loop video.tif -o out.tif", partial(methods.loop_video, video)),
    }


def _at_both_sizes(title: str, make_cases: Callable[[bool], Cases]) -> None:
    rows: dict[str, dict[str, Any]] = {}
    for large, size in ((False, "tenth"), (True, "full")):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, (line, function) in make_cases(large).items():
                row = rows.setdefault(name, {"method": name})
                row[f"{size}: Python s"] = timed(function, repeats=1 if large else 2)[1]
                run = run_volseg(*line.split())
                row |= {f"{size}: command s": run.seconds, f"{size}: GB": run.peak_gb}
    print_table(title, list(rows.values()))


if __name__ == "__main__":
    run_parts(
        grabcut=grabcut,
        chan_vese=chan_vese,
        live_wire=live_wire,
        scan=partial(_at_both_sizes, "A CT of 16.8 million voxels", _scan_cases),
        photo=partial(_at_both_sizes, "A photograph of 12 megapixels", _photo_cases),
    )
