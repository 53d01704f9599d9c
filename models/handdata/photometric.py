"""Random changes to how a training picture looks. None of them moves a label."""

import cv2
import numpy as np

from handdata.rendering import distractors
from handdata.rendering.backgrounds import background

_PLAIN_SHARE = 0.4  # of a picture that has to be white for it to count as a studio photo


def colour_matrix(strength: float, rng: np.random.Generator) -> np.ndarray:
    """Random brightness, contrast, saturation and white balance."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    balance = 1 + rng.uniform(-strength, strength, 3) / 3
    matrix = np.empty((3, 4))
    matrix[:, :3] = (saturation * np.eye(3) + (1 - saturation) / 3) * balance[:, None] * brightness * contrast
    matrix[:, 3] = 110 * brightness * (1 - contrast)
    return matrix


def paste_ellipse(pixels: np.ndarray, draws: np.ndarray) -> None:
    """A plain ellipse, from nine numbers between 0 and 1."""
    centre, axes = len(pixels) * (0.15 + 0.7 * draws[:2]), len(pixels) * (0.08 + draws[2:4] * (0.2, 0.5))
    colour = 190 * draws[5] + 65 * draws[6:]
    cv2.ellipse(pixels, (centre.tolist(), axes.tolist(), 180 * draws[4]), colour.tolist(), -1, cv2.LINE_AA)


def paste_distractor(pixels: np.ndarray, rng: np.random.Generator, *, held: bool = True) -> None:
    """Something shaded and patterned over a square picture: as large as what a hand holds, or else as a hand."""
    sizes, places = ((0.35, 0.8), (0.2, 0.8)) if held else ((0.6, 1.5), (0.35, 0.65))
    size, (picture, cover) = len(pixels), distractors.distractor(rng)
    matrix = cv2.getRotationMatrix2D(
        (distractors.SIZE / 2,) * 2, rng.uniform(0, 360), rng.uniform(*sizes) * size / distractors.SIZE
    )
    matrix[:, 2] = matrix[:, 2] + size * rng.uniform(*places, 2) - distractors.SIZE / 2
    share = cv2.warpAffine(cover, matrix, (size, size)) / np.float32(255)
    pixels[:] = cv2.blendLinear(cv2.warpAffine(picture, matrix, (size, size)), pixels, share, 1 - share)


def motion_blur_kernel(size: int, rng: np.random.Generator) -> np.ndarray:
    """Motion blur along a random direction, up to a twentieth of the crop long."""
    radius = int(rng.integers(1, max(size // 40, 1) + 1))
    angle = rng.uniform(0, np.pi)
    dx, dy = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    cv2.line(kernel, (radius - dx, radius - dy), (radius + dx, radius + dy), 1.0)
    return kernel / kernel.sum()


def on_white(image: np.ndarray) -> bool:
    return bool((image[::8, ::8].min(axis=2) > 240).mean() > _PLAIN_SHARE)


def off_white(pixels: np.ndarray) -> np.ndarray:
    """1 on the subject of a studio photo; 0 on its white ground, and on the black outside the photo."""
    red, green, blue = cv2.split(pixels)
    skin = np.maximum((cv2.subtract(red, blue) - np.float32(12)) / 16, (np.float32(150) - green) / 30)
    return cv2.erode(np.clip(skin, 0, 1) * (cv2.max(red, blue) > 0), np.ones((2, 2)))


def with_backdrop(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square view of a studio photo, with clutter for its ground."""
    share = off_white(pixels)
    return cv2.blendLinear(pixels, background(rng, len(pixels)), share, 1 - share)


def fill_black(pixels: np.ndarray, rng: np.random.Generator) -> None:
    """Puts clutter where a square view reaches past its picture."""
    outside = cv2.inRange(pixels, np.zeros(3), np.zeros(3))
    if outside.any():
        cv2.copyTo(background(rng, len(pixels)), cv2.dilate(outside, np.ones((3, 3))), pixels)


def restyled(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another lamp and another camera might show it: uneven light, a colour cast, few pixels, sharpening."""
    size = pixels.shape[1::-1]
    light = rng.normal(0, 0.25, (3, 3, 1)) + rng.normal(0, 0.04, (3, 3, 3)) + rng.normal(0, 0.1, 3) - 0.15
    pixels = cv2.multiply(pixels, cv2.resize(np.exp(light).astype(np.float32), size), dtype=cv2.CV_8U)
    colourful = rng.uniform(0, 1.4) if rng.random() < 0.6 else 1
    pixels = cv2.transform(pixels, colourful * np.eye(3) + (1 - colourful) / 3)
    pixels = cv2.LUT(pixels, (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3))).astype(np.uint8))
    if (draw := rng.random()) < 0.35:
        shrink = rng.uniform(0.35, 0.75)
        return cv2.resize(cv2.resize(pixels, None, fx=shrink, fy=shrink), size)
    if draw < 0.7:
        gain = rng.uniform(0.3, 1.5)
        return cv2.addWeighted(pixels, 1 + gain, cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.8, 2.5)), -gain, 0)
    return pixels
