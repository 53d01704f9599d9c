"""Stored rows to augmented training batches. Plain and seeded: Ray Data only decides where it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.sample import Row, Sample
from handcore.skeleton import WRIST, known, tight_box

# B rows by T pictures. Joints are in the crop's frame, zero where their mask is false.
#   crops [B,T,H,W,3] uint8      axes [B,T,3,3] source camera to crop
#   joints_mm [B,T,21,3], wrist-relative, with known_mm [B,T,21]
#   joints_px [B,T,21,2] with known_px [B,T,21]; seen_px also counts hands shown the wrong way round
#   looks_right [B,T] with known_side [B,T]
#   follows [B,T]: the same hand as in the picture before
Batch = dict[str, np.ndarray]
MAX_FRAMES = 16  # a clip comes from one stored row group


@dataclass(frozen=True)
class Augmentation:
    rotation_deg: float = 30.0
    refit: bool = False  # frame the joints as they lie after the rotation, as a box at inference does
    scale: float = 0.15  # the view widens or narrows by up to this share
    shift: float = 0.08  # in box sides
    colour: float = 0.25
    motion_blur: float = 0.25  # share of pictures
    occlusion: float = 0.0  # share of pictures with a shape pasted over part of the hand
    wrong_side: float = 0.1  # share of known-side rows shown as left hands, with no 3D loss
    views: int = 1  # augmentations of each row, along T
    frames: int = 1  # consecutive frames in each of them
    shake: float = 0.15  # how far the framing moves from frame to frame, as a share of rotation, scale and shift

    def __post_init__(self) -> None:
        for name in ("scale", "shift", "colour", "wrong_side", "shake"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 0 and below 1")
        if not (
            0 <= self.motion_blur <= 1
            and 0 <= self.occlusion <= 1
            and 0 <= self.rotation_deg <= 180
            and self.views >= 1
        ):
            raise InputError(
                "motion_blur and occlusion must be within 0-1, rotation_deg within 0-180, and views at least 1"
            )
        if not 1 <= self.frames <= MAX_FRAMES:
            raise InputError(f"frames must be from 1 to {MAX_FRAMES}")


def clip_at(run: Sequence[Row], index: int, frames: int) -> list[Row]:
    """`frames` consecutive rows, from `run[index]` on where they fit. A short run's last row repeats.

    `run` is a stored row group: consecutive frames of one track, or rows that have none. A still brings other stills,
    since repeating it would cost the batch its variety.
    """
    if run[index].sample.track is None:
        return [run[(index + at * len(run) // frames) % len(run)] for at in range(frames)]
    start = max(min(index, len(run) - frames), 0)
    return [run[min(at, len(run) - 1)] for at in range(start, start + frames)]


def make_batch(
    clips: Sequence[Sequence[Row]], settings: CropSettings, augmentation: Augmentation, rng: np.random.Generator
) -> Batch:
    shots = [shot for clip in clips for shot in ([clip] if clip[0].sample.track else [[row] for row in clip])]
    pictures = [
        picture | {"follows": np.array(at > 0)}
        for shot in shots
        for at, picture in enumerate(_augmented(shot, settings, augmentation, rng))
    ]
    return {
        key: np.stack([picture[key] for picture in pictures]).reshape(len(clips), -1, *first.shape)
        for key, first in pictures[0].items()
    }


def _augmented(
    clip: Sequence[Row], settings: CropSettings, how: Augmentation, rng: np.random.Generator
) -> Iterator[Batch]:
    """Each view of the clip in turn. A view's frames share one augmentation, but for the shake."""
    side, images = clip[0].sample.side, [row.image() for row in clip]
    wrong_side = side != "unknown" and rng.random() < how.wrong_side
    mirrored = (side == "left") != wrong_side if side != "unknown" else rng.random() < 0.5
    for _ in range(how.views):
        framing, colours = rng.uniform(-1, 1, 4), _colour_matrix(how.colour, rng)
        blur = _smear_kernel(settings.size, rng) if rng.random() < how.motion_blur else None
        patch = rng.random(9) if how.occlusion and rng.random() < how.occlusion else None
        for row, image in zip(clip, images, strict=True):
            shaken = framing + how.shake * rng.uniform(-1, 1, 4) if len(clip) > 1 else framing
            roll, scale, right, down = shaken
            crop = Crop.around(
                _refitted(row, roll * how.rotation_deg) if how.refit else row.box_px,
                row.camera,
                settings,
                mirrored=mirrored,
                roll_deg=roll * how.rotation_deg,
                scale=1 + np.clip(scale, -1, 1) * how.scale,
                shift=(right * how.shift, down * how.shift),
            )
            pixels = crop.pixels(image, row.to_region)
            if patch is not None:
                _paste(pixels, patch)
            pixels = cv2.transform(pixels, colours)
            pixels = pixels if blur is None else cv2.filter2D(pixels, -1, blur)
            yield {"crops": pixels, **_labels(row.sample, crop, wrong_side)}


def _refitted(row: Row, roll_deg: float) -> np.ndarray:
    """A box in the source picture whose crop, rolled by this angle, is tight round the joints."""
    if row.sample.box_from != "joints":
        return row.box_px
    turn = cv2.getRotationMatrix2D((0, 0), -roll_deg, 1)[:, :2]
    low, high = tight_box(row.sample.joints_px @ turn.T).reshape(2, 2)
    centre, half = (low + high) / 2 @ turn, (high - low).max() / 2
    return np.concatenate([centre - half, centre + half])


def _labels(sample: Sample, crop: Crop, wrong_side: bool) -> Batch:
    joints_mm = crop.to_crop_mm(sample.joints_mm - sample.joints_mm[WRIST])
    joints_px = crop.to_crop_px(sample.joints_px)
    known_mm, known_px = known(joints_mm) & (not wrong_side), known(joints_px) & (not wrong_side)
    return {
        "axes": crop.axes.astype(np.float32),
        "joints_mm": np.where(known_mm[:, None], joints_mm, 0).astype(np.float32),
        "known_mm": known_mm,
        "joints_px": np.where(known(joints_px)[:, None], joints_px, 0).astype(np.float32),
        "seen_px": known(joints_px),
        "known_px": known_px,
        "looks_right": np.array(not wrong_side),
        "known_side": np.array(sample.side != "unknown"),
    }


def _colour_matrix(strength: float, rng: np.random.Generator) -> np.ndarray:
    """Random brightness, contrast, saturation and white balance."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    balance = 1 + rng.uniform(-strength, strength, 3) / 3
    matrix = np.empty((3, 4))
    matrix[:, :3] = (saturation * np.eye(3) + (1 - saturation) / 3) * balance[:, None] * brightness * contrast
    matrix[:, 3] = 110 * brightness * (1 - contrast)
    return matrix


def _paste(pixels: np.ndarray, draws: np.ndarray) -> None:
    """A plain ellipse, from nine numbers between 0 and 1."""
    centre, axes = len(pixels) * (0.15 + 0.7 * draws[:2]), len(pixels) * (0.08 + draws[2:4] * (0.2, 0.5))
    colour = 190 * draws[5] + 65 * draws[6:]
    cv2.ellipse(pixels, (centre.tolist(), axes.tolist(), 180 * draws[4]), colour.tolist(), -1, cv2.LINE_AA)


def _smear_kernel(size: int, rng: np.random.Generator) -> np.ndarray:
    """Motion blur along a random direction, up to a twentieth of the crop long."""
    radius = int(rng.integers(1, max(size // 40, 1) + 1))
    angle = rng.uniform(0, np.pi)
    dx, dy = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    cv2.line(kernel, (radius - dx, radius - dy), (radius + dx, radius + dy), 1.0)
    return kernel / kernel.sum()
