"""Draws the pictures of methods.md: python docs/draw_methods.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import volseg as vs
from volseg import methods

ROOT = Path(__file__).parents[1]
SIDE = 160
Y, X = np.indices((SIDE, SIDE))
RANDOM = np.random.default_rng(0)
COLOURS = np.array(
    [(35, 40, 55), (240, 110, 90), (90, 160, 240), (150, 220, 90), (240, 210, 90), (200, 120, 230)]
)
YELLOW = (255, 220, 0)
BLOB = np.hypot(Y - 80, X - 80) < 42 + 10 * np.cos(5 * np.arctan2(Y - 80, X - 80))
SHAPES = np.select(
    [
        np.hypot(Y - 50, X - 48) < 32,
        (abs(Y - 120) < 20) & (abs(X - 55) < 35),
        abs(Y - 85) + 2 * abs(X - 122) < 58,
    ],
    [1, 2, 3],
)


def noisy(image, sigma):
    return np.clip(image + RANDOM.normal(0, sigma, np.shape(image)), 0, 255).astype(np.uint8)


def texture(colour, swing):
    waves = cv2.resize(RANDOM.normal(0, swing, (16, 16, 3)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return noisy(colour + waves, 3)


def rgb(image):
    return np.dstack([image] * 3) if image.ndim == 2 else image.copy()


def regions(result):
    return COLOURS[result.labels.array[0] % len(COLOURS)]


def outlined(image, labels):
    picture = rgb(image)
    picture[cv2.morphologyEx(labels.array[0], cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0] = YELLOW
    return picture


def save(name, *panels):
    padded = [np.pad(rgb(panel), ((0, 0), (0, 4), (0, 0)), constant_values=255) for panel in panels]
    picture = Image.fromarray(np.hstack(padded)[:, :-4].astype(np.uint8))
    picture.save(ROOT / f"docs/images/methods-{name}.jpg", quality=80, subsampling=0)


def draw_marked():
    photo = np.where(BLOB[..., None], texture((190, 120, 80), 22), texture((90, 130, 90), 22))
    seeds = np.zeros(BLOB.shape, np.uint8)
    cv2.line(seeds, (55, 70), (110, 85), 1, 3)
    cv2.polylines(seeds, [np.array([(10, 140), (12, 12), (145, 15)])], False, 2, 3)
    marked = np.where(seeds[..., None], COLOURS[seeds], photo)
    cuts = (methods.boykov_jolly(photo, seeds, appearance=kind) for kind in ("none", "histogram", "mixture"))
    save("boykov-jolly", marked, *map(regions, cuts))
    boxed = cv2.rectangle(photo.copy(), (22, 20), (140, 140), YELLOW)
    save("grabcut", boxed, outlined(photo, methods.grabcut(photo, (22, 20, 140, 140)).labels))
    points = [(80, 131), (128, 96), (110, 39), (50, 39), (32, 96)]
    clicked = photo.copy()
    for y, x in points:
        cv2.circle(clicked, (x, y), 3, YELLOW, -1)
    save("live-wire", clicked, outlined(photo, methods.trace_outline(photo, points).labels))


def draw_thresholds():
    head = vs.read_volume(ROOT / "data/ch2.nii.gz").array[95, ::-1]
    head = noisy(cv2.resize(head, (134, SIDE), interpolation=cv2.INTER_AREA) * 1.6, 22)
    save("threshold", head, *(regions(methods.threshold(head, 160, smoothness=each)) for each in (0, 1)))
    room = texture((120, 120, 130), 35)
    shot = noisy(np.where(BLOB[..., None], texture((140, 115, 100), 35), room), 5)
    save("subtract", shot, room, regions(methods.subtract_background(shot, room)))
    chances = 1 / (1 + np.exp(RANDOM.normal(1 - 2 * BLOB, 1.5)))
    save(
        "probability",
        255 * chances,
        COLOURS[(chances > 0.5) * 1],
        regions(methods.clean_probabilities(chances)),
    )


def draw_regions():
    photo = noisy(np.array([(70, 80, 90), (180, 80, 70), (70, 130, 190), (170, 190, 90)])[SHAPES], 28)
    save("kmeans", photo, regions(methods.kmeans(photo, 4)), regions(methods.kmeans(photo, 6, position=1.5)))
    save("label-costs", photo, regions(methods.describe_regions(photo)))
    grey = noisy(50 + 50 * SHAPES, 30)
    save("chan-vese", grey, regions(methods.chan_vese(grey)), regions(methods.chan_vese(grey, 4)))
    hues, strength = RANDOM.uniform(0, 2 * np.pi, (SIDE, SIDE, 1)), np.where(BLOB, 110, 35)[..., None]
    confetti = noisy(128 + strength * np.cos(hues + np.array([0, 2.1, 4.2])), 5)
    save("kernel-cut", confetti, regions(methods.kmeans(confetti)), regions(methods.kernel_cut(confetti)))


def pebbles():
    picture = np.full((SIDE, SIDE, 3), 45, np.uint8)
    for x, y, radius, *colour in RANDOM.integers(
        (0, 0, 7, 90, 90, 90), (SIDE, SIDE, 15, 250, 220, 200), (45, 6)
    ).tolist():
        cv2.circle(picture, (x, y), radius, colour, -1, cv2.LINE_AA)
    return picture


def draw_seams():
    first, second = pebbles(), pebbles()
    joined = methods.join_images(first, second, (0, 80))
    save(
        "seam", np.hstack([first[:, :120], second[:, 40:]]), outlined(joined.volume.array[0], joined.sources)
    )
    time = np.arange(60)[:, None, None]
    video = noisy(128 + 100 * np.sin(time * (0.35 + X[:8] / 600) + X[:8] / 15), 1)
    rows = (np.vstack([frames[:, 0]] * 2) for frames in (video, methods.loop_video(video, overlap=20).frames))
    save("loop", *(cv2.resize(row, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST) for row in rows))


if __name__ == "__main__":
    draw_marked()
    draw_thresholds()
    draw_regions()
    draw_seams()
