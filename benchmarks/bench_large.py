"""Volumes larger than memory: peak memory, growth of time, and agreement with the whole.

Needs `medical/unlabelled/microct_iguana.nii.gz`, which is enlarged and given noise. Parts:

- stack: the threshold of 260 million voxels, from a folder of slices and from NIfTI.
- agreement: each job in blocks against the same job on the whole, on 384^3 voxels.
- organs: the same for seeds on the real scans of `benchmarks.tasks`, which have a truth.
- growth: threshold, seeds and mesh on cubes of 512, 1024 and 2048 voxels a side. It takes about half an hour
  and 20 GB of disk. `SIDES=512,1024` chooses others.

The volumes are kept in the folder that `VOLUMES` names, or else in a temporary one.
"""

import atexit
import json
import os
import resource
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import tifffile

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_volseg
from benchmarks.tasks import tasks
from volseg.blocks.lazy import Part, whole_box
from volseg.blocks.options import BlockOptions, block_options
from volseg.volume import revised

NOISE, BONE = 10, 120  # Soft tissue is 80, and bone 160 and more.


@cache
def folder() -> Path:
    if "VOLUMES" in os.environ:
        return Path(os.environ["VOLUMES"])
    made = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, made)
    return made


@cache
def iguana() -> np.ndarray:
    return vs.read_volume(DATA / "medical" / "unlabelled" / "microct_iguana.nii.gz").array.astype(np.float32)


def slices(shape: tuple[int, ...], noise: float = NOISE, every: int = 1) -> Iterator[np.ndarray]:
    scan = iguana()
    for z in range(0, shape[0], every):
        at = np.clip((z + 0.5) * len(scan) / shape[0] - 0.5, 0, len(scan) - 1)
        below = min(int(at), len(scan) - 2)
        plane = scan[below] + np.float32(at - below) * (scan[below + 1] - scan[below])
        plane = cv2.resize(plane, shape[:0:-1], interpolation=cv2.INTER_LINEAR)
        plane += noise * np.random.default_rng(z).standard_normal(plane.shape, np.float32)
        yield np.rint(plane.clip(0, 255)).astype(np.uint8)


def cube(side: int) -> Path:
    path = folder() / f"iguana_{side}x{side}x{side}_uint8.raw"
    if not (path.exists() and path.stat().st_size == side**3):
        with path.open("wb") as file:
            file.writelines(plane.data for plane in slices((side,) * 3))
    return path


def strokes(side: int, target: str) -> Path:
    """Dabs deep in the bone or the head, and in the rest, on three slices. They scale with the volume."""
    from scipy.ndimage import distance_transform_edt

    scan, random = iguana(), np.random.default_rng(0)
    inside, labels = scan > (BONE if target == "bone" else 40), []
    for name, region, depth, count in ((target, inside, 1.5, 8), ("background", ~inside, 4, 20)):
        points = []
        for z in (45, 90, 135):
            away = distance_transform_edt(region[z])
            places = random.permutation(np.argwhere((away > depth) & (away < 8 * depth)))[:count]
            points += [
                ((np.array([x, y, z]) + 0.5) * side / scan.shape[::-1] - 0.5).tolist() for y, x in places
            ]
        labels.append({"name": name, "points": points})
    path = folder() / f"{target}_{side}.json"
    path.write_text(
        json.dumps({"version": 1, "coordinates": "voxel", "radius": side / 400, "labels": labels})
    )
    return path


def timed_job(name: str, voxels: int, *arguments: object) -> dict:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = run_volseg(*arguments, "--json")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    row = {
        "Job": name,
        "Million voxels": round(voxels / 1e6),
        "Peak GB": run.peak_gb,
        "Seconds": round(run.seconds),
    }
    row |= {"CPU seconds": round(cpu), "CPU ns a voxel": 1e9 * cpu / voxels}
    print(row, run.report["seconds"], flush=True)
    return row


def stack() -> None:
    shape = tuple(3 * size for size in iguana().shape)
    pictures, packed = folder() / "stack", folder() / "stack.nii.gz"
    if not packed.exists():
        pictures.mkdir(exist_ok=True)
        for number, plane in enumerate(slices(shape)):
            tifffile.imwrite(pictures / f"slice_{number}.tif", plane)
        vs.write_volume(packed, vs.read_volume(pictures))
    rows = [
        timed_job(name, int(np.prod(shape)), "segment", source, "--threshold", level, "-o", folder() / output)
        for name, source, level, output in [
            ("Slices to OME-Zarr, bone", pictures, BONE, "stack.ome.zarr"),
            ("Slices to NIfTI, Otsu", pictures, "otsu", "otsu.nii.gz"),
            ("NIfTI to NIfTI, bone", packed, BONE, "bone.nii.gz"),
        ]
    ]
    print_table("The threshold of a stack", rows)
    print_target("the stack's peak memory in GB", max(row["Peak GB"] for row in rows), at_most=1.5)


def growth() -> None:
    rows = []
    for side in map(int, os.environ.get("SIDES", "512,1024,2048").split(",")):
        scan, bone, seeded = cube(side), folder() / f"bone_{side}.zarr", folder() / f"seeded_{side}.zarr"
        spacing = "--spacing", ",".join(str(0.1018 * size / side) for size in iguana().shape[::-1])
        rows += [
            timed_job("Threshold", side**3, "segment", scan, *spacing, "--threshold", BONE, "-o", bone),
            timed_job(
                "Seeds", side**3, "segment", scan, *spacing, "--seeds", strokes(side, "bone"), "-o", seeded
            ),
            timed_job("Mesh", side**3, "mesh", bone, "-o", bone.with_suffix(".ply")),
        ]
    print_table("Growth with the volume", rows)
    print_target("the peak memory in GB", max(row["Peak GB"] for row in rows), at_most=4)
    for smaller, larger in zip(rows[-6:-3], rows[-3:], strict=False):
        ratio = larger["CPU ns a voxel"] / smaller["CPU ns a voxel"]
        print_target(f"{larger['Job']}: time a voxel, over that of the next smaller", ratio, at_most=1.2)


def agreement() -> None:
    """The limits are lowered, so that this volume is divided, and reduced by 2, as a larger one would be."""
    side = 384
    spacing = 0.1018 * np.array(iguana().shape) / side
    volume = vs.Volume.of(np.stack(list(slices((side,) * 3))), spacing)
    clean = np.stack(list(slices((side,) * 3, 0)))
    truths = {"bone": clean >= BONE, "head": clean >= 40}
    outlines = np.zeros(clean.shape, np.uint8)
    outlines[8::24] = truths["head"][8::24]
    seeds = {target: vs.read_seeds(strokes(side, target), volume.grid) for target in truths}
    bone = vs.methods.threshold(volume, BONE).labels
    jobs = {
        "Threshold, bone": (volume, "bone", lambda given: vs.methods.threshold(given, BONE).labels),
        "Threshold, Otsu": (volume, "head", lambda given: vs.methods.threshold(given).labels),
        "Clean": (
            bone,
            None,
            lambda given: vs.clean_labels(given, close=0.3, smooth=0.2, largest=True, fill_holes=True),
        ),
        "Seeds, bone": (volume, "bone", lambda given: vs.segment_volume(given, seeds["bone"]).labels),
        "Seeds, head": (volume, "head", lambda given: vs.segment_volume(given, seeds["head"]).labels),
        "Fill, head": (volume, "head", lambda given: vs.fill_slices(given, outlines).labels),
    }
    rows = []
    for name, (given, target, job) in jobs.items():
        block_options.set(BlockOptions(one_cut=side**3))
        whole, lazy = (
            job(given).array > 0,
            revised(given, array=Part(given.array, whole_box(given.grid.shape))),
        )
        ways = {"in blocks": BlockOptions(whole=side**3 // 4, reduced=side**3 // 7)}
        ways |= {"as it fits": BlockOptions()} if name.startswith(("Seeds", "Fill")) else {}
        for way, options in ways.items():
            block_options.set(options)
            labels = job(lazy).array > 0
            rows.append({"Job": f"{name}, {way}", "Dice with the whole": f"{vs.dice(labels, whole):.5f}"})
            if target:
                rows[-1] |= {
                    "With the clean level": vs.dice(labels, truths[target]),
                    "The whole's": vs.dice(whole, truths[target]),
                }
            print(rows[-1], flush=True)
    print_table("Blocks against the whole", rows)
    for row in rows:
        print_target(f"{row['Job']}: Dice with the whole", float(row["Dice with the whole"]), at_least=0.999)


def organs() -> None:
    """Real scans, with limits so low that each is reduced by 2 and then outlined in blocks of 32."""
    rows = []
    for task in tasks():
        seeds, size = task.seeds(task.marks()), task.volume.grid.size
        lazy = revised(task.volume, array=Part(task.volume.array, whole_box(task.truth.shape)))
        whole, found = task.segment(task.marks()), []
        for options in ({"side": 32}, {"side": 2048}, {"whole": size}):
            block_options.set(BlockOptions(**{"whole": 0, "reduced": size // 7} | options))
            found.append(vs.segment_volume(lazy, seeds).labels.array)
        blocks, one_block, part = found
        rows.append(
            {
                "Task": task.name,
                "Whole, with the truth": task.dice(whole),
                "Blocks, with the truth": task.dice(blocks),
                "Blocks, with the whole": vs.dice(blocks, whole),
                "Blocks, with one block": f"{vs.dice(blocks, one_block):.5f}",
                "Boxes that fit, with the whole": vs.dice(part, whole),
            }
        )
    rows.append(
        {"Task": "Mean"}
        | {key: f"{np.mean([float(row[key]) for row in rows]):.4f}" for key in [*rows[0]][1:]}
    )
    print_table("Seeds on real scans", rows)
    print_target(
        "the least Dice of blocks with one block",
        min(float(row["Blocks, with one block"]) for row in rows),
        at_least=0.999,
    )


if __name__ == "__main__":
    run_parts(stack=stack, agreement=agreement, organs=organs, growth=growth)
