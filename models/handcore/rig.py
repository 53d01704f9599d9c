"""A right hand and forearm, shaped and posed by linear blend skinning.

The hand's frame starts at the wrist: y to the middle knuckle, x to the thumb's side, z out of the palm.
A pose is 22 angles in degrees: four for each digit, thumb first, then the wrist's flexion and deviation.
The thumb's are opposition, abduction and two flexions; a finger's are spread and three flexions.
"""

import math
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from handcore.skeleton import JOINTS, hand_length_of, lengths_of, unit

ANGLES = 20  # of the digits
# The least and the most of each angle.
THUMB_LIMITS = np.array([(0, 15, -12, -25), (85, 65, 55, 75)])
FLEXION_LIMITS = np.array([(-25, -5, -8), (90, 108, 80)])
ADULT_MM = 187.0  # the mean length of a hand
SHAPE_DIRECTIONS, SHAPE_REACH = 8, 0.8
STRETCHES = ((0.9, 0.88), (1.1, 1.14))  # the least and the most, in width and depth
# The least and most that is added, as shares: to each digit's length, to the palm's, and to the palm's arch.
PROPORTIONS = ((-0.05, -0.02, -0.03, -0.02, 0, -0.06, 0), (0.07, 0.06, 0.03, 0.05, 0.15, 0.12, 0.15))
THUMB_PAD = np.array([-0.9, 0.0, 0.45])  # where the resting thumb bends to
_IDENTITY, _NEXT, _LAST = np.eye(3), np.array([1, 2, 0]), np.array([2, 0, 1])
_CROSS = np.cross(_IDENTITY[:, None], _IDENTITY).swapaxes(1, 2).reshape(3, 9)
_AXES = np.tile([(0.0, -1, 0), (0, 0, -1), (1, 0, 0), (1, 0, 0), (1, 0, 0)], (5, 1, 1))
_BASES = np.r_[0, np.arange(1, JOINTS, 4).repeat(4)]  # of each joint's digit
_BONES_BEFORE = np.r_[np.zeros((1, 15)), np.kron(np.eye(5), np.tri(4, 3, -1))]  # between that base and the joint
# From a pose's degrees to each digit's five turns, in radians. A bone's is the sum of the flexions before it.
_TO_TURNS = np.kron(np.eye(5), [(0, 1, 0, 0, 0), (0, 0, 1, 1, 1), (0, 0, 0, 1, 1), (0, 0, 0, 0, 1)]) * math.pi / 180
_TO_TURNS[:2, :5] = np.eye(2, 5) * math.pi / 180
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
    return a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1)


def rotation(axis: np.ndarray | tuple[float, float, float], degrees: float | np.ndarray) -> np.ndarray:
    """[..., 3, 3] for [...] angles."""
    along, flat, skew = _rotation_parts(*axis)
    angle = np.radians(degrees)[..., None, None]
    return along + np.cos(angle) * flat + np.sin(angle) * skew


@lru_cache(maxsize=16)
def _rotation_parts(*axis: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return _parts_about(unit(np.array(axis, float)))


def _parts_about(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rodrigues' formula for [..., 3] unit axes: the constant, and what the cosine and the sine multiply."""
    along = axes[..., :, None] * axes[..., None, :]
    return along, _IDENTITY - along, skew_of(axes)


def skew_of(vectors: np.ndarray) -> np.ndarray:
    """The [..., 3, 3] matrices that take each vector's cross product with what they multiply."""
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def _frames(along: np.ndarray) -> np.ndarray:
    """Axes, as columns, with y along a bone and x as near the hand's x as it can be."""
    y = unit(along)
    x = unit((1.0, 0, 0) - y[..., :1] * y)
    return np.stack([x, y, cross(x, y)], axis=-1)


def forearm_of(pose: np.ndarray) -> np.ndarray:
    """Its axes in the hand's frame; y is from the elbow to the wrist."""
    return rotation((-1, 0, 0), pose[20]) @ rotation((0, 0, -1), pose[21])


def _rest_joints(shape: np.ndarray, length_mm: float, width: float, depth: float) -> tuple[np.ndarray, np.ndarray]:
    """The joints, and what each axis was multiplied by."""
    moves = (shape.astype(np.float32) @ _directions()[: len(shape), -3 * JOINTS :]).reshape(-1, 3)
    joints = (asset()["joints_mm"] + moves) * (width, 1, depth)
    scale = length_mm / hand_length_of(joints)
    return scale * joints, scale * np.array([width, 1, depth])


class Posed(NamedTuple):
    joints_mm: np.ndarray  # [..., 21, 3]
    turns: np.ndarray  # [..., 5, 3, 3, 3], of each digit's bones from where they rest
    aims: np.ndarray  # [..., 5, 3, 3], of each digit before it bends


class Armature:
    """The bones of one hand.

    Every digit turns five times: about -y, about -z, and then each bone about the digit's hinge. The first is the
    thumb's alone, whose first bone does not bend.
    """

    def __init__(self, joints_mm: np.ndarray) -> None:
        self.joints_mm = joints_mm  # at rest
        digits = joints_mm[1:].reshape(5, 4, 3)
        bones = digits[:, 1:] - digits[:, :-1]
        self.lengths_mm = lengths_of(bones)  # [5, 3]
        frames = _frames(bones)
        x, y, z = frames[0, 0, :, 1].tolist()
        hinge = cross(frames[0, 1, :, 1], THUMB_PAD)
        opposed = rotation((0, -1, 0), math.degrees(math.atan2(z, x)))
        frames[0] = opposed @ rotation((0, 0, -1), math.degrees(math.acos(y)))
        self.frames = frames  # [5, 3, 3, 3]: the turn that each bone has at rest
        self._bones_mm = bones[..., None]
        self.axes = _AXES.copy()  # [5, 5, 3], of those turns
        self.axes[0, 2:] = unit(hinge) @ frames[0, 0]
        self._parts = _parts_about(self.axes)

    @staticmethod
    def of(shape: np.ndarray, length_mm: float, width: float = 1.0, depth: float = 1.0) -> "Armature":
        """That of `Rig.shaped`."""
        return Armature(_rest_joints(shape, length_mm, width, depth)[0])

    def posed_joints(self, poses: np.ndarray) -> np.ndarray:
        """[..., 21, 3] for [..., 22] poses."""
        return self.walk(poses).joints_mm

    def walk(self, poses: np.ndarray) -> Posed:
        """The wrist's angles may be left out."""
        along, flat, skew = self._parts
        angles = (poses[..., :ANGLES] @ _TO_TURNS).reshape(*poses.shape[:-1], 5, 5, 1, 1)
        each = along + np.cos(angles) * flat + np.sin(angles) * skew
        aims = each[..., 0, :, :] @ each[..., 1, :, :]
        turns = aims[..., None, :, :] @ each[..., 2:, :, :] @ self.frames.swapaxes(-1, -2)
        bones = (turns @ self._bones_mm).reshape(*poses.shape[:-1], 15, 3)
        return Posed(self.joints_mm.take(_BASES, axis=0) + _BONES_BEFORE @ bones, turns, aims)

    def transforms(self, posed: Posed) -> np.ndarray:
        """[16, 3, 4] from rest to the pose: of the palm, and of the digits' bones."""
        rest, moved = (one[1:].reshape(5, 4, 3)[:, :3, :, None] for one in (self.joints_mm, posed.joints_mm))
        digits = np.concatenate([posed.turns, moved - posed.turns @ rest], axis=-1).reshape(15, 3, 4)
        return np.concatenate([np.eye(3, 4)[None], digits])


class Rig(Armature):
    def __init__(self, joints_mm: np.ndarray, vertices_mm: np.ndarray) -> None:
        super().__init__(joints_mm)
        self.vertices_mm = vertices_mm

    @classmethod
    def shaped(cls, shape: np.ndarray, length_mm: float, width: float = 1.0, depth: float = 1.0) -> "Rig":
        """`length_mm` is from the wrist to the middle finger's tip; `width` and `depth` stretch it across.

        `shape` has the asset's directions, and may go on with `PROPORTIONS`.
        """
        joints, stretch = _rest_joints(shape, length_mm, width, depth)
        moves = (shape.astype(np.float32) @ _directions()[: len(shape), : -3 * JOINTS]).reshape(-1, 3)
        return cls(joints, (asset()["vertices_mm"] + moves) @ np.diag(stretch).astype("f4"))

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Rig":
        """An adult's."""
        shape = np.concatenate([rng.uniform(-SHAPE_REACH, SHAPE_REACH, SHAPE_DIRECTIONS), rng.uniform(*PROPORTIONS)])
        return cls.shaped(shape, np.clip(rng.normal(ADULT_MM, 11), 150, 220), *rng.uniform(*STRETCHES))

    def posed(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Joints and vertices."""
        posed, forearm = self.walk(pose), np.zeros((1, 3, 4))
        forearm[0, :, :3] = forearm_of(pose) @ _frames(-asset()["elbow_mm"]).T
        transforms = np.concatenate([forearm, self.transforms(posed)])
        return posed.joints_mm, skinned(self.vertices_mm, asset()["weights"], transforms)


def skinned(vertices_mm: np.ndarray, weights: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """[V, 3] vertices, moved by their [V, B] shares of [B, 3, 4] transforms."""
    blended = (weights @ transforms.astype(np.float32).reshape(-1, 12)).reshape(-1, 3, 4)
    return np.einsum("vij,vj->vi", blended[..., :3], vertices_mm) + blended[..., 3]


@cache
def mean_rig() -> Rig:
    return Rig.shaped(np.zeros(SHAPE_DIRECTIONS), 180)
