"""Cuts the object out of one photograph, given a guess at its solid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera
from volseg.parallel import map_threads
from volseg.reconstruct.backdrop import without_holes
from volseg.reconstruct.closeups import Closeup
from volseg.reconstruct.consensus import Solid, Testimony
from volseg.reconstruct.grabcut import GrabCutOptions, cut_mask, sharpened
from volseg.reconstruct.palettes import PaletteOptions, colour_odds
from volseg.reconstruct.pictures import grown, signed_distance
from volseg.reconstruct.raster import render_faces
from volseg.reconstruct.skin import Skin
from volseg.reconstruct.support import Support
from volseg.reconstruct.survey import Sight
from volseg.reconstruct.tabletop import Tabletop
from volseg.views import View

_CERTAIN = 20.0  # Nats.
_BURNT = 250  # The brightness from which a pixel is overexposed.
_VETO = 1000.0  # Votes.
_PLUMB_LINES = 3000  # Enough to fill the space under a solid, in a picture of the rounds.


class Round(NamedTuple):
    """One turn of outlines and solid. Lengths are shares of the object's."""

    resolution: int  # Voxels along the longest side of the solid's box.
    pixels: int  # Along the object's length, in the pictures that are cut.
    depth: float  # Nats for the side that a pixel's trusted depth lies on. Depths spill over outlines.
    surface: float  # Votes for a voxel just behind such a depth.
    margin: float  # How far the solid may grow.
    inner: float  # How far inside the last solid's outline the object's colours are learnt.
    outer: float  # Likewise outside, for the background's.
    footing: float = 0.0  # Under parts as low as this, a plain foot may have gone unmatched.


class OutlineOptions(NamedTuple):
    """Lengths are shares of the object's, and evidence is in nats for a pixel."""

    final_pixels: int = 600  # Along the object's length in the last cut, at most.
    smoothness: float = 3.0  # For an edge between like pixels.
    clearance: float = 0.015  # Above the support, where a depth speaks for neither side.
    elsewhere: float = 0.2  # The trust in a depth off the object, from which a pixel shows no foot.
    prior: float = 0.7  # For the side of the last solid's outline that a pixel is on, in the rounds.
    prior_width: float = 0.03  # From that outline to where the prior has its full strength.
    sure: float = 2.0  # Of background, from which a pixel has a whole vote against the solid.
    least_vote: float = 0.3  # Of any pixel outside the outline.
    plainly: float = 3.0  # Of background, for a pixel with the support's tones to be a clear sight of it.
    clear_vote: float = 2.5  # Of such a pixel. An opening may show in only two or three views.
    hole_vote: float = 0.4  # The share of its vote that any other has in a hole, which may be a reflection.
    familiar: float = 0.8  # The most against a pixel, for each squared deviation from its place's tones.
    opening: float = 0.1  # Of a hole in an outline. If as much is the support and not the object, it is real,
    least_opening: float = 0.02  # provided that this part is so wide.
    opening_vote: float = 8.0  # Of each pixel in it.
    inside_vote: float = 0.07  # Of a pixel within the outline, for the solid.
    unexplained_vote: float = 0.6  # Of a sure one that the last solid did not cover.
    band: float = 0.02  # From the solid's outline, where the last cut's prior has reached `band_prior`.
    band_prior: float = 3.0
    unsure: float = 0.5  # Bands from that outline, within which no colours are learnt.
    farthest: float = 1.5  # Bands that the cut may move outwards. A deeper bite inwards is filled again.
    deepest: float = 2.5  # Bands that it may move inwards, unless the support shows.
    whole_mark: float = 0.35  # Of the solid's picture. A mark that covers less only points at the object.
    mark_slack: float = 0.03  # By which a mark's outline may err.
    palettes: PaletteOptions = PaletteOptions()
    cut: GrabCutOptions = GrabCutOptions(least_cover=0.5)


@dataclass(frozen=True, eq=False)
class Guess:
    """The object as far as it is known, what it stands on, and the colours of both."""

    solid: Solid
    support: Support | None
    tabletop: Tabletop | None = None
    skin: Skin | None = None

    @cached_property
    def length(self) -> float:
        return float(np.ptp(self._sample, axis=0).max())

    @cached_property
    def _sample(self) -> np.ndarray:
        return self.solid.mesh.vertices[:: len(self.solid.mesh.vertices) // 500 + 1]

    def box(self, margin: float, bounds: np.ndarray | None = None) -> np.ndarray:
        """(2, 3) corners, with a margin that is a share of the length, but within `bounds`."""
        vertices, room = self.solid.mesh.vertices, margin * self.length
        box = np.array([vertices.min(axis=0) - room, vertices.max(axis=0) + room])
        return box if bounds is None else box.clip(*bounds)

    def closeup(self, view: View, margin: float, pixels: int) -> Closeup:
        steps = np.vstack([np.eye(3), -np.eye(3)]) * margin * self.length
        return Closeup.of(view, (self._sample[:, None] + steps).reshape(-1, 3), self.length / pixels)

    def shown(self, camera: Camera) -> np.ndarray:
        """The solid's face at each pixel, or -1."""
        return render_faces(self.solid.mesh, camera, closed=True)[1]

    def pixel(self, camera: Camera) -> np.float32:
        """A pixel's width at the object, as a share of its length."""
        return np.float32(np.abs(camera.depth(self._sample)).mean() / camera.focal_length / self.length)

    def beneath(self, camera: Camera, reach: float) -> np.ndarray:
        """The pixels that show the space between the support and the parts within `reach` lengths of it."""
        picture = np.zeros((camera.height, camera.width), np.uint8)
        if self.support is not None and reach:
            tops = self.solid.mesh.vertices[:: len(self.solid.mesh.vertices) // _PLUMB_LINES + 1]
            tops = tops[self.support.height(tops) < reach * self.length]
            feet = tops - self.support.height(tops)[:, None] * self.support.up
            lines = np.stack([camera.project(tops), camera.project(feet)], axis=1)
            cv2.polylines(picture, lines[np.isfinite(lines).all(axis=(1, 2))].astype(np.int32), False, 1, 2)
        return picture > 0

    def with_colours(self, sights: Sequence[Sight], footing: float = 0.0) -> "Guess":
        """The guess with the tones that the views show on the object, and the support beside it."""
        shown = map_threads(self.shown, [sight.view.camera for sight in sights])
        skin = Skin.of(self.solid.mesh, sights, shown)
        if self.support is None:
            return replace(self, skin=skin)
        hidden = [
            grown(faces >= 0, 1) | self.beneath(sight.view.camera, footing) & ~sight.trusted
            for sight, faces in zip(sights, shown, strict=True)
        ]
        tabletop = Tabletop.of(sights, hidden, self.support, self.box(0))
        return replace(self, tabletop=tabletop, skin=skin)

    def odds(
        self,
        closeup: Closeup,
        shown: np.ndarray,
        sides: tuple[np.ndarray, np.ndarray],
        wanted: np.ndarray,
        options: OutlineOptions,
        *,
        final: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`colour_odds`, the pixels that plainly show the support, and those where it belies the solid."""
        assert self.skin is not None
        (inside, outside), behind, (alike, akin) = sides, None, np.zeros((2, *wanted.shape), bool)
        if self.tabletop is not None:
            behind = self.tabletop.behind(closeup.camera, closeup.tones, outside)
            alike, akin = self.tabletop.matches(closeup.tones, behind)
        gaps, foreign = self.skin.compare(closeup.tones, shown)
        sides = inside & ~alike & ~grown(foreign, 1), outside
        odds = colour_odds(closeup.tones, sides, wanted, self.skin.palette, behind, options.palettes)
        if final:  # In the rounds, a false part of the solid would vouch for itself.
            odds = np.fmax(odds, -options.familiar * gaps**2)
        clear = alike & (cv2.blur(odds, (3, 3)) < -options.plainly)
        # A highlight and a white table are alike where both are burnt out.
        unlike = (gaps > self.skin.options.foreign) & (closeup.tones[..., 0] < _BURNT)
        return odds, clear, (clear & unlike) | (akin & foreign)


def testify(
    guess: Guess, step: Round, options: OutlineOptions, witness: tuple[View, Sight, Testimony | None]
) -> Testimony:
    """One view's rough outline and depths, from its photograph, its survey and what it said before."""
    view, sight, earlier = witness
    closeup = guess.closeup(view, step.margin + step.outer, step.pixels)
    shown, pixel = guess.shown(closeup.camera), guess.pixel(closeup.camera)
    cover = shown >= 0
    if earlier is None:  # The first guess is only a cloud of cells.
        cover = ~grown(~grown(cover, 2), 2)
    distance = signed_distance(cover) * pixel
    inside, outside, wanted = distance > step.inner, distance < -step.outer, distance > -step.margin
    outside &= ~without_holes(cover)  # A false hole would teach the object's colours as background.
    if earlier is not None:
        before = closeup.taken_from(earlier.votes, earlier.camera)
        opened = before <= -options.opening_vote
        inside, outside = inside & (before > 0), (outside & (before <= 0)) | (opened & ~grown(before > 0, 1))
    leaning, depth, trust = (
        closeup.taken_from(each, sight.view.camera)
        for each in (_depth_leaning(guess, sight, step.margin, options), sight.depth, sight.trust)
    )
    beneath = guess.beneath(closeup.camera, step.footing) & ~cover & (leaning > -options.elsewhere)
    outside &= ~beneath
    odds, clear, through = guess.odds(closeup, shown, (inside, outside), wanted, options)
    clear &= earlier is not None  # The first round has not learnt the colours of thin parts yet.
    evidence = odds + step.depth * leaning
    evidence += options.prior * (distance / options.prior_width).clip(-1, 1) * ~beneath
    evidence[~wanted] = -_CERTAIN
    sureness = cv2.blur(evidence, (5, 5)) / options.sure
    against, favour = (
        np.where(clear, -options.clear_vote, sureness.clip(-1, -options.least_vote)),
        np.full_like(sureness, options.inside_vote),
    )
    if earlier is not None:  # Something must cast the part of an outline that the solid does not.
        unexplained = options.unexplained_vote * sureness.clip(0, 1) * (distance < -step.inner)
        favour = np.maximum.reduce([favour, before, unexplained])
    if (mark := closeup.view.mask) is not None:
        into_mark = signed_distance(mark) * pixel
        evidence[into_mark > min(options.mark_slack, into_mark.max() / 2)] = _CERTAIN
        if (mark & cover).sum() > options.whole_mark * cover.sum():
            beyond = into_mark < -options.mark_slack
            evidence[beyond], against[beyond], trust[beyond] = -_CERTAIN, -_VETO, 0
    mask = cut_mask(evidence, closeup.contrast, options.smoothness, options.cut)
    doubtful = without_holes(mask) & ~clear & (against >= -1)
    if earlier is not None:  # A hole that the solid has too is no reflection.
        doubtful &= ~_openings(mask, ~cover, pixel, options)
    against[doubtful] *= options.hole_vote
    if earlier is not None:
        opening = _openings(mask, through | opened, pixel, options)
        against[opening] = np.minimum(against[opening], -options.opening_vote)
    return Testimony(closeup.camera, np.where(mask, favour, against), depth, trust)


def _openings(
    mask: np.ndarray, through: np.ndarray, pixel: np.float32, options: OutlineOptions
) -> np.ndarray:
    """The holes `through` which the support shows in part. The rest of each shows other things behind."""
    holes = without_holes(mask) & ~mask
    pieces = cv2.connectedComponents(holes.view(np.uint8))[1]
    return (
        holes
        & (
            np.bincount(pieces.ravel(), through.ravel() - options.opening)
            > (options.least_opening / pixel) ** 2
        )[pieces]
    )


def _depth_leaning(guess: Guess, sight: Sight, margin: float, options: OutlineOptions) -> np.ndarray:
    """From 1 where a pixel's depth surely puts it on the object, to -1 where surely elsewhere."""
    side = np.where(sight.within(guess.box(margin)), np.float32(1), np.float32(-1))
    if guess.support is not None:
        above = guess.support.height(sight.points) / (options.clearance * guess.length) - 1
        side = np.minimum(side, above.clip(-1, 1), dtype=np.float32)
    return cv2.blur(side * sight.trust, (5, 5))


def final_outline(guess: Guess, view: View, options: OutlineOptions) -> np.ndarray:
    """The view's mask: the solid's picture, with its outline moved to the edges that are near."""
    closeup = guess.closeup(replace(view, mask=None), 4 * options.band, options.final_pixels)
    cover = (shown := guess.shown(closeup.camera)) >= 0
    distance = signed_distance(cover) * (guess.pixel(closeup.camera) / options.band)
    # A hole in the solid may be false, so the background's colours are not learnt in it.
    np.maximum(distance, -options.unsure, out=distance, where=without_holes(cover))
    wanted = distance > -options.farthest
    odds, clear, _ = guess.odds(
        closeup, shown, (distance > options.unsure, distance < -options.unsure), wanted, options, final=True
    )
    wanted &= grown(clear, 2) | (distance < options.deepest)
    evidence = np.where(
        wanted,
        odds + options.band_prior * np.minimum(distance, options.unsure),
        np.sign(distance) * _CERTAIN,
    )
    mask = cut_mask(evidence, closeup.contrast, options.smoothness, options.cut)
    image = np.asarray(closeup.view.image)
    mask = sharpened(mask, image, image, 1, options.cut)
    bitten = ~mask & ~grown(clear, 4) & (distance > options.farthest)
    if bitten.any():  # By something in front of the object, or of its colour behind it.
        mask |= (
            cover
            & ~clear
            & grown(bitten, round(options.deepest * options.band / guess.pixel(closeup.camera)))
        )
    return closeup.put_back(mask, view.camera)
