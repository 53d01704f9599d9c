"""A right hand and forearm, shaped and posed by linear blend skinning.

The hand's frame starts at the wrist: y to the middle knuckle, x to the thumb's side, z out of the palm.
A pose is 22 angles in degrees: four for each digit, thumb first, then the wrist's flexion and deviation.
The thumb's are opposition, abduction and two flexions; a finger's are spread and three flexions.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from handcore.skeleton import BONES, hand_length_of

SHAPE_DIRECTIONS = 8
THUMB_PAD = np.array([-0.9, 0.0, 0.45])  # where the resting thumb bends to
_PARENTS, _CHILDREN = np.array(BONES).T
# MakeHuman's knuckles lie nearer the fingertips than a skeleton's, or any dataset's. Millimetres along the next bone.
_JOINT_SHIFTS_MM = {2: 6.0, 5: -9.0, 9: -6.0, 13: -7.0, 17: -9.0, 18: -1.5}
_PALM_MM = 72  # from the wrist to the nearest knuckle
_FOREARM_STRETCH = 1.5  # beyond 100 mm, so that its open end leaves the picture


@cache
def asset() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("hand.npz").open("rb") as file:
        arrays = dict(np.load(file))
    joints, vertices = arrays["joints_mm"], arrays["vertices_mm"]
    for joint, shift in _JOINT_SHIFTS_MM.items():
        joints[joint] += shift * unit(joints[joint + 1] - joints[joint])
    down = unit(arrays["elbow_mm"])
    vertices += np.maximum(vertices @ down - 100, 0)[:, None] * (_FOREARM_STRETCH - 1) * down
    arrays["vertex_shapes_mm"] = arrays["vertex_shapes_mm"].astype(np.float32)
    return arrays | {"quads": arrays["quads"].astype(np.intp)}


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-18)[..., None]


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As np.cross, without the overhead that would be a tenth of a picture's time."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def rotation(axis: np.ndarray | tuple[float, float, float], degrees: float | np.ndarray) -> np.ndarray:
    """[..., 3, 3] for [...] angles."""
    along, flat, skew = _rotation_parts(*axis)
    angle = np.radians(degrees)[..., None, None]
    return along + np.cos(angle) * flat + np.sin(angle) * skew


@lru_cache(maxsize=16)
def _rotation_parts(*axis: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, y, z = direction = unit(np.array(axis, float))
    along = np.outer(direction, direction)
    return along, np.eye(3) - along, np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def _frames(along: np.ndarray) -> np.ndarray:
    """Axes, as columns, with y along a bone and x as near the hand's x as it can be."""
    y = unit(along)
    x = unit((1.0, 0, 0) - y[..., :1] * y)
    return np.stack([x, y, cross(x, y)], axis=-1)


def _thumb_aim(opposition: np.ndarray, abduction: np.ndarray) -> np.ndarray:
    return rotation((0, -1, 0), opposition) @ rotation((0, 0, -1), abduction)


@dataclass(frozen=True)
class Rig:
    vertices_mm: np.ndarray
    joints_mm: np.ndarray
    frames: np.ndarray  # [20, 3, 3], of each bone at rest

    @classmethod
    def shaped(
        cls, shape: np.ndarray, length_mm: float, width: float = 1.0, depth: float = 1.0, palm: float = 1.0
    ) -> "Rig":
        """`length_mm` is from the wrist to the middle finger's tip. The rest stretch it across, and its palm along."""
        arrays, shape = asset(), shape.astype(np.float32)
        vertices = arrays["vertices_mm"] + np.tensordot(shape, arrays["vertex_shapes_mm"], 1)
        joints = (arrays["joints_mm"] + np.tensordot(shape, arrays["joint_shapes_mm"], 1)) * (width, 1, depth)
        for points in (vertices, joints):
            points[:, 1] += (palm - 1) * np.clip(points[:, 1], 0, _PALM_MM)
        scale = length_mm / hand_length_of(joints)
        vertices *= scale * np.array([width, 1, depth], np.float32)
        return cls(vertices, scale * joints, _frames(joints[_CHILDREN] - joints[_PARENTS]))

    def posed_joints(self, poses: np.ndarray) -> np.ndarray:
        """[..., 21, 3] for [..., 22] poses."""
        return self._walk(poses)[0]

    def posed(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Joints and vertices."""
        joints, turns = self._walk(pose)
        rest, moved = (one[1:].reshape(5, 4, 3)[:, :3, :, None] for one in (self.joints_mm, joints))
        forearm = rotation((-1, 0, 0), pose[20]) @ rotation((0, 0, -1), pose[21]) @ _frames(-asset()["elbow_mm"]).T
        transforms = np.zeros((17, 3, 4), np.float32)  # forearm, palm and the digits' bones
        transforms[0, :, :3], transforms[1, :, :3] = forearm, np.eye(3)
        transforms[2:] = np.concatenate([turns, moved - turns @ rest], axis=-1).reshape(15, 3, 4)
        blended = (asset()["weights"] @ transforms.reshape(-1, 12)).reshape(-1, 3, 4)
        return joints, np.einsum("vij,vj->vi", blended[..., :3], self.vertices_mm) + blended[..., 3]

    def _walk(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posed joints, and the [..., 5, 3, 3, 3] turn of each digit's bones."""
        angles = poses[..., :20].reshape(*poses.shape[:-1], 5, 4)
        fingers, thumb = angles[..., 1:, :], angles[..., 0, :]
        bent = rotation((0, 0, -1), fingers[..., :1]) @ rotation((1, 0, 0), fingers[..., 1:].cumsum(axis=-1))
        straightened = self.frames.reshape(5, 4, 3, 3)[1:, 1:].swapaxes(-1, -2)
        x, y, z = self.frames[1, :, 1]
        at_rest = _thumb_aim(np.degrees(np.arctan2(z, x)), np.degrees(np.arccos(y)))
        aim = _thumb_aim(thumb[..., :1], thumb[..., 1:2]) @ at_rest.T
        hinged = rotation(cross(self.frames[2, :, 1], THUMB_PAD), (thumb[..., 1:] * (0, 1, 1)).cumsum(axis=-1))
        turns = np.concatenate([(aim @ hinged)[..., None, :, :, :], bent @ straightened], axis=-4)
        digits = self.joints_mm[1:].reshape(5, 4, 3)
        reach = (turns @ np.diff(digits, axis=1)[..., None])[..., 0].cumsum(axis=-2)
        joints = np.broadcast_to(self.joints_mm, (*poses.shape[:-1], 21, 3)).copy()
        joints[..., np.arange(1, 21).reshape(5, 4)[:, 1:], :] = digits[:, :1] + reach
        return joints, turns


@cache
def mean_rig() -> Rig:
    return Rig.shaped(np.zeros(SHAPE_DIRECTIONS), 180)
