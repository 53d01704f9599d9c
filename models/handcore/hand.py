"""The result of a prediction."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np

from handcore.angles import ANGLE_NAMES, AT_REST
from handcore.kinematics import Fit, Fitter, Sighting
from handcore.skeleton import FINGERS, JOINT_NAMES, JOINTS, MIRROR, Side, known, other_side
from handcore.surface import Mesh, mesh_of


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
    "angles_deg": HandField(dict[str, float], "Four for each digit", tuple(f"{name}_deg" for name in ANGLE_NAMES), 2),
    "track_id": HandField(int | None, "In a stream", ("track_id",)),
    "score": HandField(float, "From 0 to 1: that it is a hand", ("score",), 4),
    "side_score": HandField(float, "From 0 to 1: that it is `side`", ("side_score",), 4),
    "wrist_quaternion": HandField(
        tuple[float, float, float, float],
        "wrist_rotation as x, y, z, w",
        tuple(f"quaternion_{part}" for part in "xyzw"),
        6,
    ),
    "pinch_mm": HandField(
        dict[str, float], "From each fingertip to the thumb's", tuple(f"{one}_pinch_mm" for one in FINGERS[1:]), 2
    ),
    "contact": HandField(
        dict[str, bool], "Whether each finger touches the thumb", tuple(f"{one}_contact" for one in FINGERS[1:])
    ),
    "fit_error_mm": HandField(float, "How far the fitted hand is from the joints", ("fit_error_mm",), 2),
    "poor_fit": HandField(bool, "No hand has these joints, so its angles are doubtful", ("poor_fit",)),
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
    # A tracker sets it on the hands that it gives. It is no field, so a changed copy is fitted to its own joints.
    _fitting: ClassVar[partial[Fit] | None] = None

    def __post_init__(self) -> None:
        shapes = (self.joints_px.shape, self.joints_mm.shape, self.wrist_mm.shape)
        if shapes != ((JOINTS, 2), (JOINTS, 3), (3,)):
            raise ValueError(f"a hand has shapes (21, 2), (21, 3) and (3,), not {shapes}")

    @cached_property
    def fit(self) -> Fit:
        """The rig, fitted to the joints when it is first asked for."""
        return self._fitting() if self._fitting else Fitter().fit(self.sighting)

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.joints_mm, self.wrist_mm, self.expected_error_mm, self.side)

    @property
    def wrist_rotation(self) -> np.ndarray:
        """[3, 3], from the hand's frame to the camera's. `handcore.angles` describes the hand's."""
        return self.fit.rotation

    @property
    def wrist_quaternion(self) -> np.ndarray:
        """The same, as x, y, z, w."""
        return self.fit.quaternion

    @property
    def angles_deg(self) -> dict[str, float]:
        return dict(zip(ANGLE_NAMES, (self.fit.solution.pose_deg + AT_REST).tolist(), strict=True))

    @property
    def fitted_joints_mm(self) -> np.ndarray:
        """As `joints_mm`, but those that the angles give."""
        return self.fit.joints_mm

    @property
    def fit_error_mm(self) -> float:
        return self.fit.error_mm

    @property
    def poor_fit(self) -> bool:
        return self.fit.is_poor

    @property
    def pinch_mm(self) -> dict[str, float]:
        return dict(zip(FINGERS[1:], self.fit.gaps_mm.tolist(), strict=True))

    @property
    def contact(self) -> dict[str, bool]:
        return {finger: at == self.fit.touching for at, finger in enumerate(FINGERS[1:])}

    def mesh(self) -> Mesh:
        """The fitted hand's closed surface, in the camera's frame."""
        return mesh_of(self.fit, self.wrist_mm)

    def to_px(self, points_mm: np.ndarray) -> np.ndarray:
        """Where points on or near the hand are in its picture. Its own joints show how, whatever the camera was."""
        own, given = (one / np.maximum(one[:, 2:], 1) for one in (self.joints_mm + self.wrist_mm, points_mm))
        shown = known(self.joints_px)
        return given @ np.linalg.lstsq(own[shown], self.joints_px[shown])[0]

    def fitted_by(self, fitter: Fitter, seen: "Hand", time_s: float) -> "Hand":
        """As a frame of that fitter's track. `seen` is the hand before any smoothing."""
        hand = replace(self)
        object.__setattr__(hand, "_fitting", partial(fitter.fit, seen.sighting, time_s))
        return hand

    def unmirrored(self) -> "Hand":
        """The real hand, if this one was seen in a flipped picture. Its pixels stay those of that picture."""
        joints_mm, wrist_mm = self.joints_mm * MIRROR, self.wrist_mm * MIRROR
        return replace(self, joints_mm=joints_mm, wrist_mm=wrist_mm, side=other_side(self.side))

    def to_json(self) -> dict[str, Any]:
        return {name: one.plain(getattr(self, name)) for name, one in FIELDS.items()}

    def to_cells(self) -> list[Any]:
        """Its values under `COLUMNS`."""
        return [cell for name, plain in self.to_json().items() for cell in FIELDS[name].cells(plain)]
