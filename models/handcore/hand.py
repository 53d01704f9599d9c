"""The result of a prediction."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from handcore import angles
from handcore.skeleton import JOINT_NAMES, JOINTS, Side, other_side


@dataclass(frozen=True)
class HandField:
    """How one attribute of a `Hand` is written out."""

    json_type: Any
    meaning: str
    columns: tuple[str, ...]  # in a table
    decimals: int | None = None

    def plain(self, value: Any) -> Any:
        if value is None or self.decimals is None:
            return value
        if isinstance(value, dict):
            return {name: round(number, self.decimals) for name, number in value.items()}
        return np.round(value, self.decimals).tolist()

    def cells(self, plain: Any) -> list[Any]:
        if plain is None:
            return [""] * len(self.columns)
        if isinstance(plain, dict):
            return [" ".join(plain)] if len(self.columns) == 1 else list(plain.values())
        return np.ravel(plain).tolist()


def _per_joint(*endings: str) -> tuple[str, ...]:
    return tuple(f"{joint}_{ending}" for joint in JOINT_NAMES for ending in endings)


_Vector = tuple[float, float, float]
# JSON, the HTTP reply's schema and the CSV file all follow from this table.
FIELDS = {
    "side": HandField(Literal["left", "right"], "The person's own", ("side",)),
    "assumed": HandField(dict[str, str], "What stood in for each field left out", ("assumed",)),
    "wrist_mm": HandField(_Vector, "In the camera's frame", tuple(f"position_{axis}_mm" for axis in "xyz"), 3),
    "joints_px": HandField(
        list[tuple[float, float]], "21 joints in the upright picture", _per_joint("x_px", "y_px"), 3
    ),
    "joints_mm": HandField(
        list[_Vector], "From the wrist: x right, y down, z forward", _per_joint("x_mm", "y_mm", "z_mm"), 3
    ),
    "expected_error_mm": HandField(
        list[float] | None, "For each joint, from models that predict it", _per_joint("expected_error_mm"), 3
    ),
    "wrist_rotation": HandField(
        list[_Vector],
        "From the hand's frame to the camera's",
        tuple(f"rotation_{i}{j}" for i in "123" for j in "123"),
        5,
    ),
    "angles_deg": HandField(
        dict[str, float], "Four for each digit", tuple(f"{name}_deg" for name in angles.ANGLE_NAMES), 2
    ),
    "track_id": HandField(int | None, "In a stream", ("track_id",)),
    "score": HandField(float, "From 0 to 1: that it is a hand", ("score",), 4),
    "side_score": HandField(float, "From 0 to 1: that it is `side`", ("side_score",), 4),
}
COLUMNS = [column for one in FIELDS.values() for column in one.columns]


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
    score: float = 1.0  # that it is a hand; 1 if nothing was asked
    side_score: float = 1.0  # that it is `side`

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
        return {name: one.plain(getattr(self, name)) for name, one in FIELDS.items()}

    def to_cells(self) -> list[Any]:
        """Its values under `COLUMNS`."""
        return [cell for name, plain in self.to_json().items() for cell in FIELDS[name].cells(plain)]
