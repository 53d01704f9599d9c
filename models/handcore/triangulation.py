"""One hand's joints in the world, from its poses in several cameras.

It is a weighted least squares over all 21 joints at once. Each joint should lie on its ray from every camera, each
bone should point as the cameras' own 3D poses say, and bones should keep their lengths. Rays that miss are then
given less weight (Cauchy's), and it is solved again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handcore.calibration import Calibration
from handcore.hand import Hand
from handcore.skeleton import BONES, JOINTS, WRIST, bone_lengths, unit

_ROUNDS = 5
_TYPICAL_ERROR_MM = 20.0  # for a model that predicts none
# Standard deviations, as shares of the error that the model expects.
_RAY_SD, _BONE_SD = 0.3, 1.2
_OWN_SHARE = 0.5  # of a joint's own expected error in that; the rest is the hand's mean
_OUTLIER_SDS = 2.0  # a ray that misses by this has half its weight
_LENGTH_SD_MM, _SEEN_LENGTH_SD_MM = 2.0, 4.0  # of a length that is known, and of one that the cameras judge
_DISTANCE_SD = 0.15  # of the distance that one camera judges from the hand's size

_INCIDENCE = np.eye(JOINTS)[[child for _, child in BONES]] - np.eye(JOINTS)[[parent for parent, _ in BONES]]


@dataclass(frozen=True, eq=False)
class View:
    """A hand as one camera sees it. Its arrays are in the world's frame."""

    calibration: Calibration
    hand: Hand

    @cached_property
    def points_mm(self) -> np.ndarray:
        """The camera's own estimate: its 2D joints, each at the distance of its 3D joint."""
        rays = unit(self.calibration.camera.rays(self.hand.joints_px))
        distances = np.linalg.norm(self.hand.joints_mm + self.hand.wrist_mm, axis=1, keepdims=True)
        return self.calibration.to_world(rays * distances)

    @cached_property
    def rays(self) -> np.ndarray:
        return unit(self.points_mm - self.calibration.centre)

    @cached_property
    def error_mm(self) -> np.ndarray:
        """The model's errors are relative to the wrist, so it has none of its own, and takes the mean."""
        if (expected := self.hand.expected_error_mm) is None:
            return np.full(JOINTS, _TYPICAL_ERROR_MM)
        own = np.where(np.arange(JOINTS) == WRIST, expected.mean(), expected)
        return np.maximum(_OWN_SHARE * own + (1 - _OWN_SHARE) * expected.mean(), 1)

    def misses_mm(self, joints_mm: np.ndarray) -> np.ndarray:
        """How far each ray passes from its joint."""
        return np.linalg.norm(across(self.rays, joints_mm - self.calibration.centre), axis=-1)


def across(rays: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The part of each vector that is square to its unit ray."""
    return vectors - rays * np.einsum("...i,...i", rays, vectors)[..., None]


def nearest_points(centres: np.ndarray, rays: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The [N, 3] points nearest to [V, N, 3] unit rays from [V, 3] centres, with [V, N] weights."""
    normal, target = _normal_equations(centres, rays, weights)
    return np.linalg.solve(normal + 1e-9 * np.eye(3), target[..., None])[..., 0]


def _normal_equations(centres: np.ndarray, rays: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    projectors = weights[..., None, None] * (np.eye(3) - rays[..., :, None] * rays[..., None, :])
    return projectors.sum(axis=0), np.einsum("vnij,vj->ni", projectors, centres)


def triangulate(views: Sequence[View], bones_mm: np.ndarray | None = None) -> np.ndarray:
    """[21, 3] joints from one view or more. `bones_mm` are the hand's 20 lengths, if they are known."""
    centres, rays = np.array([view.calibration.centre for view in views]), np.array([view.rays for view in views])
    errors, own = np.array([view.error_mm for view in views]), np.array([view.points_mm for view in views])
    poses = np.array([view.hand.joints_mm @ view.calibration.pose[:, :3] for view in views])
    distances = np.linalg.norm(own - centres[:, None], axis=-1)
    # Spread over the joints, a pull to each camera's own distance. It matters only with one view, or parallel rays.
    pulls = 1 / (JOINTS * (_DISTANCE_SD * distances) ** 2)
    trust, scales, joints, at = np.ones_like(errors), np.ones(len(views)), None, np.arange(JOINTS)
    for _ in range(_ROUNDS):
        blocks, target = _normal_equations(centres, rays, trust / (_RAY_SD * errors) ** 2)
        normal = np.zeros((JOINTS, 3, JOINTS, 3))
        normal[at, :, at] = blocks + pulls.sum(axis=0)[:, None, None] * np.eye(3)
        target += (pulls[..., None] * own).sum(axis=0)

        weights = (trust / (_BONE_SD * errors) ** 2)[:, 1:]
        bone_blocks = weights.sum(axis=0)[:, None, None] * np.eye(3)
        bone_target = np.einsum("vb,v,vbi->bi", weights, scales, _INCIDENCE @ poses)
        if joints is not None:
            along, sd_mm = unit(_INCIDENCE @ joints), _SEEN_LENGTH_SD_MM if bones_mm is None else _LENGTH_SD_MM
            lengths_mm = scales @ bone_lengths(poses) / len(views) if bones_mm is None else bones_mm
            bone_blocks += along[:, :, None] * along[:, None] / sd_mm**2
            bone_target += along * lengths_mm[:, None] / sd_mm**2
        normal += np.einsum("bj,bkxy->jxky", _INCIDENCE, _INCIDENCE[:, :, None, None] * bone_blocks[:, None])
        target += _INCIDENCE.T @ bone_target

        joints = np.linalg.solve(normal.reshape(3 * JOINTS, -1), target.ravel()).reshape(JOINTS, 3)
        offsets = joints - centres[:, None]
        scales = np.linalg.norm(offsets, axis=-1).mean(axis=1) / distances.mean(axis=1)
        trust = 1 / (1 + (across(rays, offsets) ** 2).sum(axis=-1) / (_OUTLIER_SDS * _RAY_SD * errors) ** 2)
    assert joints is not None
    return joints
