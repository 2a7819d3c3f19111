"""The cut beside PyMaxflow, on the same problems in one process.

`python -m benchmarks.bench_solver [PART...]` runs some of: standard, scans, pictures, seeded, listed, growth,
start. The first two need `medical/labelled` in the data folder, and the next two `photos`.
"""

import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import maxflow
import numpy as np

from benchmarks.cut_problems import photograph_problem, scan_problem, shell_fit_problem
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_process, timed
from volseg.cut import PottsCut, min_cut
from volseg.energy.neighbours import neighbour_offsets
from volseg.parallel import use_threads

Problem = tuple[str, np.ndarray, np.ndarray, Any]
REGIONAL = {"seeds only": 0, "weak": 30, "strong": 1000}


def pymaxflow_flow(terminal: np.ndarray, weights: np.ndarray, offsets: Any) -> int:
    """PyMaxflow at its best: memory reserved at the start, and each edge added once."""
    graph = maxflow.Graph[int](terminal.size, weights.size)
    nodes = graph.add_grid_nodes(terminal.shape)
    for offset, weight in zip(offsets, weights, strict=True):
        structure = np.zeros((3,) * terminal.ndim)
        structure[tuple(np.add(offset, 1))] = 1
        graph.add_grid_edges(nodes, weight, structure, symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(terminal, 0), np.maximum(-terminal, 0))
    flow = graph.maxflow()
    graph.get_grid_segments(nodes)
    return flow


def peak_bytes(work: Callable[[], Any]) -> int:
    """The most memory that `work` holds at once. The kernels allocate nothing, so NumPy sees it all."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(title: str, problems: Iterable[Problem], mean: float = 10, least: float = 4) -> None:
    rows = []
    for name, terminal, weights, offsets in problems:
        solve = partial(min_cut, terminal, weights, offsets)
        solve()  # Loads the kernels. Each solver is then timed once.
        with use_threads(1):
            serial, serial_seconds = timed(solve)
        with use_threads(2):
            cut, seconds = timed(solve)
        flow, peer_seconds = timed(partial(pymaxflow_flow, terminal, weights, offsets))
        if cut.flow != flow or not np.array_equal(cut.source_side, serial.source_side):
            sys.exit(f"The cuts of {name} differ.")
        times = {"PyMaxflow (s)": peer_seconds, "1 thread (s)": serial_seconds, "2 threads (s)": seconds}
        rows.append(
            {"Problem": name, "Voxels (M)": terminal.size / 1e6, **times, "Ratio": peer_seconds / seconds}
        )
    print_table(title, rows)
    ratios = [row["Ratio"] for row in rows]
    print_target("the geometric mean of the ratios", geometric_mean(ratios), at_least=mean)
    print_target("the least ratio", min(ratios), at_least=least)


def standard_problems() -> Iterator[Problem]:
    head, liver = "mr_head_1mm_colin27", "ct_abdomen_ircad17"
    yield "head_6", *scan_problem(head, 6, 10, 100)
    yield "head_seeds_only_6", *scan_problem(head, 6, 10, 0, step=2)
    yield "head_seeds_only_26", *scan_problem(head, 26, 10, 0, step=2)
    yield "liver_6", *scan_problem(liver, 6, 20, 50, step=2)
    yield "liver_26", *scan_problem(liver, 26, 20, 100, step=2)
    yield "glioma_26", *scan_problem("mr_glioma_brats_0006", 26, 0.3, 100)
    yield "surface_6", *shell_fit_problem(96, 6)


def scan_problems() -> Iterator[Problem]:
    for case, connectivity, sigma, unary in [
        ("ct_lung_tumour_ibsi", 6, 60, "weak"),
        ("ct_lung_tumour_ibsi", 18, 60, "seeds only"),
        ("mr_glioma_brats_0005", 18, 0.3, "weak"),
        ("mr_glioma_brats_0005", 6, 0.3, "strong"),
        ("ct_abdomen_3mm_totalseg", 18, 30, "strong"),
        ("ct_abdomen_3mm_totalseg", 6, 30, "seeds only"),
        ("ct_chest_coarse_slicer", 26, 60, "weak"),
        ("mr_prostate_oblique", 26, 40, "strong"),
        ("mr_brain_structures_itksnap", 18, 100, "seeds only"),
        ("mr_brain_tumour_brain1", 6, 60, "weak"),
    ]:
        yield f"{case}, {connectivity}, {unary}", *scan_problem(case, connectivity, sigma, REGIONAL[unary])


def picture_problem(name: str, connectivity: int, unary: str, zoom: int) -> Problem:
    return f"{name}, {connectivity}, {unary}", *photograph_problem(name, connectivity, REGIONAL[unary], zoom)


def picture_problems() -> Iterator[Problem]:
    yield picture_problem("grave", 8, "seeds only", 2)
    yield picture_problem("banana1", 4, "weak", 2)
    yield picture_problem("memorial", 8, "weak", 1)
    yield picture_problem("bush", 4, "strong", 1)
    yield picture_problem("flower", 8, "strong", 3)
    yield picture_problem("book", 4, "seeds only", 2)
    yield picture_problem("cross", 8, "weak", 2)
    yield picture_problem("banana2", 4, "strong", 2)


def seeded_picture_problems() -> Iterator[Problem]:
    for truth in sorted(DATA.glob("photos/*/truth.png")):
        yield from (
            picture_problem(truth.parent.name, connectivity, "seeds only", 1) for connectivity in (4, 8)
        )


def shell_problem(shape: tuple[int, int, int], thickness: float, label_count: int) -> tuple[np.ndarray, ...]:
    """The voxels near an ellipsoid that fills `shape`, with noisy costs and weights at 26 neighbours."""
    rng = np.random.default_rng(0)
    y, x = (np.linspace(-1.05, 1.05, size, dtype=np.float32) for size in shape[1:])
    plane, voxels, depths = (y[:, None] ** 2 + x**2).ravel(), [], []
    for index, z in enumerate(np.linspace(-1.05, 1.05, shape[0], dtype=np.float32)):
        depth = (1 - np.sqrt(plane + z**2)) * min(shape) / 2.1 / (thickness / 2)
        near = np.flatnonzero(np.abs(depth) < 1)
        voxels.append(near + index * plane.size)
        depths.append(depth[near])
    listed, depth = np.concatenate(voxels), np.concatenate(depths)
    costs = rng.integers(0, 4000, (len(listed), label_count), np.int32)
    costs[:, 0] += (3000 * (1 + depth)).astype(np.int32)
    for label in range(1, label_count):  # Each object has its own stretch of z.
        is_elsewhere = listed * (label_count - 1) // np.prod(shape) != label - 1
        costs[:, label] += (3000 * (1 - depth + is_elsewhere)).astype(np.int32)
    # The cut ignores the weight of an edge whose far end is not listed.
    return listed, costs, rng.integers(0, 600, (len(listed), 13), np.uint16)


def time_listed(shape: tuple[int, int, int], thickness: float, label_count: int) -> dict[str, Any]:
    voxels, costs, weights = shell_problem(shape, thickness, label_count)
    cut = PottsCut(shape, neighbour_offsets(26))
    cold: list[float] = []
    peak = peak_bytes(lambda: cold.append(timed(lambda: cut.minimise(voxels, costs, weights))[1]))
    # A correction: one voxel in a hundred goes, and as many change their costs.
    hundredth = len(voxels) // 100
    edited = [
        np.delete(array, np.s_[30 * hundredth : 31 * hundredth], axis=0) for array in (voxels, costs, weights)
    ]
    edited[1][60 * hundredth : 61 * hundredth, 0] += 2000
    _, warm = timed(lambda: cut.minimise(*edited))
    sizes = {"Grid": "x".join(map(str, shape)), "Listed (M)": len(voxels) / 1e6, "Labels": label_count}
    return {**sizes, "First (s)": cold[0], "Corrected (s)": warm, "Bytes a voxel": round(peak / len(voxels))}


def listed() -> None:
    for label_count in (2, 3):  # Loads the kernels.
        time_listed((30, 30, 30), 4, label_count)
    cases = [((260, 260, 260), 5, 2), ((260, 260, 260), 5, 4), ((1200, 512, 512), 14, 2)]
    print_table("Shells at 26 neighbours", [time_listed(*case) for case in cases])


def growth() -> None:
    rows = []
    for connectivity, limit in ((6, 32), (26, 80)):
        for size in (64, 138):
            terminal, weights, offsets = shell_fit_problem(size, connectivity)
            solve = partial(min_cut, terminal, weights, offsets)
            solve()
            per_voxel = peak_bytes(solve) / terminal.size
            row = {"Neighbours": connectivity, "Voxels (M)": terminal.size / 1e6}
            rows.append({**row, "Seconds": timed(solve)[1], "Bytes a voxel": per_voxel})
        print_target(f"bytes a voxel at {connectivity} neighbours", per_voxel, at_most=limit)
    print_table("Ten times the size", rows)


def start() -> None:
    code = (
        "import numpy as np; from volseg.cut import PottsCut;"
        "from volseg.energy.neighbours import neighbour_offsets;"
        "PottsCut((3, 3, 3), neighbour_offsets(26))"
        ".minimise([0, 1], 1 - np.eye(2, 3, dtype='i4'), np.full((2, 13), 9, 'u2'))"
    )
    with tempfile.TemporaryDirectory() as cache:
        command = "env", f"NUMBA_CACHE_DIR={cache}", sys.executable, "-c", code
        rows = [{"Run": run, "Seconds": run_process(*command).seconds} for run in ("compiling", "cached")]
    print_table("A new process that labels two voxels", rows)


if __name__ == "__main__":
    run_parts(
        standard=lambda: compare("The standard problems", standard_problems()),
        scans=lambda: compare("Other scans", scan_problems()),
        pictures=lambda: compare("Photographs", picture_problems()),
        seeded=lambda: compare("Photographs with seeds only", seeded_picture_problems(), mean=2, least=2),
        listed=listed,
        growth=growth,
        start=start,
    )
