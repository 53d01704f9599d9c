"""A hand's label in one picture, as the model makes it from one camera or from a rig, and how sure it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handcore.calibration import Calibration
from handcore.crop import Crop
from handcore.estimator import PoseEstimator
from handcore.hand import Hand
from handcore.multiview import shows_hand
from handcore.requests import CropRequest
from handcore.skeleton import WRIST, Side, hand_length_of
from handcore.triangulation import View
from handcore.world_hand import WorldHand

_AUGMENTATIONS = ((0.0, 0.9), (-18.0, 1.0), (18.0, 0.95))  # a crop's roll in degrees, and its scale
# In hand lengths, averaged over the joints: how far the augmentations lie from their mean, and a frame from the middle
# of its neighbours.
_MOST_SPREAD, _MOST_JERK = 0.03, 0.08
_HALF_CONFIDENCE = 0.04
_ONE_CAMERA = 0.5  # the most confidence that it earns, since agreeing with itself says little about depth
_LEAST_RIG_SCORE = 0.5


@dataclass(frozen=True)
class Label:
    joints_mm: np.ndarray  # in the camera's frame
    side: Side
    confidence: np.ndarray
    track_id: int | None


def from_rig(hand: WorldHand, camera: Calibration) -> Label | None:
    """None unless this camera and another agree on the hand. A joint on which no two agree is unknown."""
    agreed = hand.views > 1
    if camera.name not in hand.cameras or hand.score < _LEAST_RIG_SCORE or not agreed[WRIST]:
        return None
    joints_mm = np.where(agreed[:, None], camera.to_camera(hand.joints_world_mm), np.nan)
    return Label(joints_mm, hand.side, hand.confidence * agreed, hand.track_id)


def from_one_camera(pose: PoseEstimator, rgb: np.ndarray, camera: Calibration, hand: Hand) -> Label | None:
    """The mean over augmented crops, if they all show a hand of that side and agree on its joints."""
    crops = [Crop.along(hand.joints_px, camera.camera, pose.crop, *how) for how in _AUGMENTATIONS]
    predictions = pose.estimate([CropRequest.of(crop, crop.pixels(rgb), hand.side, {}) for crop in crops])
    if not all(shows_hand(one) and one.hand.side_score > 0.5 for one in predictions):
        return None
    points = np.array([View(Calibration("", camera.camera), one.hand).points_mm for one in predictions])
    distances = np.linalg.norm(points.mean(axis=1), axis=-1)
    points *= (distances.mean() / distances)[:, None, None]  # one picture does not tell a large hand from a near one
    joints_mm = points.mean(axis=0)
    spread = np.linalg.norm(points - joints_mm, axis=-1).mean(axis=0) / hand_length_of(joints_mm)
    if not spread.mean() < _MOST_SPREAD:
        return None
    return Label(joints_mm, hand.side, _ONE_CAMERA / (1 + (spread / _HALF_CONFIDENCE) ** 2), hand.track_id)


def fits_neighbours(hand: Hand, neighbours: Sequence[Sequence[Hand]]) -> bool:
    """Whether each neighbouring frame has this hand, and its pose lies midway between theirs."""
    same = [one for hands in neighbours for one in hands if (one.track_id, one.side) == (hand.track_id, hand.side)]
    if len(same) < len(neighbours):
        return False
    between = np.mean([one.joints_mm for one in same] or [hand.joints_mm], axis=0)
    return bool(np.linalg.norm(hand.joints_mm - between, axis=1).mean() < _MOST_JERK * hand_length_of(hand.joints_mm))
