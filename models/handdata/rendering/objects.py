"""Things to hold: balls, bottles, boxes, phones and pens, all from one rounded shape."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from handcore.rig import rotation
from handdata.rendering.mesh import Mesh, quads_round, vertex_normals
from handdata.rendering.skin import TEXTURE_PX, any_colour

_RINGS, _SEGMENTS = 13, 14
_FINGER_RADIUS_MM = 7


@cache
def _sphere() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its poles are on x, across the palm."""
    up, round_ = np.meshgrid(np.linspace(-1.57, 1.57, _RINGS), np.arange(_SEGMENTS) * 2 * np.pi / _SEGMENTS)
    points = np.stack([np.sin(up), np.cos(up) * np.cos(round_), np.cos(up) * np.sin(round_)], axis=-1)
    at = np.arange(_SEGMENTS * _RINGS).reshape(_SEGMENTS, _RINGS)
    beside = np.roll(at, -1, axis=0)
    quads = np.stack([at[:, :-1], beside[:, :-1], beside[:, 1:], at[:, 1:]], axis=-1).reshape(-1, 4)
    return points.reshape(-1, 3), quads, quads_round(quads)


@dataclass(frozen=True)
class Held:
    outline: np.ndarray  # of radius 1 across the fingers
    length_mm: float  # half of it; 0 for as long as it is thick
    turn: np.ndarray
    slide_mm: float
    albedo: np.ndarray
    gloss: float
    pattern: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Held":
        points = _sphere()[0]
        long, boxy = rng.random() < 0.7, rng.uniform(0.3, 1) if rng.random() < 0.4 else 1
        girth = np.linalg.norm(points[:, 1:], axis=1, keepdims=True)
        across = np.sign(points[:, 1:]) * np.abs(points[:, 1:] / girth) ** boxy * girth ** (0.15 if long else boxy)
        outline = np.c_[points[:, 0], across * (1, rng.uniform(0.2, 1) if boxy < 1 else 1)]
        turn = rotation((0, 0, 1), rng.normal(15, 20)) @ rotation((1, 0, 0), rng.uniform(0, 180))
        albedo = np.where(np.abs(points[:, :1] - rng.uniform(-1, 1)) < 0.4, any_colour(rng), any_colour(rng))
        length_mm, slide_mm = rng.uniform(35, 100) * long, rng.uniform(-10, 30) * long
        return cls(outline, length_mm, turn, slide_mm, albedo, rng.uniform(0, 110), rng.uniform(0, 0.5))

    def within(self, joints_mm: np.ndarray) -> Mesh:
        """As large as fits between the palm, the fingers and the thumb."""
        centre = joints_mm[[4, 4, 5, 9, 8, 12, 16, 6, 10]].mean(axis=0)
        room = np.sort(np.linalg.norm(joints_mm[[4, 5, 6, 7, 8, 9, 10, 11, 12]] - centre, axis=1))[2]
        radius = max(room - _FINGER_RADIUS_MM, 5)
        half = self.length_mm or radius
        vertices, (_, quads, around) = self.outline * (half, radius, radius), _sphere()
        ones = np.ones(len(vertices))
        texels = TEXTURE_PX / 2 + 2 * np.c_[vertices[:, 0], vertices[:, 1] + vertices[:, 2]]
        surface = (vertices, vertex_normals(vertices, quads, around), self.albedo, self.gloss * ones, texels)
        balls = np.array([(x * (half - radius), 0, 0, 0.7 * radius) for x in (-1, 0, 1)][: 3 if self.length_mm else 1])
        arrays = (array.astype(np.float32) for array in (*surface, np.outer(ones, (0, self.pattern))))
        mesh = Mesh(*arrays, quads, balls)  # type: ignore[call-arg]
        return mesh.moved(self.turn, centre + self.slide_mm * self.turn[:, 0])
