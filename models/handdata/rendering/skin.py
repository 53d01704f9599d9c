"""What a hand looks like: skin, nails and creases, and what it wears."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from handcore.rig import THUMB_PAD, Rig, asset, unit
from handdata.rendering.mesh import Mesh, quads_round, vertex_normals

TEXTURE_PX = 512
_TONES = np.array([(58, 40, 33), (104, 68, 50), (150, 102, 74), (192, 140, 110), (222, 172, 146), (240, 202, 190)])
GLOVES = ("latex", "wool", "work")
_LATEX = np.array([(70, 130, 220), (110, 170, 230), (235, 232, 220), (28, 28, 32), (130, 100, 200), (235, 205, 60)])
_PX_PER_MM = 1.6
_ORIGIN_MM = (-75, -110)
_PALM_LINES_MM = (
    ((-48, 66), (-20, 70), (2, 76), (14, 88)),
    ((36, 72), (10, 64), (-15, 53), (-36, 46)),
    ((36, 70), (12, 58), (0, 36), (0, 10)),
    ((-24, 0), (0, 3), (12, 2), (24, 0)),
)


def skin_tone(rng: np.random.Generator, tone: float | None = None) -> np.ndarray:
    """The colour of a `tone` from 0, the darkest, to 1; or of any."""
    at = (rng.random() if tone is None else tone) * (len(_TONES) - 1)
    return np.array([np.interp(at, range(len(_TONES)), channel) for channel in _TONES.T]) * rng.normal(1, 0.025, 3)


def any_colour(rng: np.random.Generator) -> np.ndarray:
    return np.clip(255 * rng.beta(0.9, 1.1) + rng.normal(0, rng.uniform(3, 55), 3), 6, 250)


@dataclass(frozen=True)
class _Regions:
    """For each vertex of the resting hand."""

    around: np.ndarray
    palm: np.ndarray  # 1 on the pads' side, 0 on the back
    nail: np.ndarray
    flush: np.ndarray  # knuckles and fingertips
    ring: np.ndarray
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
    ring = (weights[:, 11] > 0.6) & (np.abs(vertices[:, 1] - joints[14, 1] + 11) < 3.5)
    arrays = (palm, nail, flush, ring, down, (vertices[:, :2] - _ORIGIN_MM) * _PX_PER_MM)
    return _Regions(around, *(array.astype(np.float32) for array in arrays))


@cache
def texture() -> np.ndarray:
    """[H, W, 3] as seen from the palm: its creases, the back's wrinkles and tendons, and blotches."""
    layers, joints = np.zeros((3, TEXTURE_PX, TEXTURE_PX), np.float32), asset()["joints_mm"][:, :2]

    def line(layer: int, points_mm: np.ndarray, strength: float) -> None:
        points = np.round((points_mm - _ORIGIN_MM) * _PX_PER_MM).astype(np.int32)
        cv2.polylines(layers[layer], [points], False, strength, 2)

    for points in _PALM_LINES_MM:
        line(0, np.array(points), 0.8)
    for joint in (j for j in range(2, 20) if j % 4):
        along = unit(joints[joint + 1] - joints[joint])
        across, knuckle = np.outer((-9, 9), (along[1], -along[0])), joint % 4 == 1
        line(0, joints[joint] + across + along * (17 if knuckle else 0), 1.0)
        for step in () if knuckle else (-3, 0, 3):
            line(1, joints[joint] + 0.7 * across + step * along, 0.55)
        if knuckle:
            line(1, np.array([0.3 * joints[joint], joints[joint]]) + np.array([5, 0]), 0.35)
    rng = np.random.default_rng(0)
    for cells in (12, 30, 70, 160):
        layers[2] += cv2.resize(rng.normal(0, 0.5, (cells, cells)), layers[2].shape, interpolation=cv2.INTER_CUBIC)
    return cv2.GaussianBlur(cv2.merge(list(layers)), (0, 0), 1.1)


@dataclass(frozen=True)
class Skin:
    albedo: np.ndarray
    gloss: np.ndarray
    marks: np.ndarray
    texels: np.ndarray
    puff_mm: np.ndarray  # how far each vertex stands off the mesh

    @classmethod
    def random(
        cls, rng: np.random.Generator, tone: np.ndarray, glove: str | None, *, textured: bool, dressed: bool
    ) -> "Skin":
        at = _regions()
        albedo = np.tile(tone.astype(np.float32), (len(at.palm), 1))
        gloss = np.full(len(at.palm), rng.uniform(0, 45), np.float32)
        marks = np.outer(np.ones_like(at.palm), (rng.uniform(0.05, 0.35), rng.uniform(0.01, 0.08))).astype(np.float32)
        marks[:, 0] *= np.clip(4 * at.palm - 2, -1, 1)  # the sign says which side's creases
        puff = np.clip(rng.normal(0.5, 0.6), -0.6, 1.8) + rng.uniform(0, 3) * np.clip(at.down_arm_mm / 40 + 1, 0, 1)

        def tint(share: np.ndarray, colour: np.ndarray) -> None:
            albedo[:] += share[:, None] * (colour.astype(np.float32) - albedo)

        pale = tone + rng.uniform(0.25, 0.7) * ((228, 172, 150) - tone)
        nails = any_colour(rng) if rng.random() < 0.1 else pale * rng.uniform(0.98, 1.15) * (1, 0.98, 1.05)
        blush = rng.uniform(0, 1) * np.array([0.05, 0.17, 0.14], np.float32)
        if textured:
            tint(at.palm, pale)
            albedo *= 1 - at.flush[:, None] * blush
            tint(at.nail, nails)
        marks *= textured
        cuff_mm = rng.uniform(10, 140)
        worn = (  # where, how often, how thick
            (at.ring > 0, 0.08, 1.0),
            (np.abs(at.down_arm_mm - rng.uniform(18, 40)) < rng.uniform(5, 14), 0.14, 2.5),  # a watch
            (at.down_arm_mm > cuff_mm, 0.5, rng.uniform(2, 14)),  # a sleeve
        )
        for where, chance, thick_mm in worn:
            colour, pattern = any_colour(rng), rng.uniform(0.02, 0.35)
            if rng.random() < chance and dressed:
                albedo[where], marks[where], gloss[where] = colour, (0, pattern), 8
                puff = puff + thick_mm * where
        if glove:
            on, colour = at.down_arm_mm < min(rng.uniform(15, 70), cuff_mm + 10), any_colour(rng)
            thick_mm, shine, pattern = {"latex": (0.3, 80, 0.02), "wool": (2.2, 0, 0.2), "work": (2.6, 15, 0.08)}[glove]
            albedo[on] = _LATEX[rng.integers(len(_LATEX))] * rng.normal(1, 0.04, 3) if glove == "latex" else colour
            if glove == "work":  # with a coated palm
                tint(on * np.clip(4 * at.palm - 1.5, 0, 1), any_colour(rng))
            gloss[on], marks[on, 1] = shine * rng.uniform(0.5, 1.3), pattern * rng.uniform(0.5, 1.5)
            marks[on, 0] *= 0.4
            puff = np.where(on, np.minimum(puff, 1) + thick_mm, puff)
        return cls(albedo, gloss, marks, at.texels + rng.normal(0, 1.5, 2).astype(np.float32), puff.astype(np.float32))

    def on(self, rig: Rig, pose: np.ndarray) -> tuple[np.ndarray, Mesh]:
        """The posed joints, and the hand that shows them."""
        (joints, vertices), quads = rig.posed(pose), asset()["quads"]
        normals = vertex_normals(vertices, quads, _regions().around)
        digits = joints[1:].reshape(5, 4, 3)
        centres = [digits[:, 1:3], 0.55 * digits[:, 1:] + 0.45 * digits[:, :-1], digits[1:, :1] * [[0.4], [0.75]]]
        balls = np.concatenate(
            [np.c_[one.reshape(-1, 3), np.full(one.size // 3, r)] for one, r in zip(centres, (8, 8, 11), strict=True)]
        )
        vertices = vertices + normals * self.puff_mm[:, None]
        return joints, Mesh(vertices, normals, self.albedo, self.gloss, self.texels, self.marks, quads, balls)
