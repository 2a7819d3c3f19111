"""The coarse energy of one object against all other seeds, and its minimum."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.cut import DensePottsCut, crofton_weights, forward_offsets, min_cut
from volseg.cut.contrast import contrast_weights
from volseg.parallel import map_threads
from volseg.segment.geodesic import Metric
from volseg.segment.intensity import Intensities
from volseg.segment.memo import Memo
from volseg.segment.spreading import spread
from volseg.segment.tuning import Tuning

LARGEST_WEIGHT = 2**14 - 1  # The solver is smallest and fastest up to here.
_HARD = 2**27


@dataclass(frozen=True, eq=False)
class Cells:
    """The `image` (channel, z, y, x) on a lattice, and the cells that no object may take."""

    image: np.ndarray
    barred: np.ndarray
    spacing: np.ndarray


@dataclass(frozen=True, eq=False)
class Strokes:
    """The cells that hold the object's seeds and the other seeds, and two lengths that set the scale."""

    own: np.ndarray
    others: np.ndarray
    clearance: float
    size: float


def _nearness(metric, own, others):
    to_own, to_others = map_threads(metric.distance_from, (own, others))
    return (to_others - to_own) / (to_others + to_own + np.float32(1e-9)), to_own, to_others


def weigh_cells(cells, strokes, tuning: Tuning, memo):
    t = tuning
    own, others, size, spacing = strokes.own, strokes.others, strokes.size, cells.spacing
    intensities = Intensities(cells.image, own, others, t)
    v = intensities.values
    offsets = forward_offsets(6)[::-1]
    q = (
        np.mean([np.mean(np.diff(v, axis=a + 1) ** 2) * len(v) for a in range(3) if v.shape[a + 1] > 1])
        + 1e-12
    )
    vv = np.moveaxis(v, 0, -1)
    links = contrast_weights(vv, offsets, sigma=float(np.sqrt(q * t.ssig / 2)))
    features = np.concatenate([v, np.float32(t.rank_weight) * intensities.ranks()]) / np.float32(
        len(v) ** 0.5
    )
    g, go, gb = _nearness(Metric(features, t.path_length * spacing / size), own, others)
    base = g - np.float32(t.remoteness) * np.tanh(go / np.float32(t.rem_scale))
    p = intensities.likelihood(own, others, t.hs)
    for last in (False, True)[2 - t.rounds :]:
        p = ndimage.gaussian_filter(p, t.pblur * spacing.min() / spacing, truncate=2.5, mode="nearest")
        u = base + np.float32(t.likelihood) * p + np.float32(t.bias + (0 if last else t.bias1))
        if last or t.gp1:
            u += (
                np.float32(t.likelihood_path)
                * _nearness(Metric(p[None], 2 * t.wp * spacing / size), own, others)[0]
            )
        if last or t.spread1:
            u = spread(u, links, t.spread * size / spacing)
        if not last:
            if t.geonear:
                near = np.exp(-(go + gb) / np.float32(t.geonear))
            else:
                E = Metric(v[:0], spacing)
                near = np.exp(
                    -(E.distance_from(own, 1) + E.distance_from(others, 1))
                    / np.float32(strokes.clearance * t.near)
                )
            p = intensities.likelihood((u > 0) * near + own, (u <= 0) * near + others, t.hs2)
    return u, (vv, q)


def cut_sketch(u, contrast, cells, strokes, t, solver, memo):
    own, others, size, spacing = strokes.own, strokes.others, strokes.size, cells.spacing
    vv, q = contrast
    offsets = forward_offsets(t.sconn)
    offsets = offsets[(np.abs(offsets) < own.shape).all(axis=1)]
    areas = (
        crofton_weights(offsets, spacing)
        * t.sketch_smoothness
        * size
        / spacing[np.array(own.shape) > 1].prod()
    )
    weights = contrast_weights(vv, offsets, sigma=float(np.sqrt(q * t.sig / 2)))
    scale = LARGEST_WEIGHT / (areas.max() * (1 + t.floor))
    weights = (
        (weights + np.float32(t.floor)) * (scale * areas).astype(np.float32)[:, None, None, None]
    ).astype(np.int16)
    terminal = (u * np.float32(scale)).astype(np.int32)
    terminal[others | cells.barred] = -_HARD
    terminal[own] = _HARD
    inside = min_cut(terminal, weights, offsets, solver=solver).source_side
    pieces, count = ndimage.label(inside, np.ones((3, 3, 3)))
    seeded = np.zeros(count + 1, bool)
    seeded[pieces[own]] = True
    return seeded[pieces]
