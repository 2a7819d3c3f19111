"""Which photograph paints each face, and how each is levelled to the others."""

from typing import NamedTuple

import numpy as np

from volseg.cut import GraphLabeller
from volseg.mesh import Mesh
from volseg.reconstruct.colour import fill_in
from volseg.reconstruct.texture.options import TextureOptions
from volseg.reconstruct.texture.survey import Survey, row_medians
from volseg.surface.adjacency import face_means, face_pairs, mixing, vertex_means

_TINY = np.float32(1e-20)
_GAIN_ROUNDS = 4
_GAIN_FACES = 4000
_UNSEEN_COST = 6.0
_STEPS = 64  # To a unit of cost. Small whole numbers are cut fastest.


class Recipe(NamedTuple):
    """A texel is the mean, by `weights` (vertices, views), of each photograph times its `gains` (views, 3)
    plus its `offsets` (vertices, views, 3). `leads` are the weights of the chosen views alone, and `colours`
    (vertices, 3) what the views agree on.
    """

    weights: np.ndarray
    leads: np.ndarray
    gains: np.ndarray
    offsets: np.ndarray
    colours: np.ndarray


def _mean(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights[:, None] @ colours)[:, 0] / (weights.sum(axis=1, keepdims=True) + _TINY)


def _agreement(colours: np.ndarray, votes: np.ndarray, options: TextureOptions) -> np.ndarray:
    """From 1 to 0, as a view's colour of a face leaves the median: a highlight, or something in front."""
    usual = np.column_stack([row_medians(colours[..., channel], votes) for channel in range(3)])
    apart = np.linalg.norm(colours - usual[:, None], axis=2) / np.float32(3**0.5)
    spread = np.clip(3 * row_medians(apart, votes), *options.outlier_levels)
    return 1 / (1 + (apart / spread[:, None]) ** 4)


def _gains(colours: np.ndarray, votes: np.ndarray, options: TextureOptions) -> np.ndarray:
    """The factors on each view's red, green and blue that bring it to the common exposure."""
    gains = np.ones(colours.shape[1:], np.float32)
    for _ in range(_GAIN_ROUNDS):
        levelled = colours * gains
        weights = votes * np.sqrt(_agreement(levelled, votes, options))
        wanted, found = weights.T @ _mean(levelled, weights), np.einsum("fv,fvc->vc", weights, colours)
        gains = (wanted + 1) / (found + 1)
        gains /= np.exp(np.average(np.log(gains), axis=0, weights=weights.sum(axis=0) + _TINY))
    return gains


def _cut(mesh: Mesh, merit: np.ndarray, discord: np.ndarray, options: TextureOptions) -> np.ndarray:
    """Each face's view: good ones, in patches with short seams where the views' `discord` is low."""
    costs = np.minimum(-np.log(merit + _TINY), _UNSEEN_COST)
    pairs = face_pairs(mesh)
    seams = options.seam_cost * (1 + np.minimum(discord[pairs].mean(axis=1) / options.seam_levels, 2))
    labeller = GraphLabeller(len(merit), pairs, np.rint(_STEPS * seams))
    return labeller.minimise(np.rint(_STEPS * costs.T))


def choose(mesh: Mesh, found: Survey, options: TextureOptions) -> Recipe:
    """Detail comes from the view that a graph cut picks, and broad colour from all the views that agree."""
    votes = found.worth / (found.worth.max(axis=1, keepdims=True) + _TINY)
    some = np.s_[:: len(votes) // _GAIN_FACES + 1]
    gains = _gains(found.colours[some], np.sqrt(votes[some]), options)
    colours = found.colours * gains
    to_vertices, blur = face_means(mesh), vertex_means(mesh)
    agreement = np.where(votes > 0, np.maximum(_agreement(colours, np.sqrt(votes), options), 1e-3), 1)
    # The rim of a highlight or of an obstacle is suspect too, so a vertex is as bad as its worst face.
    trust = np.minimum.reduceat(agreement[to_vertices.indices], to_vertices.indptr[:-1])
    merit = votes * (mixing(mesh) @ trust)
    merit /= merit.max(axis=1, keepdims=True) + _TINY
    agreed = _mean(colours, merit)
    discord = _mean(np.abs(colours - agreed[:, None]), merit).mean(axis=1)
    chosen = np.eye(merit.shape[1], dtype=np.float32)[_cut(mesh, merit, discord, options)] * merit
    leads = trust * (to_vertices @ chosen)
    weights = leads + trust * (to_vertices @ (options.support * merit**options.support_power))
    weights /= weights.sum(axis=1, keepdims=True) + _TINY
    weights = np.maximum(weights - options.least_weight * weights.max(axis=1, keepdims=True), 0)
    leads /= leads.sum(axis=1, keepdims=True) + _TINY

    sums = np.dstack([(agreed[:, None] - colours) * merit[..., None], merit]).reshape(len(merit), -1)
    sums = to_vertices @ sums
    for _ in range(options.levelling_blurs):
        sums = blur @ sums
    sums = sums.reshape(len(sums), -1, 4)
    seen = merit.any(axis=1, keepdims=True)
    base = fill_in(mesh.faces, to_vertices @ (np.hstack([agreed, seen]) * seen))
    return Recipe(weights, leads, gains, sums[..., :3] / (sums[..., 3:] + _TINY), base)
