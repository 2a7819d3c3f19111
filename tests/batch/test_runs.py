"""Whole batches, on a local cluster and on a real scheduler with two workers, all on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import SimpleITK as sitk

from benchmarks.phantoms import write_cohort
from tests.batch.running import measurements, page_data
from volseg.batch.cases import read_cases
from volseg.batch.work import Plan, run_case, survey_case
from volseg.blocks.cluster import local_cluster
from volseg.io.views import write_views
from volseg.reconstruct.synthetic import make_scene

BIN = Path(sys.executable).parent
DASK = [sys.executable, "-m", "dask"]
CASES = 10
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run_serially(table, output):
    for case in read_cases(table, output):
        if isinstance(plan := survey_case(case, 1), Plan):
            run_case(plan, 1)
            yield case.name


def results_in(folder):
    """Every file but the reports, which hold times."""
    files = (path for path in folder.glob("*/**/*") if path.is_file() and path.name != "report.json")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """A table, beside which "serial" holds the results of a plain loop."""
    table = write_cohort(tmp_path_factory.mktemp("cohort"), CASES)
    assert len(list(run_serially(table, table.parent / "serial"))) == CASES
    return table


@dataclass
class Dask:
    address: str
    processes: list

    def add_worker(self):
        command = [*DASK, "worker", self.address, "--nthreads", "1", "--no-nanny", *ON_LOOPBACK]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    def wait_for_two_workers(self):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    command = [*DASK, "scheduler", "--port", "0", "--scheduler-file", file, *ON_LOOPBACK]
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL)]
    try:
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("\n}"))
        cluster = Dask(json.loads(file.read_text())["address"], processes)
        cluster.add_worker()
        cluster.add_worker()
        yield cluster
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_after_a_worker_and_then_the_client_are_killed_a_rerun_equals_a_serial_run(
    cohort, dask, tmp_path, volseg_cli
):
    def finished():
        return len(list(tmp_path.glob("*/report.json")))

    dask.wait_for_two_workers()
    arguments = ["batch", cohort, "-o", tmp_path, "--scheduler", dask.address, "--json"]
    with subprocess.Popen([BIN / "volseg", *arguments]) as client:
        try:
            wait_until(lambda: finished() >= 2)
            dask.processes[1].kill()
            wait_until(lambda: finished() >= 5)
        finally:
            client.kill()
    assert 5 <= finished() < CASES
    dask.add_worker()

    report = volseg_cli(*arguments).report
    assert report["skipped"] >= 5
    assert report["done"] + report["skipped"] == CASES
    assert results_in(tmp_path) == results_in(cohort.parent / "serial")
    rows = measurements(tmp_path)
    assert [(row["case"], row["name"]) for row in rows] == [
        (f"case{n}", name) for n in range(CASES) for name in ("liver", "kidney")
    ]
    assert min(float(row["dice"]) for row in rows) > 0.9


def test_bad_cases_are_reported_and_the_rest_finish(cohort, dask, tmp_path, volseg_cli):
    write_views(tmp_path / "photos", make_scene("ball", views=8, size=(80, 60)).views)
    image, seeds = (cohort.parent / f"inputs/{name}0.nii.gz" for name in ("image", "seeds"))
    (tmp_path / "cut.nii.gz").write_bytes(image.read_bytes()[:5000])
    (tmp_path / "cases.csv").write_text(
        "case,image,seeds,views,resolution,hull_only\n"
        f"missing,none.nii.gz,{seeds}\ncut,cut.nii.gz,{seeds}\n../<script>,{image},{seeds}\n"
        f"=1+1 & co,{image},{seeds}\nball,,,photos,32,yes\n"
    )
    outcome = volseg_cli(
        "batch", tmp_path / "cases.csv", "-o", tmp_path / "out", "--scheduler", dask.address, "--json"
    )
    assert outcome.status == 1
    assert [failure["case"] for failure in json.loads(outcome.stdout)["failures"]] == [
        "missing",
        "cut",
        "../<script>",
    ]
    rows = {row["case"]: row for row in measurements(tmp_path / "out")}
    assert "does not exist" in rows["missing"]["error"]
    assert rows["'=1+1 & co"]["status"] == "ok"
    assert float(rows["ball"]["volume"]) == pytest.approx(4.19 * 50**3, rel=0.15)
    listed = page_data(tmp_path / "out")["cases"]
    assert [bool(case["thumbnail"]) for case in listed] == [False, False, False, True, True]
    assert "../<script>" not in (tmp_path / "out/index.html").read_text()


def test_only_changed_cases_run_again(cohort, tmp_path):
    folder = shutil.copytree(cohort.parent, tmp_path / "moved", copy_function=shutil.copy)
    table, output = folder / "cases.csv", folder / "serial"
    sitk.WriteImage(sitk.ReadImage(folder / "inputs/image4.nii.gz"), folder / "inputs/image4.mhd")
    table.write_text(table.read_text().replace("image4.nii.gz", "image4.mhd"))
    assert list(run_serially(table, output)) == ["case4"]

    shutil.copy2(folder / "inputs/seeds0.nii.gz", folder / "inputs/seeds1.nii.gz")
    (output / "case2/mesh.stl").unlink()
    (output / "case3/report.json").write_text("{")
    raw = folder / "inputs/image4.raw"
    raw.write_bytes(b"\0\0" + raw.read_bytes()[2:])
    table.write_text(
        table.read_text()
        .replace('"truth"', "truth,connectivity")
        .replace('truth5.nii.gz"', 'truth5.nii.gz",6')
    )
    assert list(run_serially(table, output)) == [f"case{number}" for number in range(1, 6)]


def test_the_local_cluster_stays_on_loopback_and_outlives_a_task_that_kills_its_worker(tmp_path):
    def task(item, threads):
        first_time = not (tmp_path / item).exists()
        (tmp_path / item).touch()
        if item == "always" or (item == "once" and first_time):
            os._exit(1)
        return item, threads

    before = set(psutil.Process().children(recursive=True))
    listening_before = set(psutil.Process().net_connections())
    with local_cluster(workers=2, threads=4, memory=1e9) as cluster:
        started = set(psutil.Process().children(recursive=True)) - before
        sockets = {socket for process in (psutil.Process(), *started) for socket in process.net_connections()}
        assert {socket.laddr.ip for socket in sockets - listening_before if socket.status == "LISTEN"} == {
            "127.0.0.1"
        }
        results = dict(cluster.map(task, ["fine", "once", "always"], [0, 0, 0]))
    assert (results[0], results[1]) == (("fine", 2), ("once", 2))
    assert "worker died" in str(results[2])
    left = set(psutil.Process().children(recursive=True)) - before
    assert [process for process in left if "spawn_main" in " ".join(process.cmdline())] == []


def test_a_wrong_scheduler_address_is_refused(cohort, tmp_path, volseg_cli):
    outcome = volseg_cli("batch", cohort, "-o", tmp_path, "--scheduler", "nonsense://127.0.0.1")
    assert outcome.status == 2
    assert "Cannot reach a Dask scheduler" in outcome.stderr
