"""The result of a prediction from a rig."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handcore.calibration import Calibration
from handcore.hand import FIELDS, Hand, HandField
from handcore.skeleton import JOINT_NAMES, WRIST, Side


def _per_joint(meaning: str, *endings: str) -> HandField:
    return HandField(list, meaning, tuple(f"{joint}_{ending}" for joint in JOINT_NAMES for ending in endings), 3)


WORLD_FIELDS = {
    "side": FIELDS["side"],
    "track_id": FIELDS["track_id"],
    "score": HandField(float, "From 0 to 1: how far the cameras bear it out", ("score",), 4),
    "joints_world_mm": _per_joint("In the calibration's world", "x_world_mm", "y_world_mm", "z_world_mm"),
    "reprojection_px": _per_joint("The mean over `cameras`", "reprojection_px"),
    "views": _per_joint("How many cameras agree on it", "views"),
    "cameras": HandField(dict, "Those that it is from, each with its mean reprojection error", ("cameras",), 3),
}
WORLD_COLUMNS = [column for one in WORLD_FIELDS.values() for column in one.columns]


@dataclass(frozen=True, eq=False)
class WorldHand:
    joints_world_mm: np.ndarray  # [21, 3]
    side: Side
    score: float
    reprojection_px: np.ndarray  # [21]
    views: np.ndarray  # [21]
    cameras: dict[str, float]
    confidence: np.ndarray  # [21], from 0 to 1: high where many rays pass close
    track_id: int | None = None

    def seen_by(self, calibration: Calibration) -> Hand:
        """Joints that are behind that camera have no pixels."""
        joints_mm = calibration.to_camera(self.joints_world_mm)
        joints_px, wrist_mm = calibration.camera.project(joints_mm), joints_mm[WRIST]
        return Hand(joints_px, joints_mm - wrist_mm, wrist_mm, self.side, track_id=self.track_id)

    def to_json(self) -> dict[str, Any]:
        return {name: one.plain(getattr(self, name)) for name, one in WORLD_FIELDS.items()}

    def to_cells(self) -> list[Any]:
        """Its values under `WORLD_COLUMNS`."""
        return [cell for name, plain in self.to_json().items() for cell in WORLD_FIELDS[name].cells(plain)]
