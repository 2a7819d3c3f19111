"""Reading and writing beside SimpleITK and nibabel, and how soon hostile files are refused.

`python -m benchmarks.bench_files [dicom] [nifti] [large] [refusals]`
"""

import gzip
import resource
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_process, run_volseg, timed

MEDICAL = DATA / "medical"
CT, SEEDS = MEDICAL / "labelled/ct_abdomen_ircad17/image.nii.gz", MEDICAL / "seeds/liver_ct.nii.gz"
SITK_SERIES = (
    "import SimpleITK as s, sys; "
    "s.GetArrayFromImage(s.ReadImage(s.ImageSeriesReader.GetGDCMSeriesFileNames(sys.argv[1])))"
)
VOLSEG_READ = "import volseg, sys; volseg.read_volume(sys.argv[1])"
WHOLE_JOBS = (
    """import volseg, sys
volseg.write_labels(sys.argv[3], volseg.read_seeds(sys.argv[2], volseg.read_volume(sys.argv[1])))""",
    """import SimpleITK, sys
scan, seeds = map(SimpleITK.ReadImage, sys.argv[1:3])
SimpleITK.WriteImage(seeds, sys.argv[3])""",
    """import nibabel, sys
scan, seeds = (nibabel.load(path).dataobj[:] for path in sys.argv[1:3])
nibabel.save(nibabel.Nifti1Image(seeds, None), sys.argv[3])""",
)


def make_series(folder: Path, template: Path, count: int) -> Path:
    """`count` copies of a real slice, header and all, stacked straight."""
    folder.mkdir()
    dataset = pydicom.dcmread(template)
    dataset.ImageOrientationPatient, dataset.SeriesInstanceUID = [1, 0, 0, 0, 1, 0], "1.2.3"
    for number in range(count):
        dataset.ImagePositionPatient, dataset.InstanceNumber = [0, 0, number * 0.625], number
        dataset.SOPInstanceUID = f"1.2.3.{number}"
        dataset.save_as(folder / f"IM{number}")
    return folder


def sitk_series(folder: Path) -> Any:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def dicom(scratch: Path) -> None:
    plain = MEDICAL / "formats/dicom_gantry_tilt/I240"
    packed = min((MEDICAL / "formats/dicom_jpeg2000_ct").iterdir())
    rows, ratios = [], {}
    for name, template, count in (("plain", plain, 50), ("plain", plain, 500), ("JPEG 2000", packed, 100)):
        folder = make_series(scratch / f"{name}{count}", template, count)
        volume, ours = timed(partial(vs.read_volume, folder), repeats=2)
        image, theirs = timed(partial(sitk_series, folder), repeats=2)
        assert np.array_equal(volume.array, sitk.GetArrayViewFromImage(image))
        del volume, image
        whole = [run_process(sys.executable, "-c", script, folder) for script in (VOLSEG_READ, SITK_SERIES)]
        ratios[count] = ours / theirs
        rows.append(
            {"512 x 512 slices": f"{count}, {name}", "volseg s": ours, "SimpleITK s": theirs}
            | {"with start-up: volseg s": whole[0].seconds, "with start-up: SimpleITK s": whole[1].seconds}
            | {"volseg GB": whole[0].peak_gb, "SimpleITK GB": whole[1].peak_gb}
        )
    print_table("DICOM series", rows)
    print_target("time for 500 slices over SimpleITK's", ratios[500], at_most=1.3)


def nifti(scratch: Path) -> None:
    ct, output = vs.read_volume(CT), scratch / "labels.nii.gz"
    labels = vs.read_labels(CT.with_name("truth.nii.gz"), ct.grid)
    image, for_nibabel = labels.to_sitk(), nibabel.Nifti1Image(labels.array.T, np.eye(4))
    jobs: dict[str, list[Callable[[], Any]]] = {
        "read the scan": [
            partial(vs.read_volume, CT),
            partial(sitk.ReadImage, CT),
            lambda: np.asarray(nibabel.load(CT).dataobj),
        ],
        "read the seeds": [
            partial(vs.read_seeds, SEEDS, ct.grid),
            partial(sitk.ReadImage, SEEDS),
            lambda: np.asarray(nibabel.load(SEEDS).dataobj),
        ],
        "write the labels": [
            partial(vs.write_labels, output, labels),
            partial(sitk.WriteImage, image, output),
            partial(nibabel.save, for_nibabel, output),
        ],
    }
    readers = ("volseg s", "SimpleITK s", "nibabel s")
    rows = [
        {"512 x 512 x 119, .nii.gz": job}
        | {name: timed(work, 3)[1] for name, work in zip(readers, works, strict=True)}
        for job, works in jobs.items()
    ]
    runs = [
        min(run_process(sys.executable, "-c", script, CT, SEEDS, output).seconds for _ in range(2))
        for script in WHOLE_JOBS
    ]
    print_table(
        "NIfTI",
        [
            *rows,
            {"512 x 512 x 119, .nii.gz": "all three, with start-up"} | dict(zip(readers, runs, strict=True)),
        ],
    )


def large(scratch: Path) -> None:
    ct, rows = vs.read_volume(CT), []
    for depth, name in ((120, "a.nii.gz"), (1200, "a.nii.gz"), (1200, "a.nrrd")):
        array = np.resize(ct.array, (depth, 512, 512))
        vs.write_volume(scratch / name, array)
        run = run_volseg("info", scratch / name)
        rows.append(
            {
                "volseg info": f"512 x 512 x {depth}, {name[1:]}",
                "voxels GB": array.nbytes / 1e9,
                "s": run.seconds,
                "peak GB": run.peak_gb,
            }
        )
    print_table("Growth", rows)


def make_hostile_files(scratch: Path) -> list[Path]:
    vs.write_volume(scratch / "small.nii", np.zeros((5, 5, 5)))
    header = bytearray((scratch / "small.nii").read_bytes())
    struct.pack_into("<3h", header, 42, 30000, 30000, 30000)
    (scratch / "absurd.nii.gz").write_bytes(gzip.compress(header))
    (scratch / "absurd.nrrd").write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9999 9999 9999\nencoding: raw\n\n0"
    )
    dataset = pydicom.dcmread(MEDICAL / "formats/dicom_plain_ct/000000.dcm")
    dataset.Rows = dataset.Columns = 65535
    dataset.save_as(scratch / "absurd.dcm")
    (scratch / "nested.json").write_text("[" * 10**6)
    with zipfile.ZipFile(scratch / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("IM1", bytes(10**6))
        archive.filelist[0].file_size = 10**12
    return [
        scratch / name for name in ("absurd.nii.gz", "absurd.nrrd", "absurd.dcm", "nested.json", "bomb.zip")
    ]


def refusals(scratch: Path) -> None:
    cap, rows = partial(resource.setrlimit, resource.RLIMIT_AS, (2 * 10**9,) * 2), []
    for path in make_hostile_files(scratch):
        command = [Path(sys.executable).with_name("volseg"), "info", path]
        done, seconds = timed(partial(subprocess.run, command, capture_output=True, preexec_fn=cap))
        rows.append({"file": path.name, "exit status": done.returncode, "s": seconds})
    print_table("Refusals under a 2 GB cap", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        parts = (dicom, nifti, large, refusals)
        run_parts(**{part.__name__: partial(part, Path(tempfile.mkdtemp(dir=folder))) for part in parts})
