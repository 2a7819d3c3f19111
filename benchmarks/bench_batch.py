"""The throughput of `volseg batch` on one worker and on two, and its cost beside a plain loop.

The part `page` times the review page in Chromium. Needs no data.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.browser import chromium
from benchmarks.measure import print_table, print_target, run_parts, run_process, run_volseg, timed
from benchmarks.phantoms import write_cohort
from benchmarks.review import made_outcomes, open_page
from volseg.batch.summary import write_summary

CASES = 100
PAGE_CASES = 5000
SHAPE = (32, 64, 64)

PLAIN_LOOP = """
import sys
from pathlib import Path
from volseg.batch.cases import read_cases
from volseg.batch.work import run_case, survey_case
for case in read_cases(Path(sys.argv[1]), Path(sys.argv[2])):
    run_case(survey_case(case, 1), 1)
"""


def batch_row(name, table, output, workers):
    run = run_volseg("batch", table, "-o", output, "--workers", workers, "--threads", workers, "--json")
    return {
        "run": name,
        "cases run": run.report["done"],
        "whole command, s": run.seconds,
        "running cases, s": run.report["seconds"]["run cases"],
        "largest process, GB": run.peak_gb,
    }


def throughput():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        few, table = write_cohort(folder / "few", CASES // 10, SHAPE), write_cohort(folder, CASES, SHAPE)
        loop = run_process(
            sys.executable, "-c", PLAIN_LOOP, few, folder / "loop"
        )  # It also compiles the kernels.
        rows = [
            batch_row("1 worker", table, folder / "one", 1),
            batch_row("2 workers", table, folder / "two", 2),
            batch_row("2 workers, again", table, folder / "two", 2),
            batch_row("2 workers, a tenth of the cases", few, folder / "tenth", 2),
            {
                "run": "one thread without Dask, a tenth",
                "cases run": CASES // 10,
                "whole command, s": loop.seconds,
            },
        ]
    print_table(
        f"{CASES} synthetic scans of {' x '.join(map(str, SHAPE[::-1]))} voxels, one thread a worker", rows
    )
    for column in ("whole command, s", "running cases, s"):
        print_target(f"two workers over one ({column[:-3]})", rows[0][column] / rows[1][column], at_least=1.7)


def page():
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        folder = Path(name)
        outcomes = made_outcomes(folder, PAGE_CASES, bad=137)
        writing = timed(lambda: write_summary(folder, outcomes))[1]

        def painted(tab):
            tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            return tab

        browser.new_page().close()  # The browser's own start does not count.
        runs = [timed(lambda: painted(open_page(browser, folder))) for _ in range(3)]
        tab, opening = runs[-1][0], max(seconds for _, seconds in runs)
        sort = tab.get_by_role("button", name="volume ml")
        sorting = timed(lambda: (sort.click(), painted(tab)))[1]
        megabytes = (folder / "index.html").stat().st_size / 1e6
    row = {"MB": megabytes, "summing up, s": writing, "opening, s": opening, "sorting, s": sorting}
    print_table(
        f"The review page of {PAGE_CASES:,} cases with two labels; the slowest of three openings", [row]
    )
    print_target("the time until the page shows its table, s", opening, at_most=2)


if __name__ == "__main__":
    run_parts(throughput=throughput, page=page)
