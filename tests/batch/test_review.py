"""The review page in Chromium, and the way from it to a corrected case."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium
from benchmarks.review import made_outcomes, open_page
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
