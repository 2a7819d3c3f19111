"""Cuts of general graphs beside PyMaxflow, and several labels beside gco and PyMaxflow's expansion.

`python -m benchmarks.bench_graphs [PART...]` runs some of: graphs, large, labels. They need `photos` and
`medical/labelled` in the data folder. Each solver is timed once, from arrays in to labels out.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import maxflow
import numpy as np
from PIL import Image
from scipy import ndimage, sparse
from scipy.spatial import KDTree
from skimage.segmentation import watershed

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, timed
from benchmarks.tasks import case_file

Graph = tuple[np.ndarray, np.ndarray, np.ndarray]


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low, high = np.minimum(first, second).ravel(), np.maximum(first, second).ravel()
    pairs = sparse.csr_array((low != high, (low, high)))
    return np.column_stack(pairs.nonzero())


def noisy_regions(points: np.ndarray, edges: np.ndarray) -> Graph:
    """Two wavy regions of points in a unit cube, under noise as strong as their contrast."""
    rng = np.random.default_rng(0)
    inside = np.sin(points @ rng.normal(0, 9, (3, 6))).sum(axis=1) > 0
    values = inside + rng.normal(0, 1, len(points))
    weights = 20 + 900 * len(points) / len(edges) * np.exp(-(np.diff(values[edges])[:, 0] ** 2) / 4) / 3
    return np.int32(100 * (values - 0.5)), edges, np.int32(weights)


def mesh(step: float) -> Graph:
    """The vertices of a real liver's surface, with voxels `step` times as large."""
    liver = vs.read_labels(case_file("ct_abdomen_ircad17", "truth")).array == 1
    liver = liver[ndimage.find_objects(liver.view(np.uint8))[0]]
    surface = vs.extract_surface(ndimage.zoom(liver, 1 / step, order=0), smooth=False)
    points = surface.vertices / np.ptp(surface.vertices)
    return noisy_regions(points, distinct_pairs(surface.faces, np.roll(surface.faces, 1, axis=1)))


def point_cloud(count: int) -> Graph:
    """Points on a bumpy sheet in no order, each joined to its eight nearest."""
    flat = np.random.default_rng(1).random((count, 2))
    points = np.column_stack([flat, 0.1 * np.sin(9 * flat).sum(axis=1)])
    nearest = KDTree(points).query(points, 9, workers=-1)[1]
    return noisy_regions(points, distinct_pairs(np.repeat(np.arange(count), 9), nearest.ravel()))


def superpixels(name: str, zoom: int) -> Graph:
    """The basins of an enlarged, noisy photograph, with the colour histograms of its true regions."""
    photo, truth = (Image.open(DATA / "photos" / name / file) for file in ("image.jpg", "truth.png"))
    size = (photo.width * zoom, photo.height * zoom)
    colours = np.float32(photo.resize(size)) + np.random.default_rng(2).normal(0, 20, (*size[::-1], 3))
    basins = watershed(ndimage.gaussian_gradient_magnitude(colours.mean(axis=2), 1)) - 1
    sizes = np.bincount(basins.ravel())
    means = np.column_stack([np.bincount(basins.ravel(), colours[..., k].ravel()) / sizes for k in range(3)])
    inside = np.bincount(basins.ravel(), np.ravel(truth.convert("L").resize(size))) > 127 * sizes
    bins = (means.clip(0, 255) // 32).astype(int) @ (64, 8, 1)
    near, far = (np.bincount(bins[part], minlength=512) + 1 for part in (inside, ~inside))
    edges = distinct_pairs(*(np.r_[basins[a].ravel(), basins[:, a].ravel()] for a in (np.s_[1:], np.s_[:-1])))
    change = np.square(np.diff(means[edges], axis=1)).sum(axis=(1, 2))
    terminal = 30 * np.log(near / near.sum() / (far / far.sum()))[bins]
    return np.int32(terminal), edges, np.int32(1 + 400 * np.exp(-change / (2 * change.mean())))


def pymaxflow_flow(terminal: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> int:
    graph = maxflow.Graph[int](len(terminal), len(edges))
    nodes = graph.add_grid_nodes(terminal.shape)
    graph.add_edges(edges[:, 0], edges[:, 1], weights, weights)
    graph.add_grid_tedges(nodes, np.maximum(terminal, 0), np.maximum(-terminal, 0))
    flow = graph.maxflow()
    graph.get_grid_segments(nodes)
    return flow


def compare_graphs(graphs: dict[str, Callable[[], Graph]]) -> None:
    rows = []
    for name, make in graphs.items():
        graph = make()
        vs.min_cut_graph(*graph)  # Loads the kernels.
        repeats = 5 if len(graph[0]) < 1e6 else 1  # Hundredths of a second are noisy.
        (cut, seconds), (flow, peer) = (
            timed(partial(solve, *graph), repeats) for solve in (vs.min_cut_graph, pymaxflow_flow)
        )
        if cut.flow != flow:
            sys.exit(f"The flows of {name} differ.")
        sizes = {"Nodes (M)": len(graph[0]) / 1e6, "Edges (M)": len(graph[1]) / 1e6}
        rows.append(
            {"Graph": name, **sizes, "PyMaxflow (s)": peer, "volseg (s)": seconds, "Ratio": peer / seconds}
        )
    print_table("General graphs", rows)
    print_target("the least ratio", min(row["Ratio"] for row in rows), at_least=2)


def truncated(count: int, limit: int, weight: int) -> np.ndarray:
    return np.int32(weight * np.minimum(np.abs(np.subtract.outer(range(count), range(count))), limit))


def labelling_problems() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Costs (label, ...) and a table, with every edge of weight 1 as PyMaxflow's expansion needs."""
    rng = np.random.default_rng(3)
    photo = np.float32(Image.open(DATA / "photos/bush/image.jpg").convert("L"))
    truth = np.array(Image.open(DATA / "photos/bush/truth.png").convert("L")) > 127
    y, x = np.indices(photo.shape)
    shifts = np.where(truth, 13, 1 + 9 * y // len(photo))
    left = photo[y, (x - shifts).clip(0)] + rng.normal(0, 4, photo.shape)
    costs = [np.abs(left - photo[y, (x - shift).clip(0)]).clip(0, 30) for shift in range(16)]
    yield "Stereo, 16 disparities", np.int32(costs), truncated(16, 3, 8)
    noisy = np.float32(Image.open(DATA / "photos/llama/image.jpg").convert("L"))
    noisy += rng.normal(0, 25, noisy.shape).astype(np.float32)
    costs = [np.square(noisy - level).clip(0, 6000) / 50 for level in range(4, 256, 8)]
    yield "Denoising, 32 levels", np.int32(costs), truncated(32, 8, 4)
    head = vs.read_volume(case_file("mr_head_1mm_colin27", "image")).array[::2, ::2, ::2]
    head = head + rng.normal(0, 12, head.shape)
    costs = [np.square(head - mean).clip(0, 6000) / 30 for mean in (0, 35, 80, 112, 170)]
    yield "A head, 5 tissues", np.int32(costs), truncated(5, 1, 6)


def gco_labels(costs: np.ndarray, table: np.ndarray) -> np.ndarray:
    import gco

    index = np.arange(costs[0].size, dtype=np.int32).reshape(costs.shape[1:])
    along = (np.moveaxis(index, axis, 0) for axis in range(index.ndim))
    edges = np.concatenate([np.column_stack([part[:-1].ravel(), part[1:].ravel()]) for part in along])
    by_node = np.ascontiguousarray(costs.reshape(len(costs), -1).T)
    return gco.cut_general_graph(edges, np.ones(len(edges), np.int32), by_node, table, down_weight_factor=1)


def pymaxflow_labels(costs: np.ndarray, table: np.ndarray) -> np.ndarray:
    return maxflow.fastmin.aexpansion_grid(
        np.ascontiguousarray(np.moveaxis(costs, 0, -1), int), np.int64(table)
    )


def grid_labeller(costs: np.ndarray, table: np.ndarray) -> vs.GridLabeller:
    axes = costs.ndim - 1
    return vs.GridLabeller(np.ones((axes, *costs.shape[1:]), np.uint8), np.eye(axes), table=table)


def volseg_labels(costs: np.ndarray, table: np.ndarray) -> np.ndarray:
    return grid_labeller(costs, table).minimise(costs)


def compare_labellings(problems: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> None:
    rows = []
    for name, costs, table in problems:
        volseg_labels(costs[:, :20], table)  # Loads the kernels.
        found = {}
        for solver, solve in (
            ("volseg", volseg_labels),
            ("gco", gco_labels),
            ("PyMaxflow", pymaxflow_labels),
        ):
            labels, seconds = timed(partial(solve, costs, table))
            found[solver] = grid_labeller(costs, table).energy(labels, costs), seconds
        (energy, seconds), (least, peer_seconds) = found["volseg"], min(found["gco"], found["PyMaxflow"])
        times = {f"{solver} (s)": spent for solver, (_, spent) in found.items()}
        figures = {
            "Energy above the better peer's (%)": 100 * (energy / least - 1),
            "Ratio": peer_seconds / seconds,
        }
        rows.append({"Problem": name, "Voxels (M)": costs[0].size / 1e6, **times, **figures})
    print_table("Several labels", rows)
    excess = max(row["Energy above the better peer's (%)"] for row in rows)
    print_target("the most energy above the better peer's, in percent,", excess, at_most=0.5)
    print_target("the least ratio to that peer", min(row["Ratio"] for row in rows), at_least=3)


if __name__ == "__main__":
    run_parts(
        graphs=lambda: compare_graphs(
            {
                "Mesh": partial(mesh, 1),
                "Superpixels": partial(superpixels, "sheep", 3),
                "Point cloud": partial(point_cloud, 100_000),
                "Larger point cloud": partial(point_cloud, 1_000_000),
            }
        ),
        large=lambda: compare_graphs(
            {"Finer mesh": partial(mesh, 0.4), "Largest point cloud": partial(point_cloud, 5_000_000)}
        ),
        labels=lambda: compare_labellings(labelling_problems()),
    )
