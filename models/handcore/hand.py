"""The result of a prediction."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handcore import angles
from handcore.skeleton import JOINTS, Side, other_side


@dataclass(frozen=True, eq=False)
class Hand:
    """One hand, in the source picture's pixels and its camera's axes (x right, y down, z forward)."""

    joints_px: np.ndarray  # [21, 2]
    joints_mm: np.ndarray  # [21, 3], relative to the wrist
    wrist_mm: np.ndarray  # [3], in the camera's frame
    side: Side
    assumed: dict[str, str] = field(default_factory=dict)  # what stood in for each input not given
    expected_error_mm: np.ndarray | None = None  # [21], of joints_mm, from models that predict it
    track_id: int | None = None  # from a tracker

    def __post_init__(self) -> None:
        shapes = (self.joints_px.shape, self.joints_mm.shape, self.wrist_mm.shape)
        if shapes != ((JOINTS, 2), (JOINTS, 3), (3,)):
            raise ValueError(f"a hand has shapes (21, 2), (21, 3) and (3,), not {shapes}")

    @property
    def wrist_rotation(self) -> np.ndarray:
        """[3, 3], from the hand's frame to the camera's. `handcore.angles` describes the hand's."""
        return angles.wrist_rotation(self.joints_mm, self.side)

    @property
    def angles_deg(self) -> dict[str, float]:
        return dict(zip(angles.ANGLE_NAMES, angles.angles_deg(self.joints_mm, self.side).tolist(), strict=True))

    def unmirrored(self) -> "Hand":
        """The real hand, if this one was seen in a flipped picture. Its pixels stay those of that picture."""
        flip = np.array([-1, 1, 1])
        return replace(self, joints_mm=self.joints_mm * flip, wrist_mm=self.wrist_mm * flip, side=other_side(self.side))

    def to_json(self) -> dict[str, Any]:
        return {
            "joints_px": self.joints_px.round(3).tolist(),
            "joints_mm": self.joints_mm.round(3).tolist(),
            "wrist_mm": self.wrist_mm.round(3).tolist(),
            "side": self.side,
            "assumed": self.assumed,
            "expected_error_mm": None if self.expected_error_mm is None else self.expected_error_mm.round(3).tolist(),
            "wrist_rotation": self.wrist_rotation.round(5).tolist(),
            "angles_deg": {name: round(value, 2) for name, value in self.angles_deg.items()},
            "track_id": self.track_id,
        }
