"""The floor to beat: the mean training pose, whatever the picture shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handcore.backends import Arrays
from handcore.crop import Crop, CropSettings
from handcore.skeleton import JOINTS, WRIST
from handdata.metrics import per_joint_mean
from handdata.sample import Row


def mean_pose(rows: Sequence[Row], settings: CropSettings) -> np.ndarray:
    """[21, 3] mean of the rows' wrist-relative poses as a network sees them; NaN for joints never labelled."""
    poses = [
        Crop.around(row.box_px, row.camera, settings, mirrored=row.sample.side == "left").to_crop_mm(
            row.sample.joints_mm - row.sample.joints_mm[WRIST]
        )
        for row in rows
    ]
    return per_joint_mean(np.reshape(poses, (-1, JOINTS * 3))).reshape(JOINTS, 3)


@dataclass(frozen=True)
class MeanPoseBackend:
    """Answers every crop with one pose, scaled to fill the box."""

    template_mm: np.ndarray
    crop: CropSettings

    def __call__(self, crops: np.ndarray, state: Arrays) -> Arrays:
        flat = self.template_mm[:, :2]
        low, high = flat.min(axis=0), flat.max(axis=0)
        scale = self.crop.size / self.crop.margin / max((high - low).max(), 1e-6)
        joints_px = (flat - (low + high) / 2) * scale + (self.crop.size - 1) / 2
        prediction = {"joints_mm": self.template_mm, "joints_px": joints_px, "side_logit": np.zeros(())}
        return {name: np.broadcast_to(value, (len(crops), *value.shape)) for name, value in prediction.items()}
