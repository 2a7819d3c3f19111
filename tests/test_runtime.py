import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import volseg as vs
from volseg import cgroups, memory, parallel
from volseg.parallel import map_ranges, map_threads
from volseg.progress import Observer, note, observed_by, stage


def python(code, folder=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=folder, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


def test_help_imports_nothing_heavy():
    code = "import sys, atexit; from volseg.cli.app import main; atexit.register(lambda: print(*sys.modules))"
    imported = set(python(f"{code}; main(['--help'])").stdout.split())
    assert "typer" in imported
    assert not imported & {"numba", "numpy", "vtkmodules", "SimpleITK"}


def test_every_public_name_loads():
    assert all(getattr(vs, name).__name__ == name for name in vs.__all__ if name != "methods")


KERNEL = "from volseg.compiled import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL)
    first, second = (python("import sample; print(sample.double(21))", tmp_path) for _ in range(2))
    assert first.stdout == second.stdout == "42\n"
    assert "Compiling" in first.stderr
    assert not second.stderr


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL)
    # Permissions do not stop root, but a file in place of a folder does.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert python("import sample; print(sample.double(21))", tmp_path, **homes).stdout == "42\n"


def test_a_kernel_follows_a_constant_that_it_takes_from_two_files_away(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "middle.py").write_text("from sample import limits\nFLOOR = limits.FLOOR\n")
    (package / "top.py").write_text(
        "from sample.middle import (\n    FLOOR,\n)\n" + KERNEL.replace("2 * x", "FLOOR * x")
    )
    for floor in (2, 30):
        (package / "limits.py").write_text(f"FLOOR = {floor}\n")
        assert python("from sample.top import double; print(double(1))", tmp_path).stdout == f"{floor}\n"


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_replaced(tmp_path, ending):
    (tmp_path / "sample.py").write_text(KERNEL)
    run = partial(python, "import sample; print(sample.double(21))", tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
    run()
    (damaged,) = tmp_path.rglob(f"*.{ending}")
    damaged.write_bytes(damaged.read_bytes()[:20])
    assert run().stdout == "42\n"
    assert not run().stderr


def test_kernels_run_when_the_caches_disk_is_full(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    done = python(f"{limit}; import sample; print(sample.double(21))", tmp_path)
    assert done.stdout == "42\n"
    assert "cannot be kept" in done.stderr


@pytest.mark.parametrize("threads", [1, 3])
def test_ranges_cover_everything_once_in_order(threads):
    with vs.use_threads(threads):
        parts = map_ranges(range, 101)
    assert [number for part in parts for number in part] == list(range(101))


def test_threads_run_together_and_report_to_the_observer():
    together = threading.Barrier(2, timeout=60)

    def work(name):
        together.wait()
        note(name)

    with vs.use_threads(2), observed_by(Observer()) as observer, stage("outer"), stage("inner"):
        map_threads(work, ["a", "b"])
    assert sorted(observer.notes) == ["a", "b"]
    assert list(observer.seconds) == ["outer"]


def test_the_first_items_error_is_raised_and_no_more_items_start():
    second_has_failed, started = threading.Event(), []

    def fail(item):
        started.append(item)
        if item == 0:
            second_has_failed.wait(60)
        second_has_failed.set()
        raise ValueError(f"item {item}")

    with vs.use_threads(2), pytest.raises(ValueError, match="item 0"):
        map_threads(fail, range(50))
    assert sorted(started) == [0, 1]


def test_ctrl_c_waits_for_the_item_that_another_thread_has_in_hand():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    together, finished = threading.Barrier(2, timeout=60), threading.Event()

    def work(_):
        together.wait()
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.1)  # Lets the caller run out of items.
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)
            finished.set()

    with vs.use_threads(2), pytest.raises(KeyboardInterrupt):
        map_threads(work, range(2))
    assert finished.is_set()


def test_a_job_ends_while_other_jobs_hold_every_thread():
    all_held, released = threading.Barrier(5, timeout=60), threading.Event()

    def hold(_):
        all_held.wait()
        return released.wait(60)

    def hold_two_threads():
        with vs.use_threads(2):
            return map_threads(hold, range(2))

    with ThreadPoolExecutor(2) as others, vs.use_threads(2):
        holders = [others.submit(hold_two_threads) for _ in range(2)]
        all_held.wait()
        assert map_threads(abs, [-1, -2, -3]) == [1, 2, 3]
        released.set()
        assert [holder.result() for holder in holders] == [[True, True]] * 2


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, folder, limit, used):
    (tmp_path / "cgroup").write_text(f"{line}\n")
    (tmp_path / folder).mkdir()
    (tmp_path / folder / limit).write_text("500000000\n")
    (tmp_path / folder / "memory.stat").write_text(f"{used} 100000000\nfile 300000000\n")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_OWN", tmp_path / "cgroup")
    memory.require_memory(3e8, "The job", "Crop.")
    with pytest.raises(
        vs.TooLargeError, match=r"The job needs about 0.5 GB of memory, and 0.4 GB is free. Crop."
    ):
        memory.require_memory(5e8, "The job", "Crop.")


@pytest.mark.parametrize(
    ("line", "files", "threads"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "3:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_threads(tmp_path, monkeypatch, line, files, threads):
    for name, text in {"cgroup": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_OWN", tmp_path / "cgroup")
    monkeypatch.setattr(parallel, "cpu_quotas", cgroups.cpu_quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.thread_count() == threads
