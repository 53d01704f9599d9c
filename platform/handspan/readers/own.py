"""What the readers of users' own labels share: names as people write them, and the optional fields of a row."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Final

import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import JOINTS, Side, known, unknown_joints
from handdata.sample import SPLIT_NAMES, Sample, split_named

LICENCE = "not stated"
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "unknown"}
_UNICODE_FORMS: Final = ("NFC", "NFD", "NFKC", "NFKD")
_SIDES: dict[str, Side] = {"left": "left", "l": "left", "right": "right", "r": "right"}
_FINGERS = {"thumb": 0, "index": 1, "forefinger": 1, "middle": 2, "ring": 3, "little": 4, "pinky": 4}
_PARTS = ({"cmc": 1, "mcp": 2, "ip": 3, "tip": 4}, *[{"mcp": 1, "pip": 2, "dip": 3, "tip": 4}] * 4)


def words(text: str) -> list[str]:
    """`IndexFinger_Tip1 (mm)` gives index, finger, tip, 1, mm."""
    return re.findall(
        r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text)).lower()
    )


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record under snake_case keys, without its blank values."""
    return {"_".join(words(key)): value for key, value in record.items() if not is_blank(value)}


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and value.strip().lower() in _BLANKS)


def joint_named(parts: Iterable[str]) -> int | None:
    """The joint that words such as (index, tip), (forefinger, 4) or (wrist) mean."""
    rest = [word for word in parts if word not in ("finger", "hand", "left", "right")]
    if rest in (["wrist"], ["root"]):
        return 0
    if len(rest) == 2 and (finger := _FINGERS.get(rest[0])) is not None:
        part = int(rest[1]) if rest[1] in ("1", "2", "3", "4") else _PARTS[finger].get(rest[1])
        return part and 4 * finger + part
    return None


def order_of(names: Any) -> list[int]:
    """Where each joint is among named keypoints. Without recognised names, they are taken to be in order."""
    joints = [joint_named(words(str(name))) for name in names or ()]
    return (
        [joints.index(joint) for joint in range(JOINTS)] if set(joints) == set(range(JOINTS)) else list(range(JOINTS))
    )


def side_in(name: str) -> Side:
    """The side in a class name such as `left_hand`."""
    sides = {_SIDES[word] for word in words(name) if word in ("left", "right")}
    return sides.pop() if len(sides) == 1 else "unknown"


def split_in(labels: Path) -> str:
    """The split that a label file's name mentions, or that its folder is named after."""
    named = [*words(labels.stem), labels.parent.name.lower()]
    return next((SPLIT_NAMES[word] for word in named if word in SPLIT_NAMES), "train")


def picture_path(folder: Path, text: Any) -> Path:
    """A path as written on any system. macOS and Linux spell accents differently, and editors swap spaces."""
    written = os.path.expanduser(str(text).strip().replace("\\", "/"))  # noqa: PTH111  (it never raises)
    spellings = dict.fromkeys([written, *(unicodedata.normalize(form, written) for form in _UNICODE_FORMS)])
    paths = [Path(os.path.normpath(folder / spelling)) for spelling in spellings]
    return next((path for path in paths if len(paths) > 1 and path.exists()), paths[0])


def picture_group(picture: Path, labels: Path) -> str:
    """Names a picture by its path from the dataset's folder on, so that moving that folder changes no split."""
    folder = _dataset_folder(labels)
    if ".rf." in picture.name:  # Roboflow's augmented copies of one picture, which may be in any split
        return f"own/{folder.name}/{picture.name.split('.rf.')[0]}"
    inside = picture.is_relative_to(folder)
    return "/".join(["own", *(picture.relative_to(folder.parent).parts if inside else picture.parts[1:][-3:])])


def _dataset_folder(labels: Path) -> Path:
    """The nearest folder above a label file whose name could be a dataset's."""
    generic = (*SPLIT_NAMES, "images", "labels", "annotations")
    return next(folder for folder in labels.parents if folder.name.lower() not in generic)


def joints_of(value: Any, name: str, axes: int) -> np.ndarray:
    """21 joints from a nested or flat list, with null for an unknown one. 2D ones may carry COCO's visibility."""
    if isinstance(value, list) and len(value) == JOINTS:
        width = max((len(joint) for joint in value if isinstance(joint, list)), default=axes)
        value = [[None] * width if is_blank(joint) else joint for joint in value]
    try:
        joints = np.array(value, dtype=float).reshape(JOINTS, -1)
    except (TypeError, ValueError):
        joints = np.empty((0, 0))
    if joints.shape[1] not in (axes, 3):
        raise InputError(f"{name} must be {JOINTS} joints of {axes} numbers each, with null for an unknown joint")
    if axes == 2 and joints.shape[1] == 3:
        if not ((joints[:, 2] >= 0) & (joints[:, 2] <= 2) | np.isnan(joints[:, 2])).all():
            raise InputError(f"{name} has a third number that is not a visibility from 0 to 2; 3D goes in joints_mm")
        joints[joints[:, 2] == 0] = np.nan
    return joints[:, :axes]


def sample_of(record: Mapping[str, Any], source: str, picture: Path, labels: Path, side: Side = "unknown") -> Sample:
    """A sample from a `lowered` record of the file `labels`. Every field is optional."""
    joints_px, joints_mm = (
        joints_of(record[name], name, axes) if name in record else unknown_joints(axes)
        for name, axes in (("joints_px", 2), ("joints_mm", 3))
    )
    camera = _camera(record)
    if known(joints_mm).any() and camera is None:
        raise InputError("3D joints need intrinsics (fx, fy, cx, cy). Add them, or give joints_px alone")
    if "side" in record:
        said = [word for word in words(str(record["side"])) if word != "hand"]
        if len(said) != 1 or said[0] not in _SIDES:
            raise InputError(f"side must be left, right or blank, not {record['side']!r}")
        side = _SIDES[said[0]]
    text = {key: str(record[key]).strip() for key in ("group", "subject", "track") if key in record}
    if "track" in text and "frame" not in record:
        raise InputError("a row with a track needs a frame number")
    named = next((f"{key}/{value}" for key, value in text.items()), None)
    return Sample(
        source=source,
        group=f"own/{_dataset_folder(labels).name}/{named}" if named else picture_group(picture, labels),
        subject=text.get("subject"),
        track=f"{text.get('subject', '')}/{text['track']}/{side}" if "track" in text else None,
        frame=int(record.get("frame", 0)),
        fps=float(record["fps"]) if "fps" in record else None,
        split=split_named(str(record["split"])) if "split" in record else split_in(labels),
        side=side,
        joints_px=joints_px,
        joints_mm=joints_mm,
        camera=camera,
        box_px=np.array(record["box"], dtype=float).reshape(4) if "box" in record else None,
        box_from="label",
    )


def _camera(record: Mapping[str, Any]) -> Camera | None:
    parts = [record.get(name) for name in ("fx", "fy", "cx", "cy")]
    given = record.get("intrinsics", parts if any(part is not None for part in parts) else None)
    if given is None:
        return None
    distortion = np.array(record.get("distortion", ()), dtype=float).ravel().tolist()
    if len(distortion) not in (0, 4, 5):
        raise InputError("distortion must be k1, k2, p1, p2 and optionally k3")
    return Camera(*Camera.of(given).intrinsics, (*distortion, *[0.0] * (5 - len(distortion))))
