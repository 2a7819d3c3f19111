import json
import shutil
from pathlib import Path

from volseg.batch.cases import read_cases
from volseg.batch.work import Plan, run_case, survey_case


def test_results_of_release_0_1_1_open(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("release_0_1_1"), tmp_path / "study")
    before = json.loads((folder / "results/p1/report.json").read_text())
    (case,) = read_cases(folder / "cases.csv", folder / "results")
    outcome = survey_case(case, 1)
    outcome = run_case(outcome, 1) if isinstance(outcome, Plan) else outcome
    assert outcome.measurements == before["measurements"]
