"""Things to hold: mugs, bottles, cans, boxes, phones, cards, balls, tools and pens."""

from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import cv2
import numpy as np

from handcore.rig import rotation
from handdata.rendering.backgrounds import background, from_photo
from handdata.rendering.mesh import Mesh, quads_round, vertex_normals
from handdata.rendering.skin import any_colour

# How often each is held, and the least and most of its half length, width and thickness in millimetres.
# One with no thickness is round.
OBJECTS = {
    "mug": (0.12, (38, 32, 0), (58, 43, 0)),
    "bottle": (0.15, (50, 20, 0), (90, 38, 0)),
    "can": (0.1, (18, 22, 0), (62, 42, 0)),
    "box": (0.16, (25, 22, 10), (100, 70, 32)),
    "phone": (0.09, (62, 28, 4), (80, 39, 8)),
    "card": (0.08, (40, 26, 0.8), (100, 75, 5)),
    "ball": (0.11, (14, 14, 0), (48, 48, 0)),
    "tool": (0.13, (50, 8, 0), (75, 18, 0)),
    "pen": (0.06, (55, 3.5, 0), (85, 7, 0)),
}
_SEGMENTS = 16
_PRINT_PX = 96
_LETTERS = list("ABCDEGHKMNOPRSTUaegkmos 0258")


@dataclass(frozen=True)
class Solid:
    """The part of an object that a hand closes on: a rounded box or a cylinder along x, or a ball."""

    kind: str
    half_mm: np.ndarray
    corner_mm: float  # the radius of its section's corners
    bevel_mm: float  # and of its ends' edges

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Solid":
        kind = list(OBJECTS)[rng.choice(len(OBJECTS), p=[often for often, _, _ in OBJECTS.values()])]
        length, width, thickness = rng.uniform(*OBJECTS[kind][1:])
        if kind == "ball":
            return cls(kind, np.array([width * rng.choice((1, 1, 1.3)), width, width]), width, width)
        if not thickness:
            return cls(kind, np.array([length, width, width]), width, 3)
        corner = min(thickness, width) * (0.12 if rng.random() < 0.6 else rng.uniform(0.3, 0.9))
        return cls(kind, np.array([length, width, thickness]), corner, corner)

    def distance_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """From its surface to [3, ...] points in its own frame; negative inside."""
        x, y, z = (np.abs(along) - half for along, half in zip(points_mm, self.half_mm.tolist(), strict=True))
        return _rounded_corner(x, _rounded_corner(y, z, float(self.corner_mm)), float(self.bevel_mm))

    def mesh(self, rng: np.random.Generator, photo: np.ndarray | None = None) -> Mesh:
        """With its neck, handle or head, and printed with a pattern or with part of `photo`."""
        (length, width, thickness), bevel = self.half_mm, self.bevel_mm
        turns = np.linspace(0, np.pi / 2, 5 if self.kind == "ball" else 2)
        edge = np.c_[length - bevel + bevel * np.sin(turns), 1 - bevel / width * (1 - np.cos(turns))]
        end = np.r_[edge, [(length, 0.9 * edge[-1, 1]), (length, 0.45 * edge[-1, 1]), (length, 0)]]
        side = np.c_[np.linspace(-0.96, 0.96, 7) * (length - bevel), np.ones(7)]
        section, parts = _section(width, thickness, self.corner_mm), []
        top = end
        if self.kind == "bottle":
            neck, rise = rng.uniform(0.3, 0.6), rng.uniform(25, 70)
            top = np.c_[length + rise * np.array([0, 0.25, 0.5, 0.7, 1, 1]), (1, 0.85, neck + 0.1, neck, neck, 0)]
        elif self.kind == "mug":
            top = np.c_[length * np.array([1, 1, 0.9, 0.4, -0.2, -0.2]), (1, 0.9, 0.9, 0.9, 0.9, 0)]
            if rng.random() < 0.65:  # on the side away from the palm
                turns, radius = np.linspace(0, 2 * np.pi, 6), 0.6 * length
                handle = _lathe(np.c_[6 * np.sin(turns), 1 + 0.2 * np.cos(turns)][::-1], _section(*[radius] * 3))
                parts.append(handle.moved(rotation((0, 0, 1), 90), np.array([0, 0, width + 0.4 * radius])))
        elif self.kind in ("tool", "pen"):
            reach, shaft = (rng.uniform(30, 110), rng.uniform(0.2, 0.7)) if self.kind == "tool" else (15, 0.5)
            top = np.c_[length + reach * np.array([0, 0.1, 0.4, 0.7, 1, 1]), (1, shaft, shaft, shaft, shaft, 0)]
            if self.kind == "tool" and rng.random() < 0.65:  # a head or a blade
                long, wide, thick = rng.uniform((12, 12, 2), (45, 55, 16))
                profile = np.c_[long * np.array([-1, -1, -0.5, 0.5, 1, 1]), (0, 0.7, 1, 1, 0.7, 0)]
                head = _lathe(profile, _section(wide, thick, 0.6 * min(wide, thick)))
                parts.append(head.moved(rotation((1, 0, 0), rng.uniform(0, 180)), np.array([length + reach, 0, 0])))
        mesh = reduce(Mesh.joined, parts, _lathe(np.r_[end[::-1] * (-1, 1), side, top], section))
        x, y, z = mesh.vertices_mm.T
        radius = max(0.8 * min(self.half_mm), 5)
        across = (0,) if width < 1.5 * thickness else (-0.5 * width, 0.5 * width)
        beyond = (x > length + 0.5)[:, None] * rng.random()
        return replace(
            mesh,
            albedo=(255 + beyond * (any_colour(rng) - 255)).astype(np.float32),
            gloss=mesh.gloss + np.float32(rng.uniform(0, 160)),
            texels=(_PRINT_PX * (0.5 + np.c_[y + 0.6 * z, x + 0.2 * z] / (3 * max(length, width)))).astype(np.float32),
            balls=np.array([(at * (length - radius), by, 0, radius) for at in (-0.8, 0, 0.8) for by in across]),
            finish=partial(_printed, _print(rng, photo)),
        )


def _rounded_corner(a: np.ndarray, b: np.ndarray, radius: float) -> np.ndarray:
    """The distance from a rounded edge, given those from the two faces that meet at it."""
    a, b = a + radius, b + radius
    return np.sqrt(np.maximum(a, 0) ** 2 + np.maximum(b, 0) ** 2) + np.minimum(np.maximum(a, b), 0) - radius


def _section(width: float, thickness: float, corner: float) -> np.ndarray:
    """Points round a circle or a rounded rectangle."""
    if corner >= width:
        turns = np.arange(_SEGMENTS) * 2 * np.pi / _SEGMENTS
        return width * np.c_[np.cos(turns), np.sin(turns)]
    y, z = width - corner, thickness - corner
    half = np.array([(width, -z), (width, z), *((at * y, thickness) for at in (1, 0.9, 0.3, -0.3, -0.9, -1))])
    return np.r_[half, -half]


@cache
def _grid(rings: int) -> tuple[np.ndarray, np.ndarray]:
    at = np.arange(_SEGMENTS * rings).reshape(rings, _SEGMENTS)
    beside = np.roll(at, -1, axis=1)
    quads = np.stack([at[:-1], beside[:-1], beside[1:], at[1:]], axis=-1).reshape(-1, 4)
    return quads, quads_round(quads)


def _lathe(profile: np.ndarray, section: np.ndarray) -> Mesh:
    """A blank surface: `section` at each place along x, and at each scale, that `profile` lists."""
    quads, around = _grid(len(profile))
    across = np.maximum(profile[:, 1, None, None], 0.01) * section
    vertices = np.c_[profile[:, 0].repeat(_SEGMENTS), across.reshape(-1, 2)].astype(np.float32)
    blank, normals = np.zeros_like(vertices), vertex_normals(vertices, quads, around)
    return Mesh(vertices, normals, blank, blank[:, 0], blank[:, :2], blank[:, :2], quads, np.zeros((0, 4)))


def _print(rng: np.random.Generator, photo: np.ndarray | None) -> np.ndarray:
    """One colour, or a label with a picture and words."""
    image = np.full((_PRINT_PX, _PRINT_PX, 3), any_colour(rng), np.uint8)
    if rng.random() < 0.3:
        return image
    picture = from_photo(photo, rng, _PRINT_PX) if photo is not None and rng.random() < 0.5 else None
    top, bottom = (0, _PRINT_PX) if rng.random() < 0.4 else rng.integers((15, 55), (45, 80))
    image[top:bottom] = (background(rng, _PRINT_PX) if picture is None else picture)[top:bottom]
    for _ in range(rng.integers(4)):
        words, at = "".join(rng.choice(_LETTERS, 9)), rng.integers((10, 25), (40, 80)).tolist()
        cv2.putText(image, words, at, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.2, 0.6), any_colour(rng).tolist())
    return image


def _printed(image: np.ndarray, texels: np.ndarray, _marks: np.ndarray) -> np.ndarray:
    column, row = np.clip(texels.astype(np.intp), 0, _PRINT_PX - 1)
    return (image.reshape(-1, 3).take(row * _PRINT_PX + column, axis=0).T + np.float32(10)) / 265
