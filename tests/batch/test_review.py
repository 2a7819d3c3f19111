"""The review page in Chromium, and the way from it to a corrected case."""

import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

import volseg as vs
from benchmarks.browser import EditorPage, chromium, editor_process
from benchmarks.phantoms import write_cohort
from benchmarks.review import made_outcomes, open_page
from tests.batch.running import measurements, run_table
from volseg.batch.cases import Case
from volseg.batch.editing import cases_to_edit, command_for
from volseg.batch.outcome import Outcome
from volseg.batch.summary import write_summary

MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not installed")
    with chromium() as launched:
        yield launched


def names(page):
    return page.locator("#cases td button").all_text_contents()


@pytest.mark.parametrize(
    ("with_truth", "reason"), [(True, "low Dice 0.28"), (False, "liver: unusual volume")]
)
def test_the_one_bad_case_among_200_is_on_the_first_screen(browser, tmp_path, with_truth, reason):
    write_summary(tmp_path, made_outcomes(tmp_path, 200, 137, with_truth))
    page = open_page(browser, tmp_path)
    expect(page.locator("h1")).to_have_text("200 cases, none failed, 1 flagged")
    row = page.locator("#cases tbody tr").first
    for part in (row.get_by_role("button", name="case137"), row.get_by_text(reason), row.locator("img")):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("img", name="volume ml of each case")).to_be_in_viewport(ratio=1)
    expect(page.locator("#cases tbody tr").nth(9)).to_be_in_viewport()
    assert page.faults == []


def test_sorting_filtering_scrolling_and_enlarging(browser, tmp_path):
    outcomes = made_outcomes(tmp_path, 200, 137)
    write_summary(tmp_path, outcomes)
    page = open_page(browser, tmp_path)
    volumes = {outcome.case.name: outcome.measurements[0]["volume_ml"] for outcome in outcomes}
    for extreme in (min, max):
        page.get_by_role("button", name="volume ml").click()
        assert volumes[names(page)[0]] == extreme(volumes.values())
    page.get_by_role("img", name="dice of each case").click(position={"x": 4, "y": 18})
    expect(page.locator("h2")).to_have_text("case137")
    page.keyboard.press("Escape")

    for text, expected in [("Dice < 0.5", ["case137"]), ("unusual", ["case137"]), ("case199", ["case199"])]:
        page.get_by_label("Filter").clear()
        page.keyboard.type(text)
        assert names(page) == expected
    page.locator("#cases img").click()  # Its picture comes from its folder.
    page.wait_for_function("() => document.querySelector('dialog img').naturalWidth > 1000")
    page.locator("dialog img").click()
    assert page.locator("dialog img").bounding_box()["width"] > 2000
    page.keyboard.press("Escape")

    page.get_by_label("Filter").fill("")
    for count in (120, 180, 200):
        page.locator("#cases tbody tr").last.scroll_into_view_if_needed()
        expect(page.locator("#cases tbody tr")).to_have_count(count)
    assert page.faults == []


def test_failures_come_first_and_names_stay_text(browser, tmp_path):
    outcomes = made_outcomes(tmp_path, 8, 3)
    outcomes[1] = replace(
        outcomes[1], measurements=[outcomes[1].measurements[0] | {"name": MARKUP}], notes=[MARKUP]
    )
    outcomes.append(Outcome(Case(MARKUP, tmp_path, problem=MARKUP), "failed", error=MARKUP))
    write_summary(tmp_path, outcomes)
    page = open_page(browser, tmp_path)
    assert names(page)[:3] == [MARKUP, "case3", "case1"]
    page.get_by_role("button", name="case1").click()
    expect(page.locator("dialog").get_by_text(MARKUP, exact=True)).to_have_count(2)
    assert (page.locator("img[src=x]").count(), page.faults) == (0, [])

    assert [case.name for case in cases_to_edit(tmp_path)] == ["case3", "case1"]
    assert [case.name for case in cases_to_edit(tmp_path / "case5")] == ["case5", "case3", "case1"]
    assert cases_to_edit(tmp_path / "dicom") == cases_to_edit(tmp_path / "index.html") == []


@pytest.mark.skipif(os.name == "nt", reason="it runs a POSIX shell")
def test_a_name_stays_one_word_of_the_command():
    folder = Path("/results/it's $(echo a) `echo b`; & !c")
    command = command_for(Case(folder.name, folder, {"image": folder}))
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True).stdout
    assert words.splitlines() == ["volseg", "edit", str(folder)]


def test_flagged_cases_are_corrected_in_the_editor_and_measured_by_the_next_run(browser, tmp_path):
    table, results = write_cohort(tmp_path, 5), tmp_path / "Jo's results"
    for number in (1, 3):  # A background stroke slips into the liver.
        seeds = vs.read_labels(path := tmp_path / f"inputs/seeds{number}.nii.gz")
        seeds.array[12, 17:31, 10:18] = seeds.array[9:15, 24, 10:18] = 3
        vs.write_labels(path, seeds)

    def files():
        return {path: path.stat().st_mtime_ns for path in results.glob("*/*")}

    before = run_table(None, table, results)
    first, second, *others = before
    assert {first, second} == {"case1", "case3"}
    stamps, page = files(), open_page(browser, results)
    _, verb, folder = shlex.split(page.locator("#cases code").first.text_content())
    assert verb == "edit"
    with editor_process(folder, folder=tmp_path) as (_, report):
        editor = EditorPage(browser, report["url"], (1366, 768))
        expect(editor.page.get_by_text(before[first].reasons[0])).to_be_visible()
        editor.drag(0, (20, 13), (24, 12), (28, 13))
        editor.settle()
        editor.page.get_by_role("button", name="Next flagged case").click()
        expect(editor.page.get_by_text(before[second].reasons[0])).to_be_visible(timeout=60_000)

    after = run_table(None, table, results)
    assert {name: (each.status, each.corrected) for name, each in after.items()} == {
        first: ("done", ["labels"]),
        **dict.fromkeys([second, *others], ("skipped", [])),
    }
    assert {path.parent.name for path, stamp in stamps.items() if files().get(path) != stamp} == {first}
    (liver, kidney), (old_liver, old_kidney) = after[first].measurements, before[first].measurements
    assert liver["dice"] > old_liver["dice"] + 0.05
    assert (kidney["name"], kidney["voxels"]) == ("kidney", old_kidney["voxels"])
    saved = vs.read_labels(results / first / "labels.nii.gz").counts[1]
    row = next(row for row in measurements(results) if row["case"] == first)
    assert (row["voxels"], row["corrected"]) == (str(saved), "labels")
    page.reload()
    page.get_by_label("Show").select_option("corrected")
    page.get_by_label("Label").select_option("liver")
    expect(page.locator("#cases tbody tr")).to_contain_text([f"{first}labels corrected"])
    expect(page.get_by_role("cell", name=f"{saved:,}", exact=True)).to_be_attached()
