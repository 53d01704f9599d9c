"""The skin of a fitted hand: the rig's mesh, closed a little below the wrist, since no model sees the forearm."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from handcore.kinematics import Fit
from handcore.rig import Rig, asset, cross, skinned
from handcore.skeleton import Side

_CUFF_MM = 24  # of the forearm


class Mesh(NamedTuple):
    vertices_mm: np.ndarray  # [V, 3]
    faces: np.ndarray  # [F, 3] triangles, anticlockwise from outside


@dataclass(frozen=True)
class Topology:
    """What every hand's mesh shares."""

    kept: np.ndarray  # of the rig's vertices. One more follows them, in the middle of the cuff
    rim: np.ndarray  # of those, the ones round the cuff
    faces: np.ndarray  # of a right hand
    weights: np.ndarray  # [V, 16], of the palm and of the digits' bones

    def faces_of(self, side: Side) -> np.ndarray:
        return self.faces[:, ::-1] if side == "left" else self.faces

    def at_rest(self, rig: Rig) -> np.ndarray:
        vertices_mm = rig.vertices_mm.take(self.kept, axis=0)
        vertices_mm[self.rim, 1] = vertices_mm[self.rim, 1].min()
        return np.concatenate([vertices_mm, vertices_mm[self.rim].mean(axis=0, keepdims=True)])


@cache
def topology() -> Topology:
    quads, weights = asset()["quads"], asset()["weights"]
    kept, quads = np.unique(quads[asset()["vertices_mm"][quads, 1].mean(axis=1) > -_CUFF_MM], return_inverse=True)
    quads = quads.reshape(-1, 4)
    edges = set(zip(quads.ravel().tolist(), np.roll(quads, -1, axis=1).ravel().tolist(), strict=True))
    cap = np.array(sorted((end, start, len(kept)) for start, end in edges if (end, start) not in edges))
    faces = np.concatenate([quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), cap])
    shares = np.c_[weights[:, :2].sum(axis=1), weights[:, 2:]][kept]  # the forearm moves with the palm
    faces.flags.writeable = False  # every mesh has this one array
    return Topology(kept, cap[:, 0], faces, np.r_[shares, np.eye(1, 16, dtype=np.float32)])


def mesh_of(fit: Fit, wrist_mm: np.ndarray) -> Mesh:
    shared, rig = topology(), fit.shape.rig
    posed_mm = skinned(shared.at_rest(rig), shared.weights, rig.transforms(fit.posed))
    return Mesh(fit.to_camera(posed_mm) + wrist_mm, shared.faces_of(fit.side))


def face_areas(mesh: Mesh) -> np.ndarray:
    """[F, 3]: each face's outward normal, times twice its area."""
    a, b, c = mesh.vertices_mm.take(mesh.faces.T, axis=0)
    return cross(b - a, c - a)


def vertex_areas(mesh: Mesh) -> np.ndarray:
    """[V, 3]: the sum of those round each vertex."""
    corners, areas = mesh.faces.ravel(), face_areas(mesh).repeat(3, axis=0)
    return np.column_stack([np.bincount(corners, along) for along in areas.T])
