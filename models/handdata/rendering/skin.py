"""What a hand looks like: skin, nails and creases, and what it wears."""

from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np

from handcore.rig import THUMB_PAD, Rig, asset
from handcore.skeleton import unit
from handdata.rendering.mesh import Mesh, quads_round, vertex_normals

_TEXTURES, _TEXTURE_PX = 6, 512
_TONES = np.array([(58, 40, 33), (104, 68, 50), (150, 102, 74), (192, 140, 110), (222, 172, 146), (240, 202, 190)])
GLOVES = ("latex", "wool", "work")
_LATEX = np.array([(70, 130, 220), (110, 170, 230), (235, 232, 220), (28, 28, 32), (130, 100, 200), (235, 205, 60)])
_PX_PER_MM = 1.6
_ORIGIN_MM = (-75, -110)
# What creases, veins, blotches and flushed patches do to red, green and blue.
_DYES = np.array([(-0.75, -0.5, 1, 0.15), (-1, -0.32, 1, -0.5), (-1, -0.15, 1, -0.45)], np.float32) / 100
_PALM_LINES_MM = (
    ((-48, 61), (-20, 65), (2, 71), (14, 83)),
    ((36, 67), (10, 59), (-15, 48), (-36, 41)),
    ((36, 65), (12, 53), (0, 31), (0, 7)),
    ((-24, -3), (0, 0), (12, -1), (24, -3)),
)


def skin_tone(rng: np.random.Generator, tone: float | None = None) -> np.ndarray:
    """The colour of a `tone` from 0, the darkest, to 1; or of any."""
    at = (rng.random() if tone is None else tone) * (len(_TONES) - 1)
    colour = np.array([np.interp(at, range(len(_TONES)), channel) for channel in _TONES.T])
    return (colour + rng.uniform(-0.1, 0.35) * (colour.mean() - colour)) * rng.normal(1, 0.022, 3)


def any_colour(rng: np.random.Generator) -> np.ndarray:
    return np.clip(255 * rng.beta(0.9, 1.1) + rng.normal(0, rng.uniform(3, 55), 3), 6, 250)


@dataclass(frozen=True)
class _Regions:
    """For each vertex of the resting hand."""

    around: np.ndarray
    palm: np.ndarray  # 1 on the pads' side, 0 on the back
    nail: np.ndarray
    flush: np.ndarray  # knuckles and fingertips
    knuckles: np.ndarray
    rings: np.ndarray  # [4, V]
    down_arm_mm: np.ndarray
    texels: np.ndarray


@cache
def _regions() -> _Regions:
    vertices, joints, quads, weights = (asset()[name] for name in ("vertices_mm", "joints_mm", "quads", "weights"))
    around = quads_round(quads)
    normals = vertex_normals(vertices, quads, around)
    thumb = weights[:, 3:5].sum(axis=1, keepdims=True)
    facing = (normals * unit(thumb * THUMB_PAD + (1 - thumb) * (0, -0.15, 1))).sum(axis=1)
    distance = np.linalg.norm(vertices[:, None] - joints, axis=-1)
    last = weights[:, 4::3].max(axis=1) > 0.8
    nail = last * np.clip((15 - distance[:, 4::4].min(axis=1)) / 2, 0, 1) * np.clip((-facing - 0.45) / 0.2, 0, 1)
    down = vertices @ unit(asset()["elbow_mm"])
    palm = np.clip(0.5 + 1.6 * facing, 0, 1) * np.clip(1 - down / 80, 0.35, 1)
    flush = np.exp(-((distance[:, 2:].min(axis=1) / 12) ** 2))
    knuckles = np.exp(-((distance[:, [j for j in range(2, 20) if j % 4]].min(axis=1) / 11) ** 2)) * (1 - palm)
    rings = (weights[:, 5::3].T > 0.6) & (np.abs(vertices[:, 1] - joints[6::4, 1:2] + 11) < 3.5)
    arrays = (palm, nail, flush, knuckles, rings, down, (vertices[:, :2] - _ORIGIN_MM) * _PX_PER_MM)
    return _Regions(around, *(array.astype(np.float32) for array in arrays))


@cache
def _texture(number: int) -> np.ndarray:
    """[2 * H * W, 4] percentages of `_DYES`, for the back and then the palm, both as seen from the palm."""
    rng, joints, size = np.random.default_rng([number]), asset()["joints_mm"][:, :2], (_TEXTURE_PX, _TEXTURE_PX)
    back, palm, veins, tendons, folds = np.zeros((5, *size), np.float32)

    def line(layer: np.ndarray, points_mm: np.ndarray, strength: float, wander_mm: float, thickness: int = 1) -> None:
        points = rng.normal(points_mm, wander_mm)
        for _ in range(2):  # cutting the corners makes a curve
            points = np.r_[
                points[:1], np.linspace(points[:-1], points[1:], 5, axis=1)[:, 1::2].reshape(-1, 2), points[-1:]
            ]
        cv2.polylines(
            layer, [np.round((points - _ORIGIN_MM) * _PX_PER_MM).astype(np.int32)], False, strength, thickness
        )

    for start in rng.uniform((-45, 5), (45, 85), (45, 2)):
        line(palm, start + np.outer((0, 1, 2), rng.normal(0, 6, 2)), rng.uniform(0.2, 0.6), 1)
    for points in _PALM_LINES_MM:
        line(palm, np.array(points), rng.uniform(0.4, 0.8), 2.5, 2)
        line(folds, np.array(points), 0.35, 1, 6)
    for joint in (j for j in range(2, 20) if j % 4):
        along = unit(joints[joint + 1] - joints[joint])
        across, knuckle = np.outer((-10, 0, 10), (along[1], -along[0])), joint % 4 == 1
        for step in (rng.uniform(15, 18), 20) if knuckle else (-2.5, 0) if joint % 4 == 2 else (-1.5,):
            line(palm, joints[joint] + across + step * along, rng.uniform(0.9, 1.4), 0.5)
        for step in () if knuckle else (-4, -2, 0, 2, 4) if joint % 4 == 2 else (-1.5, 1):
            line(back, joints[joint] + 0.7 * across + np.outer((0.5, 1.2, 0.5), step * along), rng.uniform(0.4, 1), 0.5)
        if knuckle:
            line(tendons, np.outer((0.25, 0.6, 1.03), joints[joint]), -0.3, 1, 5)
            line(tendons, np.outer((0.85, 1, 1.15), joints[joint]) - (9, 0), 0.45, 1, 5)
            line(veins, np.linspace(joints[joint] - (9, 8), (rng.normal(0, 12), -70), 7), rng.uniform(0.5, 1.1), 5, 4)

    def clouds(*cells: int) -> np.ndarray:
        return np.sum([cv2.resize(rng.normal(0, 0.5, (n, n)), size, interpolation=cv2.INTER_CUBIC) for n in cells], 0)

    def soft(layer: np.ndarray, px: float) -> np.ndarray:
        return cv2.GaussianBlur(layer, (0, 0), px)

    blotches, flushed, veins = 0.5 * clouds(12, 30, 70, 160), 0.5 * clouds(16, 45), soft(veins, 1.6)
    sides = [
        (soft(back, 0.8) + soft(tendons, 2.5), veins, blotches, flushed),
        (soft(palm, 0.8) + soft(folds, 3.5), 0.25 * veins, blotches, 1.5 * flushed),
    ]
    return np.clip(100 * np.moveaxis(np.array(sides), 1, -1), -127, 127).astype(np.int8, order="C").reshape(-1, 4)


def _detail(number: int, strengths: np.ndarray, texels: np.ndarray, marks: np.ndarray) -> np.ndarray:
    column, row = texels.astype(np.intp) & (_TEXTURE_PX - 1)
    dyes = _texture(number).take(((marks[0] > 0) * _TEXTURE_PX + row) * _TEXTURE_PX + column, axis=0)
    shares = dyes.T.astype(np.float32, order="C")
    shares[:2] *= np.abs(marks[0])
    shares[2] *= marks[1]
    return 1 + (_DYES * strengths) @ shares


@dataclass(frozen=True)
class Skin:
    albedo: np.ndarray
    gloss: np.ndarray
    marks: np.ndarray
    texels: np.ndarray
    puff_mm: np.ndarray  # how far each vertex stands off the mesh
    finish: partial[np.ndarray]

    @classmethod
    def random(
        cls, rng: np.random.Generator, tone: np.ndarray, glove: str | None, *, textured: bool, dressed: bool
    ) -> "Skin":
        at = _regions()
        pale = tone + rng.uniform(0.25, 0.7) * ((228, 176, 158) - tone)
        nails = any_colour(rng) if rng.random() < 0.1 else (0.86 * pale + (30, 24, 26)) * rng.uniform(0.92, 1.14)
        blush, darker = rng.random() * np.array([0.04, 0.17, 0.14]), rng.uniform(0, 0.38 - tone[0] / 1000)
        changes = np.array([pale - tone, -blush * tone, -darker * tone, nails - (1 - blush) * tone]) * textured
        shares = np.stack([at.palm * (1 - at.nail), at.flush, at.knuckles * (1 - at.nail), at.nail], axis=1)
        albedo = shares @ changes.astype(np.float32) + tone.astype(np.float32)
        gloss = rng.uniform(5, 60) * (1 + at.nail)
        marks = np.empty((len(at.palm), 2), np.float32)
        marks[:, 0] = textured * rng.uniform(0.12, 0.5) * np.clip(4 * at.palm - 2, -1, 1)  # the sign says which side
        marks[:, 1] = textured * rng.uniform(0.02, 0.11)
        strengths = np.array([1, 1.1 * rng.random() ** 2, 1, textured * rng.uniform(0.02, 0.16)], np.float32)
        puff = np.clip(rng.normal(0.4, 0.6), -0.6, 1.8) + rng.uniform(0, 3) * np.clip(at.down_arm_mm / 40 + 1, 0, 1)
        cuff_mm = rng.uniform(10, 140)
        worn = (  # where, how often, how thick
            (at.rings[rng.choice((0, 1, 2, 2, 2, 3))] > 0, 0.14, 1.0),
            (np.abs(at.down_arm_mm - rng.uniform(18, 40)) < rng.uniform(5, 14), 0.14, 2.5),  # a watch
            (at.down_arm_mm > cuff_mm, 0.5, rng.uniform(2, 14)),  # a sleeve
        )
        for where, chance, thick_mm in worn:
            if rng.random() < chance and dressed:
                albedo[where], marks[where], gloss[where] = any_colour(rng), (0, rng.uniform(0.04, 0.6)), 8
                puff = puff + thick_mm * where
        if glove:
            on, colour = at.down_arm_mm < min(rng.uniform(15, 70), cuff_mm + 10), any_colour(rng)
            thick_mm, shine, pattern = {"latex": (0.3, 80, 0.02), "wool": (2.0, 0, 0.22), "work": (2.2, 15, 0.15)}[
                glove
            ]
            albedo[on] = _LATEX[rng.integers(len(_LATEX))] * rng.normal(1, 0.04, 3) if glove == "latex" else colour
            if glove == "work":  # with a coated palm
                albedo += np.outer(on * np.clip(4 * at.palm - 1.5, 0, 1), any_colour(rng) - colour)
            gloss[on], marks[on, 1] = shine * rng.uniform(0.5, 1.3), pattern * rng.uniform(0.5, 1.5)
            marks[on, 0] *= 0.4
            puff = np.where(on, np.minimum(puff, 1) + thick_mm, puff)
        texels = at.texels + rng.normal(0, 1.2, 2).astype(np.float32)
        finish = partial(_detail, int(rng.integers(_TEXTURES)), strengths)
        return cls(albedo, gloss, marks, texels, puff.astype(np.float32), finish)

    def on(self, rig: Rig, pose: np.ndarray) -> Mesh:
        (joints, vertices), quads = rig.posed(pose), asset()["quads"]
        normals = vertex_normals(vertices, quads, _regions().around)
        shares, radii = _balls()
        vertices = vertices + normals * self.puff_mm[:, None]
        balls = np.column_stack([shares @ joints, radii])
        return Mesh(vertices, normals, self.albedo, self.gloss, self.texels, self.marks, quads, balls, self.finish)


@cache
def _balls() -> tuple[np.ndarray, np.ndarray]:
    """Balls along the digits and in the palm: each centre as shares of the joints, and each radius."""
    digits = np.eye(21)[1:].reshape(5, 4, 21)
    fingers = np.concatenate([digits[:, 1:3], 0.5 * (digits[:, 1:] + digits[:, :-1])], axis=1).reshape(-1, 21)
    palm = (digits[1:, :1] * [[0.4], [0.75]]).reshape(-1, 21)  # the wrist is the origin
    return np.r_[fingers, palm], np.repeat((8, 11), (len(fingers), len(palm)))
