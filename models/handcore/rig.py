"""A right hand and forearm, shaped and posed by linear blend skinning.

The hand's frame starts at the wrist: y to the middle knuckle, x to the thumb's side, z out of the palm.
A pose is 22 angles in degrees: four for each digit, thumb first, then the wrist's flexion and deviation.
The thumb's are opposition, abduction and two flexions; a finger's are spread and three flexions.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files

import numpy as np

from handcore.skeleton import BONES, hand_length_of, unit

SHAPE_DIRECTIONS = 8
# The least and most that is added, as shares: to each digit's length, to the palm's, and to the palm's arch.
PROPORTIONS = ((-0.05, -0.02, -0.03, -0.02, 0, -0.06, 0), (0.07, 0.06, 0.03, 0.05, 0.15, 0.12, 0.15))
THUMB_PAD = np.array([-0.9, 0.0, 0.45])  # where the resting thumb bends to
_MOVING = np.arange(1, 21).reshape(5, 4)[:, 1:]
_PARENTS, _CHILDREN = np.array(BONES).T
# MakeHuman's knuckles lie nearer the fingertips than a skeleton's, or any dataset's. Millimetres along the next bone.
_JOINT_SHIFTS_MM = {1: -4.0, 2: 6.0, 3: -2.0, 5: -9.0, 9: -6.0, 13: -7.0, 17: -9.0, 18: -1.5, 19: 1.0}
_TIP_INSET_MM = 2.5  # MANO's tips are on the skin and MediaPipe's about 6 mm under it
_WRIST_SHIFT_MM = 5  # to the heel of the palm, half way from MakeHuman's wrist to MediaPipe's
_PALM_MM = 67  # from the wrist to the nearest knuckle
_FOREARM_STRETCH = 2.2  # beyond 100 mm, so that its open end leaves the picture


@cache
def asset() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("hand.npz").open("rb") as file:
        arrays = dict(np.load(file))
    joints, vertices = arrays["joints_mm"], arrays["vertices_mm"]
    for joint, shift in _JOINT_SHIFTS_MM.items():
        joints[joint] += shift * unit(joints[joint + 1] - joints[joint])
    joints[4::4] -= _TIP_INSET_MM * unit(joints[4::4] - joints[3::4])
    joints[1:, 1] -= _WRIST_SHIFT_MM
    vertices[:, 1] -= _WRIST_SHIFT_MM
    down = unit(arrays["elbow_mm"])
    vertices += np.maximum(vertices @ down - 100, 0)[:, None] * (_FOREARM_STRETCH - 1) * down
    arrays["vertex_shapes_mm"] = arrays["vertex_shapes_mm"].astype(np.float32)
    return arrays | {"quads": arrays["quads"].astype(np.intp)}


@cache
def _directions() -> np.ndarray:
    """[15, (V + 21) * 3] moves of the vertices and joints: the asset's shapes, then those of `PROPORTIONS`."""
    arrays = asset()
    joints, points = arrays["joints_mm"], np.r_[arrays["vertices_mm"], arrays["joints_mm"]]
    on_digit = np.r_[arrays["weights"][:, 2:].reshape(-1, 5, 3).sum(axis=2), np.zeros((1, 5)), np.eye(5).repeat(4, 0)]
    moves = list(np.concatenate([arrays["vertex_shapes_mm"], arrays["joint_shapes_mm"]], axis=1))
    for share, base, tip in zip(on_digit.T, joints[1::4], joints[4::4], strict=True):
        moves.append(np.outer(share * np.maximum((points - base) @ unit(tip - base), 0), unit(tip - base)))
    along = np.clip(points[:, 1], 0, _PALM_MM)
    moves.append(np.outer(along, (0, 1, 0)))
    moves.append(np.outer(along * np.clip(-points[:, 0] / 32, 0, 1) ** 1.5, (0, 0, 1)))
    return np.array(moves, np.float32).reshape(len(moves), -1)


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


def forearm_of(pose: np.ndarray) -> np.ndarray:
    """Its axes in the hand's frame; y is from the elbow to the wrist."""
    return rotation((-1, 0, 0), pose[20]) @ rotation((0, 0, -1), pose[21])


def _thumb_aim(opposition: np.ndarray, abduction: np.ndarray) -> np.ndarray:
    return rotation((0, -1, 0), opposition) @ rotation((0, 0, -1), abduction)


@dataclass(frozen=True)
class Rig:
    vertices_mm: np.ndarray
    joints_mm: np.ndarray
    frames: np.ndarray  # [20, 3, 3], of each bone at rest

    @classmethod
    def shaped(cls, shape: np.ndarray, length_mm: float, width: float = 1.0, depth: float = 1.0) -> "Rig":
        """`length_mm` is from the wrist to the middle finger's tip; `width` and `depth` stretch it across.

        `shape` has the asset's directions, and may go on with `PROPORTIONS`.
        """
        moves = (shape.astype(np.float32) @ _directions()[: len(shape)]).reshape(-1, 3)
        joints = (asset()["joints_mm"] + moves[-21:]) * (width, 1, depth)
        scale = length_mm / hand_length_of(joints)
        vertices = (asset()["vertices_mm"] + moves[:-21]) @ np.diag(scale * np.array([width, 1, depth])).astype("f4")
        return cls(vertices, scale * joints, _frames(joints[_CHILDREN] - joints[_PARENTS]))

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Rig":
        """An adult's."""
        shape = np.concatenate([rng.uniform(-0.8, 0.8, SHAPE_DIRECTIONS), rng.uniform(*PROPORTIONS)])
        return cls.shaped(shape, np.clip(rng.normal(187, 11), 150, 220), *rng.uniform((0.9, 0.88), (1.1, 1.14)))

    @cached_property
    def lengths_mm(self) -> np.ndarray:
        """[5, 3] of the digits' bones."""
        return np.linalg.norm(self._bones_mm[..., 0], axis=-1)

    @cached_property
    def _bones_mm(self) -> np.ndarray:
        return np.diff(self.joints_mm[1:].reshape(5, 4, 3), axis=1)[..., None]

    @cached_property
    def _thumb_at_rest(self) -> tuple[np.ndarray, tuple[float, float, float]]:
        """Its aim, and the axis that it bends about."""
        x, y, z = self.frames[1, :, 1]
        aim = _thumb_aim(np.degrees(np.arctan2(z, x)), np.degrees(np.arccos(y)))
        return aim, tuple(cross(self.frames[2, :, 1], THUMB_PAD))

    def posed_joints(self, poses: np.ndarray) -> np.ndarray:
        """[..., 21, 3] for [..., 22] poses."""
        return self._walk(poses)[0]

    def posed(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Joints and vertices."""
        joints, turns = self._walk(pose)
        rest, moved = (one[1:].reshape(5, 4, 3)[:, :3, :, None] for one in (self.joints_mm, joints))
        forearm = forearm_of(pose) @ _frames(-asset()["elbow_mm"]).T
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
        at_rest, hinge = self._thumb_at_rest
        aim = _thumb_aim(thumb[..., :1], thumb[..., 1:2]) @ at_rest.T
        hinged = rotation(hinge, (thumb[..., 1:] * (0, 1, 1)).cumsum(axis=-1))
        turns = np.concatenate([(aim @ hinged)[..., None, :, :, :], bent @ straightened], axis=-4)
        joints = np.empty((*poses.shape[:-1], 21, 3))
        joints[:] = self.joints_mm
        joints[..., _MOVING, :] = self.joints_mm[1::4, None] + (turns @ self._bones_mm)[..., 0].cumsum(axis=-2)
        return joints, turns


@cache
def mean_rig() -> Rig:
    return Rig.shaped(np.zeros(SHAPE_DIRECTIONS), 180)
