"""Backgrounds, and a lit mesh drawn far to near over them."""

from dataclasses import dataclass

import cv2
import numpy as np

from handcore.camera import Camera

_SKIN_TONES = np.array([(62, 40, 30), (128, 84, 58), (192, 140, 106), (226, 178, 150), (246, 208, 192)])
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Look:
    skin: np.ndarray
    sleeve: np.ndarray
    cuff_mm: float  # distance from the wrist at which the sleeve starts
    light: np.ndarray  # unit vector towards the lamp, in the camera's frame
    tint: np.ndarray
    ambient: float
    gloss: float
    blur_px: float
    noise: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Look":
        tone = rng.uniform(0, len(_SKIN_TONES) - 1)
        skin = np.array([np.interp(tone, range(len(_SKIN_TONES)), channel) for channel in _SKIN_TONES.T])
        light = rng.normal((0, -0.3, -0.9), 0.55)
        return cls(
            skin=skin * rng.uniform(0.95, 1.05, 3),
            sleeve=rng.uniform(10, 235) + rng.normal(0, 30, 3),
            cuff_mm=rng.uniform(25, 300),
            light=light / np.linalg.norm(light),
            tint=rng.uniform(0.75, 1.15) * rng.uniform(0.92, 1.08, 3),
            ambient=rng.uniform(0.25, 0.65),
            gloss=rng.uniform(0, 45),
            blur_px=rng.uniform(0.5, 1.1),
            noise=rng.uniform(0, 5),
        )


def background(rng: np.random.Generator, size: int) -> np.ndarray:
    """Soft patches of colour under random clutter."""

    def colour(*shape: int) -> np.ndarray:
        return np.clip(rng.uniform(20, 235, (*shape, 1)) + rng.normal(0, 28, (*shape, 3)), 0, 255)

    cells = int(rng.integers(2, 7))
    image = cv2.resize(colour(cells, cells).astype(np.uint8), (size, size), interpolation=cv2.INTER_CUBIC)
    for kind in rng.integers(3, size=rng.integers(0, 24)):
        points, fill = rng.integers(-size // 4, size * 5 // 4, (3, 2)).tolist(), colour().tolist()
        if kind == 0:
            cv2.fillConvexPoly(image, np.array(points), fill, cv2.LINE_AA)
        elif kind == 1:
            cv2.circle(image, points[0], int(rng.integers(3, size // 5)), fill, -1, cv2.LINE_AA)
        else:
            cv2.line(image, points[0], points[1], fill, int(rng.integers(1, 12)), cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 2.5))


def paint(
    image: np.ndarray,
    vertices_mm: np.ndarray,
    quads: np.ndarray,
    rest_mm: np.ndarray,
    camera: Camera,
    look: Look,
    rng: np.random.Generator,
) -> np.ndarray:
    """The mesh, with anticlockwise quads in the camera's frame, over `image`, as a camera would record it."""
    corners = vertices_mm[quads]
    centres = corners.mean(axis=1)
    normals = _unit(np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]))
    to_eye = -_unit(centres)
    facing = (normals * to_eye).sum(axis=1)

    clothed = -rest_mm[quads[:, 0], 1] > look.cuff_mm
    # Light from all round dims where the surface turns away, which outlines overlapping fingers.
    light = look.ambient * (0.55 + 0.45 * facing) + (1 - look.ambient) * np.clip(normals @ look.light, 0, 1)
    shine = np.clip((normals * _unit(to_eye + look.light)).sum(axis=1), 0, 1) ** 16 * look.gloss * ~clothed
    albedo = np.where(clothed[:, None], look.sleeve, look.skin)
    colours = np.clip((1.15 * albedo * light[:, None] + shine[:, None]) * look.tint, 0, 255).tolist()

    outlines = np.round(camera.project(vertices_mm) * 2**_SUBPIXEL_BITS).astype(np.int32)[quads]
    far_to_near = np.argsort(-np.linalg.norm(centres, axis=1))
    for quad in far_to_near[facing[far_to_near] > -0.05].tolist():
        cv2.fillConvexPoly(image, outlines[quad], colours[quad], cv2.LINE_8, _SUBPIXEL_BITS)
    grain = look.noise * rng.standard_normal((*image.shape[:2], 1), dtype=np.float32)
    return np.clip(cv2.GaussianBlur(image, (0, 0), look.blur_px) + grain, 0, 255).astype(np.uint8)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
