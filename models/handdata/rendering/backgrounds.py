"""What is behind a hand: procedural clutter, or part of a photo."""

from functools import cache

import cv2
import numpy as np

from handdata.rendering.skin import any_colour, skin_tone

_PATTERNS, _PATTERN_PX = 64, 256
_PORTRAIT_MM = 440  # the height that a picture of a head and shoulders takes in


@cache
def _pattern(number: int) -> np.ndarray:
    """Overlapping shapes of every size, which have the statistics of a photo; or clouds; or stripes."""
    rng, size = np.random.default_rng([number]), (_PATTERN_PX, _PATTERN_PX)
    image = np.zeros((*size, 3), np.float32)
    roughness = rng.uniform(0.45, 0.95)
    for octave in range(7):
        cells = (2 << octave, 2 << (octave if number % 3 else octave // 2))
        noise = rng.normal(0, 36 * roughness**octave, (*cells, 1)) * rng.normal(1, 0.35, (*cells, 3))
        image += cv2.resize(noise.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    shapes = np.full_like(image, 128)
    count = (0, 40, 150, 400)[number % 4]
    radii = np.sort(np.minimum(2.5 / rng.random(count) ** 0.9, 80))[::-1]
    for radius, (x, y), (wide, turn) in zip(
        radii, rng.uniform(0, _PATTERN_PX, (count, 2)), rng.random((count, 2)), strict=True
    ):
        box = ((x, y), (2 * radius, 2 * radius * 6 ** (2 * wide - 1)), 180 * turn * (number % 8 < 4))
        colour = (rng.uniform(10, 245) + rng.normal(0, 22, 3)).tolist()
        if turn < 0.35:
            cv2.ellipse(shapes, box, colour, -1)
        else:
            cv2.fillConvexPoly(shapes, cv2.boxPoints(box).astype(np.int32), colour)
    if number % 16 == 8:
        shapes += 60 * np.sign(np.sin(np.arange(_PATTERN_PX) * rng.uniform(0.2, 0.9)))[:, None]
    pattern = np.clip(cv2.GaussianBlur(shapes, (0, 0), 0.7) + image * (0.4 if count else 1), 0, 255).astype(np.uint8)
    return cv2.copyMakeBorder(pattern, *[_PATTERN_PX // 2] * 4, cv2.BORDER_REFLECT)  # type: ignore[call-overload]


def _layer(size: int, colour: np.ndarray, contrast: float, rng: np.random.Generator) -> np.ndarray:
    centre = rng.uniform(0.7, 1.3, 2) * _PATTERN_PX
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), rng.uniform(1, 3))
    matrix = matrix + np.c_[np.zeros((2, 2)), size / 2 - centre]
    view = cv2.warpAffine(_pattern(int(rng.integers(_PATTERNS))), matrix, (size, size))
    mix = contrast * (0.6 * np.eye(3)[rng.permutation(3)] + 0.4 / 3 + rng.normal(0, 0.08, (3, 3)))
    return cv2.transform(view, np.c_[mix, colour - 128 * mix.sum(axis=1)])


def background(rng: np.random.Generator, size: int) -> np.ndarray:
    """A few patterned areas. Some have the colour of skin, as faces and arms do. Now and then, a bare pale wall."""
    if rng.random() < 0.1:
        return _layer(size, rng.uniform(170, 260) + rng.normal(0, 5, 3), rng.uniform(0, 0.12), rng)
    image = _layer(size, 0.7 * any_colour(rng) + 40, rng.uniform(0.05, 1.2), rng)
    for _ in range(rng.integers(3)):
        flesh, mask = rng.random() < 0.35, np.zeros((size, size), np.uint8)
        box = (
            rng.uniform(0, size, 2).tolist(),
            (size * rng.uniform((0.2, 0.5), (0.8, 1.8))).tolist(),
            rng.uniform(0, 180),
        )
        if flesh or rng.random() < 0.3:
            cv2.ellipse(mask, box, 1, -1)
        else:
            cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 1)
        colour = skin_tone(rng) * rng.uniform(0.5, 0.95) if flesh else any_colour(rng)
        cv2.copyTo(_layer(size, colour, rng.uniform(0.05, 0.45 if flesh else 1.1), rng), mask, image)
    return image


def from_photo(photo: np.ndarray, rng: np.random.Generator, size: int) -> np.ndarray:
    """A random part of it, which may be mirrored, turned and recoloured."""
    extent = np.array(photo.shape[1::-1])
    side = extent.min() * rng.uniform(0.2, 0.75)
    centre = side / 2 + (extent - side) * (rng.random(), rng.beta(2.5, 2))  # ceilings and skies show little
    turn = rng.uniform(0, 360) if rng.random() < 0.4 else rng.normal(0, 8)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), turn, size / side) + np.c_[np.zeros((2, 2)), size / 2 - centre]
    step = 2 if size > 1.5 * side else 1  # a small part is turned and recoloured at half the size
    view = cv2.warpAffine(photo, matrix / step, (size // step, size // step), borderMode=cv2.BORDER_REFLECT)
    order = rng.permutation(3) if rng.random() < 0.2 else np.arange(3)
    saturation, gains = rng.uniform(0.6, 1.6), rng.uniform(0.6, 1.3) * rng.normal(1, 0.05, (3, 1))
    view = cv2.transform(view, gains * (saturation * np.eye(3)[order] + (1 - saturation) / 3))
    return cv2.resize(cv2.flip(view, 1) if rng.random() < 0.5 else view, (size, size))


def add_person(
    image: np.ndarray, portrait: np.ndarray, px_per_mm: float, skin: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """With a head and shoulders at life size, taken from before a plain wall. Most get the colour of `skin`."""
    (height, width), size = portrait.shape[:2], len(image)
    small = cv2.resize(portrait, (64, 64), interpolation=cv2.INTER_LINEAR).astype(np.float32)
    cheeks = np.median(small[30:40, 26:38], axis=(0, 1)) + 1
    wall = np.median(small[:40, [0, 1, -2, -1]], axis=(0, 1))
    cover = np.clip((np.abs(small - wall).max(axis=2) - 25) / 25, 0, 1)
    cv2.ellipse(cover, ((32, 33), (16, 26), 0), 1, -1)
    cv2.ellipse(cover, ((32, 68), (58, 30), 0), 1, -1)  # a shirt may be as pale as the wall
    gains = (skin * rng.uniform(0.75, 1.05) / cheeks) ** (rng.uniform(0.6, 1) if rng.random() < 0.7 else 0)
    centre, turn = np.array([width, height]) / 2, rng.uniform(0, 360) if rng.random() < 0.3 else rng.normal(0, 12)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), turn, px_per_mm * _PORTRAIT_MM / height)
    matrix = matrix + np.c_[np.zeros((2, 2)), size * rng.uniform((0.2, 0.1), (0.8, 0.7)) - centre]
    person = cv2.warpAffine(portrait, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    cover = cv2.warpAffine(cover, matrix * (width / 64, height / 64, 1), (size, size), borderMode=cv2.BORDER_REPLICATE)
    return cv2.blendLinear(cv2.transform(person, np.diag(np.minimum(gains, 2))), image, cover, 1 - cover)
