"""The names and limits of a hand's angles, and a closed-form estimate of them, from which a fit starts.

The hand's frame starts at the wrist: y to the middle knuckle, z out of the palm, and x = y cross z, which is the
thumb's side of a right hand and the little finger's side of a left one.
"""

import numpy as np

from handcore.rig import FLEXION_LIMITS, THUMB_LIMITS, cross
from handcore.skeleton import FINGERS, INDEX_MCP, LITTLE_MCP, MIDDLE_MCP, WRIST, unit

ANGLE_NAMES = (
    *(f"thumb_{name}" for name in ("opposition", "abduction", "mcp_flexion", "ip_flexion")),
    *(f"{finger}_{name}" for finger in FINGERS[1:] for name in ("spread", "mcp_flexion", "pip_flexion", "dip_flexion")),
)
_SPREAD_LIMITS = ((-15, 35), (-20, 18), (-30, 14), (-50, 15))  # as far as rendered fingers spread
LIMITS = np.column_stack([THUMB_LIMITS, *(np.c_[one, FLEXION_LIMITS] for one in _SPREAD_LIMITS)]).astype(float)
# Reported flexions start from a straight thumb. The rig's start from its resting one, which is bent by this much.
AT_REST = np.pad([0, 0, 10.0, 4.0], (0, 16))
ANGLE_LIMITS_DEG = dict(zip(ANGLE_NAMES, map(tuple, (LIMITS + AT_REST).T.tolist()), strict=True))
# The axis that a thumb bends about, where y is along its first bone and opposition moves that bone along z.
_THUMB_HINGE = np.array([0.882, 0.0, 0.472])
_TIE_BREAK = 1e-5 * np.eye(3)  # so that joints that coincide still have axes


def _rotation(joints_mm: np.ndarray) -> np.ndarray:
    """A right hand's axes, as columns, in the frame that the joints are in."""
    y = unit(joints_mm[MIDDLE_MCP] - joints_mm[WRIST] + _TIE_BREAK[1])
    across = joints_mm[INDEX_MCP] - joints_mm[LITTLE_MCP] + _TIE_BREAK[0]
    x = unit(across - across @ y * y)
    return np.array([x, y, cross(x, y)]).T


def estimated_pose(joints_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A right hand's angles, as the rig has them and within their limits, and its rotation."""
    rotation = _rotation(joints_mm)
    digits = (joints_mm[1:] @ rotation).reshape(5, 4, 3)
    bones = unit(digits[:, 1:] - digits[:, :-1])
    pose = np.degrees(np.concatenate([_thumb(bones[0]), _fingers(bones[1:]).ravel()])) - AT_REST
    return np.minimum(np.maximum(pose, LIMITS[0]), LIMITS[1]), rotation


def _fingers(bones: np.ndarray) -> np.ndarray:
    """A finger bends in one plane. All its bones decide which, as one that points out of the palm shows none."""
    x, y, z = bones.transpose(2, 0, 1)
    spread = np.arctan2((2 * x * y).sum(axis=1), (y * y - x * x).sum(axis=1) + 0.02)[:, None] / 2
    raised = np.arctan2(z, x * np.sin(spread) + y * np.cos(spread))
    return np.concatenate([spread, raised[:, :1], _bends(raised)], axis=1)


def _thumb(bones: np.ndarray) -> np.ndarray:
    x, y, z = bones[0]
    opposition, abduction = np.arctan2(z, x), np.arctan2(np.hypot(x, z), y)
    across = np.array([-np.sin(opposition), 0, np.cos(opposition)])
    hinge = _THUMB_HINGE @ np.array([cross(bones[0], across), bones[0], across])
    return np.array([opposition, abduction, *_bends(np.arctan2(bones @ cross(hinge, bones[0]), bones @ bones[0]))])


def _bends(headings: np.ndarray) -> np.ndarray:
    """From each heading to the next, within -135 to 225 degrees."""
    return (headings[..., 1:] - headings[..., :-1] + 0.75 * np.pi) % (2 * np.pi) - 0.75 * np.pi
