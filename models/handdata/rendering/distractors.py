"""Flat things that stand out from a picture and are not hands. Without them a detector learns to find any object."""

import cv2
import numpy as np

from handcore.skeleton import unit
from handdata.rendering.backgrounds import background
from handdata.rendering.skin import any_colour, skin_tone

SIZE = 96
_PLACES = np.dstack(np.meshgrid(range(SIZE), range(SIZE))).astype("f4")
_SCATTER = np.array([0.75, 0.92, 1.0])  # shade on skin is redder
_LIMBS = 0.35  # an elbow, a knee or a shoulder is what most often passes for a fist
_LETTERS = list("ABCDEFGHIKLMNOPRSTUVWXYZabdegkmw0123458&%")


def distractor(rng: np.random.Generator, photo: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A picture and its mask: a few parts, each plain, patterned or cut from the square `photo`; or a bare limb."""
    if rng.random() < _LIMBS:
        return limb(rng)
    pixels, mask = np.zeros((SIZE, SIZE, 3), np.uint8), np.zeros((SIZE, SIZE), np.uint8)
    for part in range(rng.integers(1, 5)):
        outline = _outline(rng, 0.36 if part == 0 else rng.uniform(0.1, 0.36))
        colour = skin_tone(rng) if rng.random() < 0.4 else any_colour(rng)
        pattern, mix = photo if photo is not None and rng.random() < 0.6 else background(rng, SIZE), rng.random()
        fill = cv2.transform(pattern, np.c_[mix * np.eye(3), (1 - mix) * colour])
        if rng.random() < 0.7:  # rounded, and lit from one side
            height = cv2.GaussianBlur(outline, (0, 0), rng.uniform(1.5, 6)) / np.float32(255)
            slope = height - np.roll(height, rng.integers(-3, 4, 2), (0, 1))
            fill = np.clip(fill * (0.55 + 0.55 * height + 1.2 * slope)[..., None], 0, 255).astype(np.uint8)
        cv2.copyTo(fill, outline, pixels)
        mask |= outline
    return pixels, mask


def limb(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two or three rounded lengths of skin that meet near the middle, the nearer over the farther; some are sleeved."""
    joint, turn, radius = SIZE * rng.normal(0.5, 0.07, 2), rng.uniform(0, 2 * np.pi), SIZE * rng.uniform(0.1, 0.3)
    colour, across = skin_tone(rng), _PLACES - joint.astype("f4")
    height, cloth = np.zeros((SIZE, SIZE), np.float32), np.zeros((SIZE, SIZE), bool)
    for _ in range(rng.choice((2, 2, 3))):
        turn += rng.uniform(0.4, np.pi)
        way, length = np.array([np.cos(turn), np.sin(turn)], "f4"), SIZE * rng.uniform(0.15, 0.9)
        along = np.clip(across @ way, 0, length)
        thickness = radius * (rng.uniform(0.85, 1.1) + along / length * rng.uniform(-0.35, 0.4))
        depth = np.sqrt(np.maximum(thickness**2 - np.square(across - along[..., None] * way) @ (1, 1), 0))
        depth = (depth + (depth > 0) * along * rng.uniform(0, 0.5)).astype("f4")
        cloth = np.where(depth > height, along > length * rng.uniform(0.5, 2), cloth)
        height = np.maximum(height, depth)
    mask = (height > 0) * np.uint8(255)
    for cells, strength in ((5, 2.5), (12, 0.6), (40, 0.1)):  # bones and muscles, folds, and pores
        bumps = rng.standard_normal((cells, cells), np.float32)
        height += rng.uniform(0, strength) * cv2.resize(bumps, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    normals = unit(np.dstack([*np.gradient(-cv2.blur(height, (3, 3)))[::-1], np.ones_like(height)]))
    lit = np.maximum(normals @ unit(rng.normal((0, 0, 0.8), 0.6)), 0)[..., None]
    direct = rng.uniform(0.25, 0.8)
    light = (rng.uniform(0.8, 1.3) * (direct * lit + (1 - direct) * (0.6 + 0.4 * normals[..., 2:]))) ** _SCATTER
    pixels = np.where(cloth[..., None], any_colour(rng), colour) * light + rng.uniform(0, 45) * lit**12
    return np.clip(pixels, 0, 255).astype(np.uint8), cv2.GaussianBlur(mask, (3, 3), 0)


def relief(rng: np.random.Generator) -> np.ndarray:
    """A rough surface lit from one side, as rock, bark, fur and folded cloth are."""
    height, stretch = np.zeros((SIZE, SIZE), np.float32), int(rng.choice((1, 1, 2, 4)))
    for octave in range(rng.integers(2, 6)):
        cells = 4 << octave
        draws = rng.standard_normal((cells, max(cells // stretch, 2)), np.float32)
        noise = cv2.resize(draws, height.shape, interpolation=cv2.INTER_CUBIC)
        height += (np.abs(noise) if rng.random() < 0.6 else noise) * 0.5**octave
    slope = cv2.Sobel(height, -1, 1, 0)
    shade = 0.8 + rng.uniform(0.08, 0.35) * slope / (slope.std() + 1e-6) + 0.15 * (height - height.mean())
    colour = skin_tone(rng) if rng.random() < 0.5 else any_colour(rng)
    return np.clip(np.rot90(shade, int(rng.integers(4)))[..., None] * colour, 0, 255).astype(np.uint8, order="C")


def _outline(rng: np.random.Generator, radius: float) -> np.ndarray:
    mask, kind = np.zeros((SIZE, SIZE), np.uint8), rng.integers(7)
    centre, radius = SIZE / 2 + SIZE * (0.4 - radius) * rng.uniform(-1, 1, 2), SIZE * radius
    if kind < 2:  # a disc, a ring or a bar
        axes = (2 * radius, 2 * radius * (rng.uniform(0.15, 1) if kind else 1))
        cv2.ellipse(mask, (centre.tolist(), axes, rng.uniform(0, 180)), 255, int(rng.choice((-1, -1, -1, 3, 8))))
    elif kind < 4:  # a polygon, a blob or a flower
        corners = rng.choice((3, 4, 5, 7, 12, 40))
        turns = np.sort(rng.uniform(0, 2 * np.pi, corners)) if kind == 2 else np.arange(corners) * 2 * np.pi / corners
        reach = radius * rng.uniform(rng.uniform(0.4, 1), 1.15, corners)
        cv2.fillPoly(mask, [(centre + reach[:, None] * np.c_[np.cos(turns), np.sin(turns)]).astype(np.int32)], 255)
    elif kind == 4:  # a limb, or a tangle of wire
        points = centre + radius * rng.uniform(-1.2, 1.2, (rng.integers(2, 8), 2))
        cv2.polylines(mask, [points.astype(np.int32)], False, 255, int(rng.integers(1, 60 // len(points))))
    elif kind == 5:  # pebbles or leaves
        cells = int(rng.integers(5, 20))
        noise = cv2.resize(rng.normal(size=(cells, cells)), mask.shape, interpolation=cv2.INTER_CUBIC)
        cv2.circle(mask, centre.astype(int).tolist(), int(1.3 * radius), 255, -1)
        mask[noise <= 0] = 0
    else:  # print, or a grille
        pitch = int(rng.integers(6, 30))
        for y in range(int(centre[1] - radius) + pitch, int(centre[1] + radius) + 1, pitch):
            text = "".join(rng.choice(_LETTERS, int(2.6 * radius / pitch) + 1))
            cv2.putText(mask, text, (int(centre[0] - radius), y), cv2.FONT_HERSHEY_SIMPLEX, pitch / 28, 255, 2)
    return (mask > 127) * np.uint8(255)
