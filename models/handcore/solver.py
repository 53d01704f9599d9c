"""Posing a right hand's armature on joints, by damped Gauss-Newton steps within the angles' limits.

The unknowns are the 20 angles, a turn about the wrist and a shift, in degrees and millimetres.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from handcore.angles import LIMITS, estimated_pose
from handcore.rig import ANGLES, Armature, Posed, skew_of
from handcore.skeleton import JOINTS, lengths_of

_DEGREE = math.pi / 180
_UNKNOWNS = ANGLES + 6
_MOST_STEPS, _SETTLED = 6, 1.5  # it stops once no unknown moves by more
_FLOOR_MM = 1.0  # added to each expected error
_DEPTH_WEIGHT = 0.4  # a camera tells depth worse than it tells the other two axes
_DAMPING = np.diag([2e-4] * ANGLES + [1e-4] * 6)
_STUCK = 1e6

# For each angle and each axis of the turn: the joint that it is about, and the joints that it moves.
_PIVOTS = np.r_[(np.arange(1, JOINTS, 4)[:, None] + (0, 0, 1, 2)).ravel(), 0, 0, 0]
_ENDS = np.r_[np.arange(4, JOINTS, 4).repeat(4), [JOINTS] * 3]
_MOVES = _DEGREE * ((np.arange(JOINTS) > _PIVOTS[:, None]) & (np.arange(JOINTS) <= _ENDS[:, None]))[..., None]
_AXIS_OF_ANGLE = np.r_[0, 1, 3, 4, (np.arange(5, 25, 5)[:, None] + (1, 2, 3, 4)).ravel()]
# What hands usually do, as a quadratic cost that decides only what the joints leave open: fingers spread little, and
# one tendon bends their last two joints. Each counts as much as a joint's expected error when it is 40 degrees off.
_USUAL = np.kron((0, 5, -1, -5, -11), (1, 0, 0, 0))
_HABIT_ROWS = np.pad(np.kron(np.eye(4), [(1, 0, 0, 0), (0, 0, -0.6, 1)]) / 40, ((0, 0), (4, 6)))
_HABITS = _HABIT_ROWS.T @ _HABIT_ROWS


@dataclass(frozen=True, eq=False)
class Solution:
    pose_deg: np.ndarray  # [20], as the rig has them
    rotation: np.ndarray  # from the hand's frame to the camera's
    shift_mm: np.ndarray  # of the wrist


class Target:
    """Wrist-relative joints in a camera's axes, how far off each may be, and the ray that they were seen along."""

    def __init__(self, joints_mm: np.ndarray, errors_mm: np.ndarray, ray: np.ndarray) -> None:
        self.joints_mm = joints_mm
        self._weights = 1 / (errors_mm + _FLOOR_MM)[:, None]
        self._squash = np.eye(3) - (1 - _DEPTH_WEIGHT) * ray[:, None] * ray

    def guess(self) -> Solution:
        return Solution(*estimated_pose(self.joints_mm), np.zeros(3))

    def miss_mm(self, posed_mm: np.ndarray, solution: Solution) -> float:
        """The mean distance to a solution's posed joints, in which the surer count for more."""
        misses_mm = lengths_of(posed_mm @ solution.rotation.T + solution.shift_mm - self.joints_mm)
        return float(misses_mm @ self._weights[:, 0] / self._weights.sum())

    def solved(self, armature: Armature, start: Solution) -> Solution:
        pose, rotation, shift = start.pose_deg, start.rotation, start.shift_mm
        moves, slopes = _MOVES * self._weights, np.empty((_UNKNOWNS, JOINTS, 3))
        slopes[-3:] = self._squash[:, None] * self._weights
        for _ in range(_MOST_STEPS):
            posed = armature.walk(pose)
            joints = posed.joints_mm
            misses = (self.joints_mm - shift - joints @ rotation.T) @ self._squash * self._weights
            levers = (joints - joints.take(_PIVOTS, axis=0)[:, None]) * moves
            slopes[:-3] = levers @ (skew_of(-_axes(armature, posed)) @ (rotation.T @ self._squash))
            jacobian = slopes.reshape(_UNKNOWNS, -1)
            downhill = jacobian @ misses.ravel() - _HABITS[:, :ANGLES] @ (pose - _USUAL)
            stiffness = jacobian @ jacobian.T + (_HABITS + _DAMPING)
            stuck = np.where(downhill[:ANGLES] > 0, pose >= LIMITS[1], pose <= LIMITS[0])
            stiffness.ravel()[: ANGLES * _UNKNOWNS : _UNKNOWNS + 1] += _STUCK * stuck
            step = np.linalg.solve(stiffness, downhill)
            pose = np.minimum(np.maximum(pose + step[:ANGLES], LIMITS[0]), LIMITS[1])
            rotation, shift = rotation @ cv2.Rodrigues(_DEGREE * step[ANGLES:-3])[0], shift + step[-3:]
            if np.abs(step).max() < _SETTLED:
                break
        return Solution(pose, rotation, shift)


def _axes(armature: Armature, posed: Posed) -> np.ndarray:
    """[23, 3] in the hand's frame: what each angle turns about, and then the frame's own axes."""
    axes = armature.axes @ posed.aims.swapaxes(1, 2)
    axes[0, 0] = armature.axes[0, 0]  # opposition comes before the rest of the thumb's aim
    return np.concatenate([axes.reshape(-1, 3).take(_AXIS_OF_ANGLE, axis=0), np.eye(3)])
