"""Runs the examples of each page in order: ```python blocks, and the `volseg` lines of ```sh blocks."""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import pytest

import volseg as vs
from benchmarks.phantoms import make_phantom, write_cohort
from volseg.io.pictures import write_picture
from volseg.io.views import write_views
from volseg.reconstruct.synthetic import make_scene

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPENS_A_WINDOW = re.compile(r"^volseg (edit|view)\b|\b(show|edit)\(")


def examples(text):
    """Each example's line number, language and code."""
    for block in BLOCK.finditer(text):
        line, (language, code) = text.count("\n", 0, block.start(2)) + 1, block.groups()
        commands = re.findall(r"^(?:\S*/)?(volseg .*)", code.replace("\\\n", " "), re.MULTILINE)
        for example in [code] if language == "python" else commands:
            if "screenshot" in example or not OPENS_A_WINDOW.search(example):
                yield line, language, example


def arguments_of(command):
    words = shlex.split(command, comments=True)[1:]
    return list(itertools.takewhile(lambda word: word not in (">", "|", "&&"), words))


def write_dicom(folder, scan):
    from pydicom.dataset import Dataset
    from pydicom.uid import CTImageStorage, generate_uid

    folder.mkdir()
    shared = {
        name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    }
    shared |= dict.fromkeys(
        ("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"), ""
    )
    shared |= {
        "StudyID": "1",
        "StudyDate": "20200101",
        "StudyTime": "120000",
        "SeriesNumber": 1,
        "Modality": "CT",
    }
    shared |= {"SOPClassUID": CTImageStorage, "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    shared |= {"SliceThickness": scan.grid.spacing[0], "PixelSpacing": scan.grid.spacing[1:].tolist()}
    for index, pixels in enumerate(scan.array):
        dataset = Dataset()
        dataset.update(shared | {"InstanceNumber": index + 1})
        dataset.ImagePositionPatient = scan.grid.to_world([index, 0, 0]).tolist()
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.save_as(folder / f"{index}.dcm", enforce_file_format=True)


@pytest.fixture(scope="module")
def sample_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    scan, seeds, truth = make_phantom(shape=(32, 64, 64))
    vs.write_volume(folder / "ct.nii.gz", scan)
    vs.write_seeds(folder / "seeds.nii.gz", seeds)
    vs.write_labels(folder / "labels.nii.gz", truth)
    vs.write_labels(folder / "truth.nii.gz", truth)
    write_dicom(folder / "dicom", scan)
    write_cohort(folder, 1)
    views = make_scene(views=12, size=(160, 120)).views
    write_views(folder / "photos", views)
    write_picture(folder / "photo.png", views[4].image)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, sample_files, tmp_path, monkeypatch, volseg_cli):
    monkeypatch.chdir(shutil.copytree(sample_files, tmp_path / "work"))
    names = {}
    for line, language, code in examples(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile("\n" * (line - 1) + code, page, "exec"), names)
        else:
            outcome = volseg_cli(*arguments_of(code))
            assert outcome.status == 0, f"{page.name}, block at line {line}: {code}\n{outcome.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_pictures_exist(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_examples_are_found():
    text = "```sh\npip install .\nvolseg info \\\n a.nii > out\nvolseg edit a.nii\n```\n\n"
    text += "```python\nx = 1\n```\n```text\nvolseg no\n```"
    (_, _, command), python = examples(text)
    assert arguments_of(command) == ["info", "a.nii"]
    assert python == (9, "python", "x = 1\n")
