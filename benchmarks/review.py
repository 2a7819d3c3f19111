"""A large cohort's review page, without running its cuts. The page's tests and its benchmark share it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import volseg as vs
from benchmarks.phantoms import make_phantom
from volseg.batch.cases import PREVIEW_FILE, Case
from volseg.batch.outcome import Outcome
from volseg.io.pictures import write_picture
from volseg.labels.measure import measure_regions
from volseg.preview import draw_preview

_PHANTOMS = 40


def made_outcomes(folder: Path, count: int, bad: int, with_truth: bool = True) -> list[Outcome]:
    """Measured phantoms, which repeat. Case number `bad` has a sixth of its liver, for a Dice of 0.29."""

    def measured(seed: int, is_bad: bool) -> list[dict[str, Any]]:
        scan, _, truth = make_phantom(seed)
        array = np.roll(truth.array, seed % 3, axis=1)
        if is_bad:
            liver = np.flatnonzero(array == 1)
            array.flat[liver[len(liver) // 6 :]] = 0
        rows = measure_regions(labels := replace(truth, array=array), scan)
        if is_bad or seed == 0:
            write_picture(
                folder / f"{is_bad}.jpg", draw_preview(scan, labels, truth=truth if with_truth else None)
            )
        scores = vs.compare_labels(labels, truth) if with_truth else [{}, {}]
        return [row | score for row, score in zip(rows, scores, strict=True)]

    usual, outcomes = [measured(seed, False) for seed in range(_PHANTOMS)], []
    for number in range(count):
        case = Case(f"case{number}", folder / f"case{number}", {"image": folder / "ct.nii.gz"})
        outcomes.append(
            Outcome(case, "done", measured(0, True) if number == bad else usual[number % _PHANTOMS])
        )
        case.folder.mkdir()
        (case.folder / PREVIEW_FILE).hardlink_to(folder / f"{number == bad}.jpg")
    return outcomes


def open_page(browser: Any, folder: Path) -> Any:
    """The page on a small laptop's screen. Its `faults` gather script errors and requests to a network."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on(
        "request", lambda asked: asked.url.startswith(("file:", "data:")) or page.faults.append(asked.url)
    )
    page.goto((folder / "index.html").resolve().as_uri())
    page.wait_for_selector("#cases tbody tr")
    return page
