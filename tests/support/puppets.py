"""Two rendered hands on black, one red and one green, and backends that need no training to see them.

The backends get only pixels, so a hand that is covered or out of the picture is gone for them too. Blue rises to the
right, which shows them whether a crop is mirrored.
"""

from functools import cache

import cv2
import numpy as np

from handcore.crop import CropSettings
from handcore.detector import STRIDE, xys_of
from handcore.estimator import PoseEstimator
from handcore.predictor import Predictor
from handcore.skeleton import tight_box
from handdata.collages import Collage, Layer
from handdata.rendering.scene import Scene
from helpers import detector_of

WIDTH, HEIGHT, HAND_PX = 480, 240, 70
RED, GREEN = 0, 1
SCENES = (Scene(4), Scene(9))


@cache
def _layer(colour):
    whole = Layer.rendered(SCENES[colour])
    hull = cv2.fillConvexPoly(np.zeros_like(whole.cover), cv2.convexHull(whole.points_px.astype(np.int32)), 255)
    pixels = np.zeros_like(whole.pixels)
    pixels[..., colour] = np.maximum(whole.pixels.max(axis=2), 200)
    return Layer(pixels, whole.points_px, hull)


def frame(*hands):
    """Each hand is a colour and its x and y. Later ones are in front."""
    collage = Collage(np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    for colour, x, y in hands:
        collage.lay(_layer(colour), np.array([x, y, HAND_PX], float))
    collage.pixels[..., 2] = np.linspace(20, 250, WIDTH)
    return collage.pixels


def _box(picture, colour):
    rows, columns = np.nonzero(picture[..., colour] > 100)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()], float) if len(rows) > 20 else None


def _cells(pictures):
    y, x = np.mgrid[: pictures.shape[1] // STRIDE, : pictures.shape[2] // STRIDE] * STRIDE + STRIDE / 2
    cells = np.tile(np.stack([0 * x, x, y, 0 * x + 48], axis=2), (len(pictures), 1, 1, 1))
    for picture, grid in zip(pictures, cells, strict=True):
        for colour in (RED, GREEN):
            if (box := _box(picture, colour)) is not None:
                box_xys, whole = xys_of(box), _layer(colour)
                shown = (picture[..., colour] > 100).sum() / box_xys[2] ** 2
                full = (whole.cover > 0).sum() / xys_of(tight_box(whole.points_px))[2] ** 2
                if shown > 0.7 * full:
                    grid[int(box_xys[1] // STRIDE), int(box_xys[0] // STRIDE)] = (0.95, *box_xys)
    return cells


def predictor(sides=("right", "left"), detector=True, noise_mm=0.0, presence=False):
    rng = np.random.default_rng(0)

    def one(crop):
        third = len(crop) // 3
        middle = crop[third:-third, third:-third].astype(int)
        colour = int(middle[..., GREEN].sum() > middle[..., RED].sum())
        across = middle[..., 2].max(axis=0)
        mirrored = across[0] > across[-1]
        flip = np.array([-1 if mirrored else 1, 1, 1])
        points, joints_mm = _layer(colour).points_px * flip[:2], SCENES[colour].joints_mm() * flip
        box = _box(crop, colour)
        now, wanted = xys_of(tight_box(points)), xys_of(np.array([20, 20, 44, 44.0]) if box is None else box)
        joints_mm = joints_mm + rng.normal(0, noise_mm, (21, 3))
        logit = 4.0 if mirrored == (sides[colour] == "left") else -4.0
        return joints_mm - joints_mm[0], (points - now[:2]) * wanted[2] / now[2] + wanted[:2], logit

    def backend(crops, state):
        outputs = dict(
            zip(
                ("joints_mm", "joints_px", "side_logit"), map(np.array, zip(*map(one, crops), strict=True)), strict=True
            )
        )
        if presence:
            shown = (crops[..., :2] > 100).any(axis=3).mean(axis=(1, 2)) > 0.05
            outputs["presence_logit"] = np.where(shown, 8.0, -8.0)
        return outputs | {"next_frames": state["frames"] + 1}

    start = {"frames": np.zeros(1, np.float32)}
    return Predictor(
        PoseEstimator(backend, CropSettings(64, 1.4), start), detector_of(_cells) if detector else None, "puppets"
    )


def centre(hand):
    return xys_of(tight_box(hand.joints_px))[:2]
