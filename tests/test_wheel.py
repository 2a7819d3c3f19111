"""The wheel must hold all that an editable install finds in the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
INSTALLED_AS = {"volseg": "volseg", "viewer": "volseg/viewer", "data": "volseg/data"}


def test_the_wheel_holds_every_module_and_data_file_under_volseg(tmp_path):
    expected = set()
    for folder, package in INSTALLED_AS.items():
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        files = (path for path in (tmp_path / folder).rglob("*") if path.is_file())
        expected |= {f"{package}/{path.relative_to(tmp_path / folder).as_posix()}" for path in files}
    for path in [ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")]:
        shutil.copy(path, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    done = subprocess.run([sys.executable, "-c", build], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
