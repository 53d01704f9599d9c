"""The 21 joints, in MediaPipe's order, and what follows from their layout."""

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


def unknown_joints(axes: int) -> np.ndarray:
    return np.full((JOINTS, axes), np.nan)


def known(joints: np.ndarray) -> np.ndarray:
    """Which of [..., 21, axes] joints have a value."""
    return np.asarray(np.isfinite(joints).all(axis=-1))


def bone_lengths(joints: np.ndarray) -> np.ndarray:
    parents, children = np.array(BONES).T
    return np.linalg.norm(joints[..., children, :] - joints[..., parents, :], axis=-1)


def tight_box(joints_px: np.ndarray) -> np.ndarray:
    """x1, y1, x2, y2 round the known joints."""
    points = joints_px[known(joints_px)]
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def side_of(joints_mm: np.ndarray) -> Side:
    """The side that 3D joints show, or "unknown" for a hand too flat or incomplete to tell.

    Fingers curl, and the thumb sits, on the palm's side of the hand; mirroring puts them on the other.
    """
    index, little = joints_mm[[INDEX_MCP, LITTLE_MCP]] - joints_mm[WRIST]
    normal = np.cross(index, little)  # out of the palm of a right hand
    scale = np.linalg.norm(normal) * np.linalg.norm(joints_mm[MIDDLE_MCP] - joints_mm[WRIST])
    if not scale > 0:
        return "unknown"
    height = np.mean((joints_mm[[2, 3, 4, 7, 8, 11, 12, 15, 16, 19, 20]] - joints_mm[WRIST]) @ normal) / scale
    return "right" if height > 0.1 else "left" if height < -0.1 else "unknown"
