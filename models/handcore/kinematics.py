"""The rig, fitted to one picture's joints or to a track's. Angles, rotations, contact and the mesh come from it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from handcore.filters import RADIANS_PER_HAND, OneEuro, RotationFilter, Smoothing
from handcore.rig import ADULT_MM, Posed
from handcore.rotations import quaternions_of
from handcore.shape import Shape, Spans, errors_of
from handcore.skeleton import MIDDLE_MCP, MIRROR, TIPS, Side, flip_of, lengths_of, unit
from handcore.solver import Solution, Target

# These three are for an adult, and follow the hand's length.
POOR_MM = 10.0  # a fit that misses the joints by more is poor
_RESTART_MM = 7.0  # if one that began at the last frame's misses by more, a fresh start is tried too
TOUCH_MM, RELEASE_MM = 28.0, 38.0  # between tips, which lie under the skin
_RIVAL_MM = 8.0  # how much nearer another finger must come to take the contact over
_MIRRORED = np.outer(MIRROR, MIRROR)  # a rotation times this is the other side's


@dataclass(frozen=True, eq=False)
class Fit:
    """A left hand's is kept as its mirror image, which is a right hand's. The properties turn it back."""

    shape: Shape
    solution: Solution
    posed: Posed
    error_mm: float  # from the joints that it was fitted to
    touching: int | None  # the finger, from 0 for the index
    side: Side
    last_quaternion: np.ndarray | None = None  # of the track, so that the sign does not jump

    @property
    def is_poor(self) -> bool:
        return self.error_mm > POOR_MM * self.shape.length_mm / ADULT_MM

    @property
    def rotation(self) -> np.ndarray:
        """From the hand's frame to the camera's."""
        return self.solution.rotation * (_MIRRORED if self.side == "left" else 1)

    @cached_property
    def quaternion(self) -> np.ndarray:
        quaternion = quaternions_of(self.rotation)
        return -quaternion if self.last_quaternion is not None and quaternion @ self.last_quaternion < 0 else quaternion

    @property
    def joints_mm(self) -> np.ndarray:
        """From the wrist, in the camera's axes."""
        return self.to_camera(self.posed.joints_mm)

    @property
    def gaps_mm(self) -> np.ndarray:
        return _gaps_mm(self.posed)

    def to_camera(self, points_mm: np.ndarray) -> np.ndarray:
        """The rig's points, from the wrist in the camera's axes."""
        return points_mm @ (self.solution.rotation.T * flip_of(self.side))


@dataclass(frozen=True)
class Sighting:
    """What a fit is made from."""

    joints_mm: np.ndarray
    wrist_mm: np.ndarray
    expected_error_mm: np.ndarray | None
    side: Side


@dataclass
class Fitter:
    """Fits one hand's frames in order, with one shape, each from the last. Frames may be left out."""

    smoothing: Smoothing | None = None
    _spans: Spans | None = None
    _time_s: float = -math.inf
    _solution: Solution | None = None  # the last, before it was smoothed
    _last: Fit | None = None
    _filters: tuple[OneEuro, RotationFilter] | None = field(init=False)

    def __post_init__(self) -> None:
        self._filters = (OneEuro(self.smoothing), RotationFilter(self.smoothing)) if self.smoothing else None

    def fit(self, seen: Sighting, time_s: float = 0.0) -> Fit:
        """A frame from before the last one is fitted by itself, in the track's shape."""
        if time_s < self._time_s:
            return Fitter(_spans=self._spans).fit(seen)
        flip, errors_mm = flip_of(seen.side), errors_of(seen.expected_error_mm)
        target = Target(seen.joints_mm * flip, errors_mm, unit((seen.wrist_mm + seen.joints_mm[MIDDLE_MCP]) * flip))
        spans = Spans.of(seen.joints_mm, errors_mm)
        self._spans = self._spans + spans if self._spans else spans
        shape, last = self._spans.shape(), self._last
        self._solution = solution = self._solved(target, shape)
        if self._filters:
            seconds, (angles, rotations) = time_s - self._time_s if last else 0.0, self._filters
            pose_deg = angles(solution.pose_deg[:, None], seconds, math.degrees(RADIANS_PER_HAND))[:, 0]
            solution = Solution(pose_deg, rotations(solution.rotation, seconds), solution.shift_mm)
        posed = shape.armature.walk(solution.pose_deg)
        touched, quaternion = (last.touching, last.quaternion) if last else (None, None)
        touching = _touching(_gaps_mm(posed) * ADULT_MM / shape.length_mm, touched)
        error_mm = target.miss_mm(posed.joints_mm, solution)
        self._time_s = time_s
        self._last = Fit(shape, solution, posed, error_mm, touching, seen.side, quaternion)
        return self._last

    def _solved(self, target: Target, shape: Shape) -> Solution:
        armature = shape.armature
        if self._solution is None:
            return target.solved(armature, target.guess())

        def miss_mm(solution: Solution) -> float:
            return target.miss_mm(armature.posed_joints(solution.pose_deg), solution)

        solution = target.solved(armature, self._solution)
        if miss_mm(solution) < _RESTART_MM * shape.length_mm / ADULT_MM:
            return solution
        return min(solution, target.solved(armature, target.guess()), key=miss_mm)


def _gaps_mm(posed: Posed) -> np.ndarray:
    """From the thumb's tip to each finger's."""
    return lengths_of(posed.joints_mm[TIPS[1] :: 4] - posed.joints_mm[TIPS[0]])


def _touching(gaps_mm: np.ndarray, before: int | None) -> int | None:
    """The nearest finger, once it is close; and then that one until it has clearly let go."""
    nearest = int(gaps_mm.argmin())
    if before is not None and gaps_mm[before] < min(RELEASE_MM, gaps_mm[nearest] + _RIVAL_MM):
        return before
    return nearest if gaps_mm[nearest] < TOUCH_MM else None
