"""Stored rows to augmented training batches. Plain and seeded: Ray Data only decides where it runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.sample import Row
from handcore.skeleton import WRIST, known

# B rows by T pictures. Joints are in the crop's frame, zero where their mask is false.
#   crops [B,T,H,W,3] uint8      axes [B,T,3,3] source camera to crop
#   joints_mm [B,T,21,3], wrist-relative, with known_mm [B,T,21]
#   joints_px [B,T,21,2] with known_px [B,T,21]
#   looks_right [B,T] with known_side [B,T]
Batch = dict[str, np.ndarray]


@dataclass(frozen=True)
class Augmentation:
    rotation_deg: float = 30.0
    scale: float = 0.15  # the view widens or narrows by up to this share
    shift: float = 0.08  # in box sides
    colour: float = 0.25
    motion_blur: float = 0.25  # share of pictures
    wrong_side: float = 0.1  # share of known-side rows shown as left hands, with the side loss only
    views: int = 1  # augmentations of each row, along T

    def __post_init__(self) -> None:
        for name in ("scale", "shift", "colour", "wrong_side"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 0 and below 1")
        if not (0 <= self.motion_blur <= 1 and 0 <= self.rotation_deg <= 180 and self.views >= 1):
            raise InputError("motion_blur must be within 0-1, rotation_deg within 0-180, and views at least 1")


def make_batch(
    rows: Sequence[Row], settings: CropSettings, augmentation: Augmentation, rng: np.random.Generator
) -> Batch:
    views = [view for row in rows for view in _views(row, settings, augmentation, rng)]
    return {
        key: np.stack([view[key] for view in views]).reshape(len(rows), -1, *first.shape)
        for key, first in views[0].items()
    }


def _views(row: Row, settings: CropSettings, how: Augmentation, rng: np.random.Generator) -> list[Batch]:
    sample, image = row.sample, row.image()
    known_side = sample.side != "unknown"
    wrong_side = known_side and rng.random() < how.wrong_side
    mirrored = (sample.side == "left") != wrong_side if known_side else rng.random() < 0.5
    views = []
    for _ in range(how.views):
        roll, scale, right, down = rng.uniform(-1, 1, 4)
        crop = Crop.around(
            row.box_px,
            row.camera,
            settings,
            mirrored=mirrored,
            roll_deg=roll * how.rotation_deg,
            scale=1 + scale * how.scale,
            shift=(right * how.shift, down * how.shift),
        )
        pixels = _recolour(crop.pixels(image, row.to_region), how.colour, rng)
        if rng.random() < how.motion_blur:
            pixels = _smear(pixels, rng)
        joints_mm = crop.to_crop_mm(sample.joints_mm - sample.joints_mm[WRIST])
        joints_px = crop.to_crop_px(sample.joints_px)
        known_mm, known_px = known(joints_mm) & (not wrong_side), known(joints_px) & (not wrong_side)
        views.append(
            {
                "crops": pixels,
                "axes": crop.axes.astype(np.float32),
                "joints_mm": np.where(known_mm[:, None], joints_mm, 0).astype(np.float32),
                "known_mm": known_mm,
                "joints_px": np.where(known_px[:, None], joints_px, 0).astype(np.float32),
                "known_px": known_px,
                "looks_right": np.array(not wrong_side),
                "known_side": np.array(known_side),
            }
        )
    return views


def _recolour(pixels: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Random brightness, contrast, saturation and white balance, as one colour matrix."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    balance = 1 + rng.uniform(-strength, strength, 3) / 3
    matrix = np.empty((3, 4))
    matrix[:, :3] = (saturation * np.eye(3) + (1 - saturation) / 3) * balance[:, None] * brightness * contrast
    matrix[:, 3] = 110 * brightness * (1 - contrast)
    return cv2.transform(pixels, matrix)


def _smear(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Motion blur along a random direction, up to a twentieth of the crop long."""
    radius = int(rng.integers(1, max(len(pixels) // 40, 1) + 1))
    angle = rng.uniform(0, np.pi)
    dx, dy = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    cv2.line(kernel, (radius - dx, radius - dy), (radius + dx, radius + dy), 1.0)
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())
