"""Surfaces of quads, with what the painter needs at each vertex."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from handcore.rig import cross
from handcore.skeleton import unit


@dataclass(frozen=True)
class Mesh:
    vertices_mm: np.ndarray  # [V, 3]
    normals: np.ndarray  # [V, 3]
    albedo: np.ndarray  # [V, 3], 0 to 255
    gloss: np.ndarray  # [V]
    texels: np.ndarray  # [V, 2], places on the texture
    marks: np.ndarray  # [V, 2], how much its creases and its blotches show
    quads: np.ndarray  # [Q, 4], anticlockwise from outside
    balls: np.ndarray  # [N, 4] centres and radii, which stand in for it when it casts shadows
    # From pixels' [2, P] texels and marks to [3, P] factors on their colours.
    finish: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def moved(self, axes: np.ndarray, origin: np.ndarray) -> "Mesh":
        turn, shift = axes.T.astype(np.float32), origin.astype(np.float32)
        return replace(
            self,
            vertices_mm=self.vertices_mm @ turn + shift,
            normals=self.normals @ turn,
            quads=self.quads if np.linalg.det(axes) > 0 else self.quads[:, ::-1],
            balls=np.c_[self.balls[:, :3] @ turn + shift, self.balls[:, 3]],
        )

    def joined(self, other: "Mesh") -> "Mesh":
        """With no finish."""
        other = replace(other, quads=other.quads + len(self.vertices_mm))
        return Mesh(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)[:-1]))  # type: ignore[arg-type]


def quads_round(quads: np.ndarray) -> np.ndarray:
    """[V, 4] quads that meet at each vertex, repeated where there are fewer."""
    order = np.argsort(quads.ravel(), kind="stable")
    counts = np.bincount(quads.ravel())
    return order[(np.cumsum(counts) - counts)[:, None] + np.arange(4) % counts[:, None]] // 4


def vertex_normals(vertices: np.ndarray, quads: np.ndarray, around: np.ndarray) -> np.ndarray:
    a, b, c, d = vertices.take(quads.T, axis=0)
    return unit(cross(c - a, d - b).take(around.T, axis=0).sum(axis=0))
