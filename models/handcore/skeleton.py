"""The 21 joints, in MediaPipe's order, and what follows from their layout."""

import math
from typing import Literal

import numpy as np

Side = Literal["left", "right", "unknown"]

FINGERS = ("thumb", "index", "middle", "ring", "little")
JOINT_NAMES = (
    "wrist",
    *(f"thumb_{part}" for part in ("cmc", "mcp", "ip", "tip")),
    *(f"{finger}_{part}" for finger in FINGERS[1:] for part in ("mcp", "pip", "dip", "tip")),
)
JOINTS = len(JOINT_NAMES)
WRIST, INDEX_MCP, MIDDLE_MCP, MIDDLE_PIP, RING_MCP, LITTLE_MCP = 0, 5, 9, 10, 13, 17
TIPS = (4, 8, 12, 16, 20)
# (parent, child), four to a finger, from the wrist outwards.
BONES = tuple((WRIST if child % 4 == 1 else child - 1, child) for child in range(1, JOINTS))
_PARENTS = np.array(BONES)[:, 0]
MIDDLE_BONES = slice(MIDDLE_MCP - 1, RING_MCP - 1)
MIRROR = np.array([-1.0, 1, 1])  # from one side's joints to the other's
_CLEAR_SIDE = 0.15


def other_side(side: Side) -> Side:
    return "left" if side == "right" else "right" if side == "left" else side


def flip_of(side: Side) -> np.ndarray:
    """What turns a right hand's points into this side's, and back."""
    return MIRROR if side == "left" else np.ones(3)


def unknown_joints(axes: int) -> np.ndarray:
    return np.full((JOINTS, axes), np.nan)


def known(joints: np.ndarray) -> np.ndarray:
    """Which of [..., 21, axes] joints have a value."""
    return np.asarray(np.isfinite(joints).all(axis=-1))


def bone_lengths(joints: np.ndarray) -> np.ndarray:
    return lengths_of(joints[..., 1:, :] - joints.take(_PARENTS, axis=-2))


def hand_length_of(joints: np.ndarray) -> np.ndarray:
    """From the wrist to the middle finger's tip, along the bones, so that bending does not change it."""
    return bone_lengths(joints)[..., MIDDLE_BONES].sum(axis=-1)


def with_lengths(joints_mm: np.ndarray, lengths_mm: np.ndarray) -> np.ndarray:
    """Wrist-relative joints with these bone lengths. Each bone aims at its own joint, so errors do not add up."""
    targets, joints = joints_mm[1:].reshape(5, 4, 3), np.zeros((5, 5, 3))
    for bone in range(4):
        way = targets[:, bone] - joints[:, bone]
        reach = lengths_mm[bone::4] / (lengths_of(way) + 1e-9)
        joints[:, bone + 1] = joints[:, bone] + way * reach[:, None]
    return np.concatenate([joints[0, :1], joints[:, 1:].reshape(-1, 3)])


def tight_box(joints_px: np.ndarray) -> np.ndarray:
    """x1, y1, x2, y2 round the known joints."""
    points = joints_px if math.isfinite(joints_px.sum()) else joints_px[known(joints_px)]
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def side_of(joints_mm: np.ndarray) -> Side:
    """The side that 3D joints show, or "unknown" for a hand too flat or incomplete to tell.

    Finger joints bend one way only, and the thumb sits on the palm's side; mirroring reverses both.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        bones = unit(np.diff(joints_mm[INDEX_MCP:].reshape(4, 4, 3), axis=1))
        across = unit(joints_mm[INDEX_MCP] - joints_mm[LITTLE_MCP])
        palm = unit(np.cross(across, joints_mm[MIDDLE_MCP] - joints_mm[WRIST]))  # out of a right hand's
        bend = np.mean(np.cross(bones[:, :-1], bones[:, 1:]) @ across)
        thumb = np.mean(unit(joints_mm[2:INDEX_MCP] - joints_mm[WRIST]) @ palm)
    return "right" if bend + thumb > _CLEAR_SIDE else "left" if bend + thumb < -_CLEAR_SIDE else "unknown"


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis. On a hand's few vectors, NumPy's `norm` takes three times as long."""
    return np.sqrt(np.vecdot(vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """[..., 3] vectors at length 1; a zero vector stays zero."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-18)[..., None]
