"""A right hand and forearm, shaped and posed by linear blend skinning.

The hand's frame starts at the wrist: y to the middle knuckle, x to the thumb's side, z out of the palm.
A pose is 22 angles in degrees: four for each digit, thumb first, then the wrist's flexion and deviation.
The thumb's are opposition, abduction and two flexions; a finger's are spread and three flexions.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from handcore.skeleton import BONES

SHAPE_DIRECTIONS = 8
_THUMB_PAD = np.array([-0.9, 0.0, 0.45])  # where the resting thumb bends to


@cache
def _asset() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("hand.npz").open("rb") as file:
        return dict(np.load(file))


def rotation(axis: np.ndarray | tuple[float, float, float], degrees: float) -> np.ndarray:
    x, y, z = np.divide(axis, np.linalg.norm(axis))
    cross, angle = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.radians(degrees)
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _frame(along: np.ndarray) -> np.ndarray:
    """Axes, as columns, with y along a bone and x as near the hand's x as it can be."""
    y = along / np.linalg.norm(along)
    x = np.array([1.0, 0, 0]) - y[0] * y
    x /= np.linalg.norm(x)
    return np.stack([x, y, np.cross(x, y)], axis=1)


def _thumb_aim(opposition: float, abduction: float) -> np.ndarray:
    return rotation((0, -1, 0), opposition) @ rotation((0, 0, -1), abduction)


@dataclass(frozen=True)
class Rig:
    vertices_mm: np.ndarray
    joints_mm: np.ndarray
    frames: np.ndarray  # [20, 3, 3], of each bone at rest

    @classmethod
    def shaped(cls, shape: np.ndarray, scale: float) -> "Rig":
        asset = _asset()
        vertices = scale * (asset["vertices_mm"] + np.tensordot(shape, asset["vertex_shapes_mm"], 1))
        joints = scale * (asset["joints_mm"] + np.tensordot(shape, asset["joint_shapes_mm"], 1))
        return cls(vertices, joints, np.array([_frame(joints[b] - joints[a]) for a, b in BONES]))

    @property
    def quads(self) -> np.ndarray:
        return _asset()["quads"]

    def posed_joints(self, pose: np.ndarray) -> np.ndarray:
        return self._walk(pose)[0]

    def posed_vertices(self, pose: np.ndarray) -> np.ndarray:
        blended = (_asset()["weights"] @ self._walk(pose)[1].reshape(-1, 12)).reshape(-1, 3, 4)
        return np.einsum("vij,vj->vi", blended[..., :3], self.vertices_mm) + blended[..., 3]

    def _walk(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posed joints, and the 3x4 transforms of forearm, palm and 15 digit bones."""
        rest, joints = self.joints_mm, self.joints_mm.copy()
        forearm = rotation((-1, 0, 0), pose[20]) @ rotation((0, 0, -1), pose[21])
        straight = _frame(-_asset()["elbow_mm"]).T
        transforms = [np.c_[forearm @ straight, np.zeros(3)], np.eye(3, 4)]
        for digit, angles in enumerate(pose[:20].reshape(5, 4)):
            base = 1 + 4 * digit
            turns = self._finger_turns(base, angles) if digit else self._thumb_turns(angles)
            for joint, turn in enumerate(turns, base):
                transforms.append(np.c_[turn, joints[joint] - turn @ rest[joint]])
                joints[joint + 1] = joints[joint] + turn @ (rest[joint + 1] - rest[joint])
        return joints, np.array(transforms)

    def _finger_turns(self, base: int, angles: np.ndarray) -> list[np.ndarray]:
        spread = rotation((0, 0, -1), angles[0])
        flexions = enumerate(np.cumsum(angles[1:]), base)
        return [spread @ rotation((1, 0, 0), flexion) @ self.frames[bone].T for bone, flexion in flexions]

    def _thumb_turns(self, angles: np.ndarray) -> list[np.ndarray]:
        x, y, z = self.frames[1, :, 1]
        at_rest = _thumb_aim(np.degrees(np.arctan2(z, x)), np.degrees(np.arccos(y)))
        aim = _thumb_aim(*angles[:2]) @ at_rest.T
        hinge = np.cross(self.frames[2, :, 1], _THUMB_PAD)
        return [aim, aim @ rotation(hinge, angles[2]), aim @ rotation(hinge, angles[2] + angles[3])]
