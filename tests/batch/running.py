"""A batch without its cluster, and what it wrote."""

import csv
import json
import re
from pathlib import Path

from volseg.batch.cases import read_cases
from volseg.batch.summary import write_summary
from volseg.batch.work import Plan, run_case, survey_case


def run_table(text=None, table=Path("cases.csv"), output=Path("results")):
    """The outcomes by name. A case that fails raises."""
    if text is not None:
        table.write_text(text)
    outcomes = []
    for case in read_cases(table, output):
        assert case.problem is None
        plan = survey_case(case, 1)
        outcomes.append(run_case(plan, 1) if isinstance(plan, Plan) else plan)
    return {outcome.case.name: outcome for outcome in write_summary(output, outcomes)}


def measurements(folder):
    with (folder / "measurements.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def page_data(folder):
    return json.loads(re.search(r'json">(.*)</script>', (folder / "index.html").read_text())[1])
