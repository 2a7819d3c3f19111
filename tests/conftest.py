import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from volseg.cli.app import main

settings.register_profile("volseg", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("volseg")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Workers send their captured output as UTF-8, which some of the tests' file names are not."""
    report = yield
    report.sections = [(title, text.encode(errors="replace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of real scans and photographs beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real data sets in ../shared/data are not distributed with volseg")
    return folder


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def report(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def volseg_cli(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
