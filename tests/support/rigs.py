"""A rendered studio: as footage on disk, and as the hands that a faultless or noisy model would see in it."""

from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import cache

import cv2
import numpy as np

from handcore.hand import Hand
from handcore.images import encode_jpeg
from handcore.triangulation import View
from handdata.rendering.studio import Studio
from handspan.media.calibrations import to_toml
from handspan.media.video import VideoWriter
from helpers import write

STUDIO = Studio(1, cameras=3)
CAMERAS = STUDIO.cameras
FPS = 10


@cache
def joints_at(time_s):
    return STUDIO.joints_mm(time_s)


@cache
def shot(camera, frame):
    return STUDIO.render(camera, frame / FPS)


def film(path, frames, times_s=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(VideoWriter(path, Fraction(FPS))) as video:
        for at, rgb in enumerate(frames):
            video.write(rgb, times_s[at] if times_s else at / FPS)
    return path


def photograph(folder, frames, cameras=range(3)):
    for camera in cameras:
        for frame in frames:
            write(folder / f"cam{camera}/{frame}_view{camera}.jpg", encode_jpeg(shot(camera, frame)))
    return folder


def calibration_file(path, cameras=CAMERAS, mm_per_unit=1):
    return write(path, to_toml([one.scaled(1 / mm_per_unit) for one in cameras]))


def bumped(camera, degrees):
    return replace(camera, world_to_camera=cv2.Rodrigues(np.radians([degrees, 0, 0]))[0] @ camera.pose)


def view_of(camera, joints_world_mm, rng=None, noise_px=2.0, size=1.0):
    """`size` is how large the model takes the hand to be, and so how far away."""
    rng, noise = rng or np.random.default_rng(0), bool(rng)
    points = size * camera.to_camera(joints_world_mm) + noise * rng.normal(0, 5, (21, 3))
    pixels = camera.project(joints_world_mm) + noise * rng.normal(0, noise_px, (21, 2))
    return View(camera, Hand(pixels, points - points[0], points[0], "right", expected_error_mm=np.full(21, 15.0)))


def sightings_of(lags, moments=60, still=False):
    """At 30 frames a second, with noise, misjudged sizes, misses, and some sides mistaken."""
    rng, rows = np.random.default_rng(0), []
    for camera, lag in zip(CAMERAS, lags, strict=True):
        for moment in range(moments):
            hands = joints_at(0 if still else (moment + lag) / 30)[:: -1 if rng.random() < 0.05 else 1]
            for joints in hands:
                points = camera.to_camera(view_of(camera, joints, rng, size=rng.normal(1, 0.05)).points_mm)
                rows.append(points * (np.nan if rng.random() < 0.1 else 1))
    return np.reshape(rows, (len(lags), moments, 2, 21, 3))


def error_mm(hand, frame):
    """Of a hand in `predict`'s JSON, against the true hand of its side."""
    truth = joints_at(frame / FPS)[int(hand["side"] == "left")]
    return np.linalg.norm(hand["joints_world_mm"] - truth, axis=1).mean()
