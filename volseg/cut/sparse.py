"""Cuts a list of voxels, at a cost that follows the list and not the grid, starting from an earlier flow."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from volseg.cut.intrinsics import loop, pointer, step
from volseg.cut.network import Network, terminal_limit
from volseg.parallel import map_ranges

_NOWHERE = 2**60  # The flat step of an offset that is zero, or too long for the grid.
_START, _END, _INDEX = range(3)  # A run's first voxel, the one after its last, and its place in the list.


@dataclass(frozen=True)
class Links:
    """Where each listed voxel's neighbours are in the list, in the form that `Network` takes."""

    voxels: np.ndarray
    linked: np.ndarray  # A bit mask of the arcs whose end is listed.
    pattern: np.ndarray
    steps: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.linked, self.pattern, self.steps


@dataclass(frozen=True)
class Flow:
    """What went along each offset from each voxel. Any flow is a valid start, however stale."""

    voxels: np.ndarray
    amounts: np.ndarray


def flat_arcs(shape: tuple[int, ...], offsets: np.ndarray) -> np.ndarray:
    """The change in flat index along each arc."""
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    forward = np.where(
        (np.abs(offsets) < shape).all(axis=1) & offsets.any(axis=1), offsets @ strides, _NOWHERE
    )
    return np.stack([forward, -forward], axis=1).ravel()


def link(voxels: np.ndarray, arcs: np.ndarray) -> Links:
    """Find the neighbours of `voxels`, which are ascending flat indices, along each of the flat `arcs`."""
    firsts = np.concatenate([[0], np.flatnonzero(np.diff(voxels) != 1) + 1, [len(voxels)]])
    # Runs of consecutive voxels. Two more, far away, end every search.
    runs = np.full((len(firsts) + 1, 3), 2 * _NOWHERE)
    runs[:-2] = np.column_stack([voxels[firsts[:-1]], voxels[firsts[1:] - 1] + 1, firsts[:-1]])
    linked, pattern = np.zeros(len(voxels), np.uint32), np.empty(len(voxels), np.int32)
    run_ends = runs[:, _END].copy()

    def link_runs(start: int, stop: int) -> tuple[slice, np.ndarray]:
        span = slice(firsts[start], firsts[stop])
        steps = np.empty((span.stop - span.start, len(arcs)), np.int32)  # Few of its rows are ever touched.
        cursors = np.searchsorted(run_ends, runs[start, _START] + arcs)
        used = _link(start, stop, runs, arcs, linked, pattern, steps, cursors)
        return span, steps[:used].copy()

    parts, rows = map_ranges(link_runs, len(firsts) - 1), 0
    for span, steps in parts:
        pattern[span] += rows
        rows += len(steps)
    return Links(voxels, linked, pattern, np.concatenate([steps for _, steps in parts]))


@step
def _follow(runs: Any, cursors: Any, arcs: np.ndarray, voxel: int, length: int) -> int:
    """Move each arc's cursor to the next run that it meets. Returns how far `voxel` gets before a second."""
    for arc in range(len(arcs)):
        target, run = voxel + arcs[arc], cursors[arc]
        run += runs[3 * run + _END] <= target
        while runs[3 * run + _END] <= target:
            run += 1
        cursors[arc] = run
        length = min(length, runs[3 * run + 3 + _START] - target)
    return length


@loop
def _link(
    start: int,
    stop: int,
    run_table: np.ndarray,
    arcs: np.ndarray,
    linked_list: np.ndarray,
    pattern: np.ndarray,
    steps: np.ndarray,
    cursor_list: np.ndarray,
) -> int:
    """Give a pattern to each stretch of a run in which every arc meets one other run at most."""
    runs, cursors, linked, used = pointer(run_table), pointer(cursor_list), pointer(linked_list), 0
    for own in range(start, stop):
        voxel, end, i = runs[3 * own + _START], runs[3 * own + _END], runs[3 * own + _INDEX]
        while voxel < end:
            length = _follow(runs, cursors, arcs, voxel, end - voxel)
            for arc in range(len(arcs)):
                run, target = 3 * cursors[arc], voxel + arcs[arc]
                gap, beyond = runs[run + _START] - target, runs[run + _END] - target
                steps[used, arc] = runs[run + _INDEX] - gap - i if gap < length else 0
                # Mark only where the arc starts and stops existing.
                linked[i + min(max(gap, 0), length - 1)] ^= (gap < length) << arc
                linked[i + min(beyond, length - 1)] ^= (beyond < length) << arc
            mask = 0
            for j in range(i, i + length):
                mask ^= linked[j]
                linked[j], pointer(pattern)[j] = mask, used
            voxel, i, used = voxel + length, i + length, used + 1
    return used


@step
def edge_at(links: tuple, offsets: int, i: int, arc: int) -> tuple[int, int, int]:
    """1 if the arc's end is listed, else 0; that end, else `i`; and the edge's place in an (n, K) array."""
    linked, pattern, steps = links
    exists = pointer(linked)[i] >> arc & 1
    end = i + exists * pointer(steps)[pointer(pattern)[i] * 2 * offsets + arc]
    return exists, end, (end if arc & 1 else i) * offsets + (arc >> 1)


def cut_listed(
    engine: ModuleType,
    links: Links,
    terminal: np.ndarray,
    weights: np.ndarray,
    largest: int,
    earlier: Flow | None,
) -> tuple[np.ndarray, Flow]:
    """The smallest source side and its flow, for (n, K) weights of at most `largest` that hold both ways."""
    count, offsets = weights.shape
    amounts = np.zeros(weights.shape, f"i{weights.itemsize}")
    if earlier is not None and earlier.amounts.dtype == amounts.dtype:
        map_ranges(_carry_over, count, earlier.voxels, earlier.amounts, links.voxels, weights, amounts)
    network = Network.unfilled(count, 2 * largest, links.pattern, links.steps)
    arrays = network.residual, network.open_arcs, network.excess
    map_ranges(
        _fill,
        count,
        (False,) * offsets,
        links.arrays,
        terminal,
        terminal_limit(offsets, largest),
        weights,
        amounts,
        arrays,
    )
    side = engine.source_side(network)
    map_ranges(_read_flow, count, weights, network.residual, amounts)
    return side, Flow(links.voxels, amounts)


@loop
def _carry_over(
    start: int,
    stop: int,
    old_voxels: np.ndarray,
    old_amounts: np.ndarray,
    voxels: np.ndarray,
    weights: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """Copy the flow of the voxels that are in both lists, cut down to what their edges now hold."""
    offsets, old, beyond = weights.shape[1], 0, len(old_voxels)
    while old < beyond:
        middle = (old + beyond) >> 1
        old, beyond = (middle + 1, beyond) if old_voxels[middle] < voxels[start] else (old, middle)
    first = start
    while first < stop and old < len(old_voxels):
        run = 0
        while run < min(stop - first, len(old_voxels) - old) and old_voxels[old + run] == voxels[first + run]:
            run += 1
        if run:
            was, limit, now = pointer(old_amounts[old]), pointer(weights[first]), pointer(amounts[first])
            for edge in range(run * offsets):
                now[edge] = min(max(was[edge], 0 - limit[edge]), limit[edge])
            old, first = old + run, first + run
        elif old_voxels[old] < voxels[first]:
            old += 1
        else:
            first += 1


@loop
def _fill(
    start: int,
    stop: int,
    offsets: tuple,
    links: tuple,
    terminal: np.ndarray,
    limit: int,
    weights: np.ndarray,
    amounts: np.ndarray,
    network: tuple,
) -> None:
    residual, open_arcs, excess = pointer(network[0]), pointer(network[1]), pointer(network[2])
    weight_at, amount_at, steps = pointer(weights), pointer(amounts), pointer(links[2])
    for i in range(start, stop):
        left, outward, inward = min(max(terminal[i], -limit), limit), 0, 0
        linked, row = np.int64(pointer(links[0])[i]), pointer(links[1])[i] * 2 * len(offsets)
        for offset in range(len(offsets)):
            edge, arc = i * len(offsets) + offset, 2 * offset
            # A missing neighbour's edge is masked out, as branching on it would be slower.
            ahead, behind = -(linked >> arc & 1), -(linked >> arc + 1 & 1)
            back_edge = edge + (steps[row + arc + 1] & behind) * len(offsets)
            weight, sent = weight_at[edge] & ahead, amount_at[edge] & ahead
            back_weight, received = weight_at[back_edge] & behind, amount_at[back_edge] & behind
            residual[2 * edge], residual[2 * edge + 1] = weight - sent, back_weight + received
            outward |= ((weight != sent) + 2 * (back_weight != -received)) << arc
            inward |= ((weight != -sent) + 2 * (back_weight != received)) << arc
            left += received - sent
        open_arcs[2 * i], open_arcs[2 * i + 1], excess[i] = outward, inward, left


@loop
def _read_flow(start: int, stop: int, weights: np.ndarray, residual: np.ndarray, amounts: np.ndarray) -> None:
    weight_at, residual_at, amount_at = pointer(weights), pointer(residual), pointer(amounts)
    for edge in range(start * weights.shape[1], stop * weights.shape[1]):
        amount_at[edge] = weight_at[edge] - residual_at[2 * edge]
