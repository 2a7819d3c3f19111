"""Cuts a list of voxels, at a cost that follows the list and not the grid, starting from an earlier flow."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from volseg.cut.intrinsics import loop, pointer, step
from volseg.cut.network import Network, terminal_limit
from volseg.parallel import map_ranges

_NOWHERE = 2**60  # The flat step of an offset that is too long for the grid.
_LONGEST_GAP = 64


@dataclass(frozen=True)
class Links:
    """Where each listed voxel's neighbours are in the list, as in `Network`. A run along x shares a pattern."""

    voxels: np.ndarray
    linked: np.ndarray  # A bit mask of the arcs whose end is listed.
    pattern: np.ndarray
    steps: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.linked, self.pattern, self.steps


@dataclass(frozen=True)
class Flow:
    """What went along each offset from each voxel. Any flow is a valid start, so a stale one only costs time."""

    voxels: np.ndarray
    amounts: np.ndarray


def flat_arcs(shape: tuple[int, ...], offsets: np.ndarray) -> np.ndarray:
    """The change in flat index along each arc."""
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    forward = np.where((np.abs(offsets) < shape).all(axis=1), offsets @ strides, _NOWHERE)
    return np.stack([forward, -forward], axis=1).ravel()


def link(voxels: np.ndarray, arcs: np.ndarray) -> Links:
    """Find the neighbours of `voxels`, which are ascending flat indices, along each of the flat `arcs`."""
    linked, pattern = np.empty(len(voxels), np.uint32), np.empty(len(voxels), np.int32)
    order = np.argsort(arcs)

    def link_range(start: int, stop: int) -> tuple[slice, np.ndarray]:
        steps = np.empty((stop - start, len(arcs)), np.int32)  # Few of these rows are ever touched.
        cursors = np.searchsorted(voxels, voxels[start] + arcs[order])
        used = _link(start, stop, voxels, arcs[order], order, cursors, linked, pattern, steps)
        return slice(start, stop), steps[:used].copy()

    parts, rows = map_ranges(link_range, len(voxels)), 0
    for span, steps in parts:
        pattern[span] += rows
        rows += len(steps)
    return Links(voxels, linked, pattern, np.concatenate([steps for _, steps in parts]))


@loop
def _link(
    start: int,
    stop: int,
    voxel_list: np.ndarray,
    ascending_arcs: np.ndarray,
    arc_order: np.ndarray,
    cursor_list: np.ndarray,
    linked: np.ndarray,
    pattern: np.ndarray,
    step_table: np.ndarray,
) -> int:
    """Each voxel writes its steps after the last pattern, and keeps them only if that pattern does not fit."""
    voxels, flat, order = pointer(voxel_list), pointer(ascending_arcs), pointer(arc_order)
    cursors, steps = pointer(cursor_list), pointer(step_table)
    arcs, last, used = len(arc_order), len(voxel_list) - 1, 0
    for i in range(start, stop):
        found = misfits = at = gap = 0
        fresh, latest = used * arcs, max(0, used - 1) * arcs
        for rank in range(arcs):
            arc, target = order[rank], voxels[i] + flat[rank]
            if rank and flat[rank] == flat[rank - 1] + 1:
                at = min(at + (gap == 0), last)
            else:
                at = min(cursors[rank], last)
                at += (at < last) & (voxels[at] < target)
                while at < last and voxels[at] < target:
                    at += 1
                cursors[rank] = at
            gap = voxels[at] - target
            # For a missing neighbour, guess the step that will be right once this run meets the next one.
            steps[fresh + arc] = at - i - min(max(gap, 0), _LONGEST_GAP)
            found |= (gap == 0) << arc
            misfits |= (steps[latest + arc] != at - i) << arc
        used += (used == 0) | (found & misfits != 0)
        linked[i], pattern[i] = found, used - 1
    return used


@step
def edge_at(links: tuple, offsets: int, i: int, arc: int) -> tuple[int, int, int]:
    """1 if the arc's end is listed and else 0; that end, or else `i`; and the edge's place in an (n, K) array."""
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
        _fill, count, links.arrays, terminal, terminal_limit(offsets, largest), weights, amounts, arrays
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
    links: tuple,
    terminal: np.ndarray,
    limit: int,
    weights: np.ndarray,
    amounts: np.ndarray,
    network: tuple,
) -> None:
    residual, open_arcs, excess = pointer(network[0]), pointer(network[1]), pointer(network[2])
    offsets, weight_at, amount_at = weights.shape[1], pointer(weights), pointer(amounts)
    for i in range(start, stop):
        left, outward, inward = min(max(terminal[i], -limit), limit), 0, 0
        for offset in range(offsets):
            for against in range(2):
                arc = 2 * offset + against
                exists, _, edge = edge_at(links, offsets, i, arc)
                weight, sent = exists * weight_at[edge], exists * amount_at[edge] * (1 - 2 * against)
                residual[2 * offsets * i + arc] = weight - sent
                outward |= (weight != sent) << arc
                inward |= (weight != -sent) << arc
                left -= sent
        open_arcs[2 * i], open_arcs[2 * i + 1], excess[i] = outward, inward, left


@loop
def _read_flow(start: int, stop: int, weights: np.ndarray, residual: np.ndarray, amounts: np.ndarray) -> None:
    weight_at, residual_at, amount_at = pointer(weights), pointer(residual), pointer(amounts)
    for edge in range(start * weights.shape[1], stop * weights.shape[1]):
        amount_at[edge] = weight_at[edge] - residual_at[2 * edge]
