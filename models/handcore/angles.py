"""A hand's rotation and finger angles, from its joints.

The hand's frame starts at the wrist: y to the middle knuckle, z out of the palm, and x = y cross z, which is the
thumb's side of a right hand and the little finger's side of a left one.
"""

import numpy as np

from handcore.skeleton import FINGERS, INDEX_MCP, LITTLE_MCP, MIDDLE_MCP, WRIST, Side, unit

ANGLE_NAMES = (
    *(f"thumb_{name}" for name in ("opposition", "abduction", "mcp_flexion", "ip_flexion")),
    *(f"{finger}_{name}" for finger in FINGERS[1:] for name in ("spread", "mcp_flexion", "pip_flexion", "dip_flexion")),
)
# The axis that a thumb bends about, where y is along its first bone and opposition moves that bone along z.
_THUMB_HINGE = np.array([0.882, 0.0, 0.472])


def wrist_rotation(joints_mm: np.ndarray, side: Side) -> np.ndarray:
    """The hand's axes, as columns, in the frame that the joints are in."""
    y = unit(joints_mm[MIDDLE_MCP] - joints_mm[WRIST])
    across = (joints_mm[INDEX_MCP] - joints_mm[LITTLE_MCP]) * (-1 if side == "left" else 1)
    x = unit(across - across @ y * y)
    return np.stack([x, y, np.cross(x, y)], axis=1)


def in_own_frame(joints_mm: np.ndarray, side: Side) -> np.ndarray:
    return (joints_mm - joints_mm[WRIST]) @ wrist_rotation(joints_mm, side)


def angles_deg(joints_mm: np.ndarray, side: Side) -> np.ndarray:
    """The 20 `ANGLE_NAMES`. A hand and its mirror image have the same."""
    own = in_own_frame(joints_mm, side) * (-1 if side == "left" else 1, 1, 1)
    bones = unit(np.diff(own[1:].reshape(5, 4, 3), axis=1))
    return np.degrees(np.concatenate([_thumb(bones[0]), _fingers(bones[1:]).ravel()]))


def _fingers(bones: np.ndarray) -> np.ndarray:
    """A finger bends in one plane. All its bones decide which, as one that points out of the palm shows none."""
    x, y, z = np.moveaxis(bones, 2, 0)
    spread = np.arctan2((2 * x * y).sum(axis=1), (y * y - x * x).sum(axis=1) + 0.02)[:, None] / 2
    raised = np.arctan2(z, x * np.sin(spread) + y * np.cos(spread))
    return np.c_[spread, _bends(np.c_[np.zeros(4), raised])]


def _thumb(bones: np.ndarray) -> np.ndarray:
    x, y, z = bones[0]
    opposition, abduction = np.arctan2(z, x), np.arccos(np.clip(y, -1, 1))
    across = np.array([-np.sin(opposition), 0, np.cos(opposition)])
    hinge = np.stack([np.cross(bones[0], across), bones[0], across], axis=1) @ _THUMB_HINGE
    return np.r_[opposition, abduction, _bends(np.arctan2(bones @ np.cross(hinge, bones[0]), bones @ bones[0]))]


def _bends(headings: np.ndarray) -> np.ndarray:
    """From each heading to the next, within -135 to 225 degrees."""
    return (np.diff(headings) + 0.75 * np.pi) % (2 * np.pi) - 0.75 * np.pi
