"""A hand's joints from the numbers in a label file: which are known, and what they are measured in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS, WRIST, known, unknown_joints
from handspan.readers.names import is_blank, lowered

# A model writes a place for every joint, seen or not. Ultralytics draws none below this confidence.
MIN_CONFIDENCE = 0.25
CONFIDENCES = ("visibility", "vis", "visible", "confidence", "conf", "score", "likelihood", "probability", "presence")
_MAX_SHARE = 2  # no hand is this few pixels from the picture's corner, so smaller numbers are shares of its size


@dataclass(frozen=True)
class Joints:
    px: np.ndarray
    mm: np.ndarray
    confidence: np.ndarray | None  # from 0 to 1
    normalised: bool  # `px` holds shares of the picture's size
    unused: str | None  # what the record gave that a row cannot hold


def joints_in(record: Mapping[str, Any], has_camera: bool) -> Joints:
    """From `joints_px`, `joints_mm` (with `wrist_mm`, if they are relative to it) and `landmarks`, in any unit."""
    px, mm, unused = unknown_joints(2), unknown_joints(3), None
    confidence = np.array(record["joint_confidence"], float).reshape(JOINTS) if "joint_confidence" in record else None
    if "landmarks" in record:
        points, stated = _array(record["landmarks"], "landmarks", 2)
        confidence = confidence if stated is None else stated
        depth = points[known(points) & points.any(axis=1), 2] if points.shape[1] == 3 else np.zeros(0)
        if len(depth) and _far_from_the_camera(points[known(points) & points.any(axis=1)]):
            mm = points
        elif _surround_the_origin(points[:, :2]):
            if "joints_px" not in record:
                raise InputError("the joints are relative to the hand, so their place in the picture is not known")
            unused = "3D joints that are relative to the hand"
        else:
            px, unused = points[:, :2], "z, which is not a distance from the camera" if depth.any() else None
    if "joints_px" in record:
        points, stated = _array(record["joints_px"], "joints_px", 2)
        if points.shape[1] == 3:
            stated = points[:, 2]
            if ((stated < 0) | (stated > 2)).any():
                raise InputError("joints_px has a third number that is no visibility (0 to 2); 3D goes in joints_mm")
        px, confidence = points[:, :2], confidence if stated is None else stated
    if "joints_mm" in record:
        mm = _array(record["joints_mm"], "joints_mm", 3)[0] + np.array(record.get("wrist_mm", 0), float)
    px = _without_placeholders(px)
    if not mm[known(mm)].any():
        mm = unknown_joints(3)
    elif known(px).any() and not mm[WRIST].any():
        mm, unused = unknown_joints(3), "3D joints that are relative to the wrist"
    elif not has_camera:
        if "wrist_mm" not in record or not known(px).any():
            raise InputError("3D joints need intrinsics (fx, fy, cx, cy). Add them, or give joints_px alone")
        mm, unused = unknown_joints(3), "3D joints without intrinsics"
    mm[(mm == 0).all(axis=1)] = np.nan
    if confidence is not None:
        doubtful = (confidence <= 0) | (confidence < record.get("min_confidence", MIN_CONFIDENCE))
        px[doubtful] = np.nan
        if "joints_mm" not in record or "joint_confidence" in record:  # COCO's visibility is about the picture alone
            mm[doubtful] = np.nan
        confidence = np.nan_to_num(confidence, nan=1).clip(0, 1) * (known(px) | known(mm))
        confidence[doubtful & known(mm)] = 1
    normalised = bool(known(px).any() and np.abs(px[known(px)]).max() <= _MAX_SHARE)
    return Joints(px, mm, confidence, normalised, unused)


def picked(points: np.ndarray, places: list[int]) -> np.ndarray:
    """The rows at `places`, with NaN for -1."""
    return np.vstack([points, np.full(points.shape[1], np.nan)])[places]


def _array(value: Any, name: str, axes: int) -> tuple[np.ndarray, np.ndarray | None]:
    """21 joints from a flat list, a nested one or one of {x, y, z}, and the confidence that the last may state."""
    confidence = None
    if isinstance(value, list) and len(value) == JOINTS:
        if objects := [lowered(joint) for joint in value if isinstance(joint, dict)]:
            fields = [lowered(joint) if isinstance(joint, dict) else {} for joint in value]
            value = [[joint.get(axis) for axis in ("xyz" if "z" in objects[0] else "xy")] for joint in fields]
            # MediaPipe's hands have a visibility and a presence of 0 throughout.
            if key := next((key for key in CONFIDENCES if any(joint.get(key) for joint in objects)), None):
                confidence = np.array([joint.get(key) for joint in fields], float)
        width = max((len(joint) for joint in value if isinstance(joint, list)), default=axes)
        value = [[None] * width if is_blank(joint) else joint for joint in value]
    try:
        joints = np.array(value, dtype=float).reshape(JOINTS, -1)
    except (TypeError, ValueError):
        joints = np.empty((0, 0))
    if joints.shape[1] not in (axes, 3):
        raise InputError(f"{name} must be {JOINTS} joints of {axes} numbers each, with null for an unknown joint")
    return joints, confidence


def _without_placeholders(px: np.ndarray) -> np.ndarray:
    """Tools that cannot leave a joint empty write 0, 0 or -1, -1."""
    return np.where(((px == 0).all(axis=1) | (px == -1).all(axis=1))[:, None], np.nan, px)


def _far_from_the_camera(points: np.ndarray) -> bool:
    """Whether z is a distance from the camera, which is large beside the hand. MediaPipe's is 0 at the wrist."""
    return bool(np.abs(points[:, 2]).min() > 0.4 * np.ptp(points, axis=0).max())


def _surround_the_origin(points: np.ndarray) -> bool:
    points = points[known(points) & (points != -1).any(axis=1)]
    return bool((points < 0).sum() >= 5 and (points.min(axis=0) <= 0).all() and (points.max(axis=0) >= 0).all())
