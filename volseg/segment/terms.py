"""The terms whose sum is a cell's preference for an object. Positive values favour the object."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from volseg.parallel import map_threads
from volseg.segment.geodesic import Metric
from volseg.segment.intensity import Intensities, Window, find_window
from volseg.segment.lattice import Cells
from volseg.segment.memo import Memo, round_log
from volseg.segment.options import SegmentOptions
from volseg.segment.strokes import Strokes


class Features:
    """What follows from the image and the seeds' scale alone, so that it outlasts most edits of the seeds.

    `steps` are the sides of a cell in sizes of the object. Arrays are (channel, z, y, x).
    """

    def __init__(self, cells: Cells, window: Window, steps: np.ndarray, options: SegmentOptions) -> None:
        self.cells, self.options, self.memo = cells, options, Memo()
        widths = cells.round_widths
        denoised = ndimage.gaussian_filter(cells.image, [0, *options.denoising * widths], mode="nearest")
        self.intensities = Intensities(denoised, window, options)
        ranked = np.concatenate([self.intensities.values, options.rank_weight * self.intensities.ranks()])
        self.values = ranked / len(cells.image) ** 0.5
        # A step between thick slices may cross an edge and miss it, so it counts as longer than it is.
        self.step_lengths = options.path_length * steps / np.sqrt(widths)
        self.metric = Metric(self.values, self.step_lengths)
        self.roughness = self.intensities.roughness(options.texture_radius * widths)


class Cues:
    """What the terms share, for the strokes of the object, of other objects and of the background.

    Arrays are (z, y, x). `likelihood` is from -1 to 1. `to_own`, `to_other_objects` and `to_background` are
    geodesic distances through the image. `joined` is 1 where a cell, and all of some path to it from the
    seeds, looks like nothing but the object.
    """

    def __init__(self, features: Features, own: Strokes, other_objects: Strokes, background: Strokes) -> None:
        self.features, self.own, self.others = features, own, background | other_objects
        self.options = options = features.options
        blur = options.likelihood_blur * features.cells.round_widths
        likelihood = features.intensities.likelihood(own, self.others)
        self.likelihood = ndimage.gaussian_filter(likelihood, blur, mode="nearest", radius=1)
        starts = {
            "own": own.start_offsets,
            "background": background.start_offsets,
            "other objects": np.where(other_objects.mask, np.float32(0), np.float32(np.inf)),
        }
        gap = self._typical_gap(features.values)
        # An edit changes one kind of seed, so the other kinds' distances are kept.
        self.to_own, self.to_background, self.to_other_objects = map_threads(
            lambda kind: features.memo.call(kind, features.metric.distance_from, gap * starts[kind]), starts
        )
        gap = self._typical_gap(self.likelihood[None])
        others_start = np.minimum(starts["background"], starts["other objects"])
        self.likelihood_starts = gap * starts["own"], gap * others_start
        plainness = np.minimum(self.likelihood, options.plain_likelihood)
        barrier = Metric(plainness[None], np.zeros(3)).distance_from(self.likelihood_starts[0])
        alike = np.maximum(plainness / options.plain_likelihood, 0)
        self.joined = np.square(np.square(alike)) * np.exp(-barrier / options.barrier_scale)

    def _typical_gap(self, values: np.ndarray) -> float:
        """About how far the other strokes are from the object's, through `values` (channel, z, y, x)."""
        steps = values[:, self.others.mask] - np.median(values[:, self.own.mask], axis=1, keepdims=True)
        change = np.median(np.linalg.norm(steps, axis=0)) if steps.size else 0
        return round_log(self.options.path_length + change, self.options)


def nearness(to_own: np.ndarray, to_others: np.ndarray) -> np.ndarray:
    """1 on the object's seeds, -1 on the others, and 0 half way."""
    return (to_others - to_own) / (to_others + to_own + 1e-9)


def geodesic_nearness(cues: Cues) -> np.ndarray:
    """How much nearer a cell is to the object's strokes than to others, when crossing an edge is far.

    What is farther from the object than most other strokes are is background, marked or not. A cell that is
    plainly joined to the object is exempt, so that a vessel is followed however far it runs.
    """
    to_others = np.minimum(cues.to_other_objects, cues.to_background)
    limit = cues.others.quantile(cues.to_own[cues.others.cells]) if len(cues.others) else np.inf
    limited = nearness(cues.to_own, np.minimum(to_others, limit))
    return cues.joined * nearness(cues.to_own, to_others) + (1 - cues.joined) * limited


def likelihood_nearness(cues: Cues) -> np.ndarray:
    """The same by changes of likelihood, so that contrasts within a mixed object, as in bone, are not far."""
    likelihood = np.minimum(cues.likelihood[None], cues.options.sure_likelihood)
    metric = Metric(likelihood, cues.features.step_lengths)
    return nearness(*map_threads(metric.distance_from, cues.likelihood_starts))


def intensity_likelihood(cues: Cues) -> np.ndarray:
    """How much likelier a cell's intensity is under the object's strokes than under the others."""
    return cues.options.likelihood * cues.likelihood


def texture_likelihood(cues: Cues) -> np.ndarray:
    """The same for the local standard deviation, which tells apart tissues of one mean intensity."""
    roughness, options = cues.features.roughness, cues.options
    window = find_window(roughness, cues.own, cues.others)
    texture = cues.features.memo.call("texture", Intensities, roughness, window, options)
    return options.texture * texture.likelihood(cues.own, cues.others)


def remoteness(cues: Cues) -> np.ndarray:
    """Against cells that are far from the object's strokes and not plainly joined to them. It stops leaks."""
    return -cues.options.remoteness * np.tanh(cues.to_own / cues.options.remote_distance) * (1 - cues.joined)


def bias(cues: Cues) -> float:
    """For the object everywhere: its strokes lie deep inside it, and the background's close outside."""
    return cues.options.bias


TERMS: list[Callable[[Cues], np.ndarray | float]] = [
    geodesic_nearness,
    likelihood_nearness,
    intensity_likelihood,
    texture_likelihood,
    remoteness,
    bias,
]
