"""The columns of a table that hold one number of one joint, such as wrist_x_mm, `Thumb4 Z (cm)`, u8 or left_conf_3."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS
from handspan.readers.joints import CONFIDENCES
from handspan.readers.names import points_named, snake, words

_AXES = {"x": 0, "y": 1, "z": 2, "u": 0, "v": 1}
_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_PIXELS = ("px", "pixel", "pixels")
_SHARES = ("norm", "normalised", "normalized")
_CONFIDENCES = (*CONFIDENCES, "prob", "valid", "c", "s")
_WIDTHS = {"joints_px": 2, "joints_mm": 3, "landmarks": 3}
# `predict` gives the wrist's place under these names, and the joints relative to it.
_WRIST = [f"position_{axis}_mm" for axis in "xyz"]
_BOX_CORNERS = ("x1 y1 x2 y2", "xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom")
_BOX_SIZES = ("left top width height", "xmin ymin w h", "x1 y1 w h")


@dataclass(frozen=True)
class Column:
    hand: str
    field: str  # one of `_WIDTHS`, or a word for confidence
    joint: int
    axis: int = 0
    scale: float = 1.0

    @property
    def is_confidence(self) -> bool:
        return self.field not in _WIDTHS


def joint_columns(header: Sequence[str]) -> dict[int, Column]:
    """By place in the header. A column that looks like a missing joint's, and names none, is refused."""
    spelt = [words(cell) for cell in header]
    # Beside x and y, v is a visibility; beside u it is a row of pixels.
    axes = {axis: at for axis, at in _AXES.items() if axis != "v" or any("u" in parts for parts in spelt)}
    kinds, units = {*_AXES, *_CONFIDENCES}, {*_MM_PER_UNIT, *_PIXELS, *_SHARES}
    parsed = {}
    for at, parts in enumerate(spelt):
        said = [word for word in parts if word in kinds]
        if len(said) == 1:
            unit = next((word for word in parts if word in units), "px" if said[0] in ("u", "v") else None)
            parsed[at] = (tuple(word for word in parts if word not in kinds | units), said[0], unit)
    points = points_named(name for name, kind, _ in parsed.values() if kind in axes)
    in_pixels = any(kind in axes and unit in _PIXELS and points.get(name) for name, kind, unit in parsed.values())
    columns: dict[int, Column] = {}
    for at, (name, kind, unit) in parsed.items():
        if not (point := points.get(name)):
            continue
        if kind not in axes:
            columns[at] = Column(point.hand, kind, point.joint)
        elif unit in _MM_PER_UNIT:
            columns[at] = Column(point.hand, "joints_mm", point.joint, axes[kind], _MM_PER_UNIT[unit])
        elif unit not in _PIXELS and not (in_pixels and unit):
            columns[at] = Column(point.hand, "landmarks", point.joint, axes[kind])
        elif unit in _PIXELS and kind != "z":
            columns[at] = Column(point.hand, "joints_px", point.joint, axes[kind])
    places: dict[tuple[str, str, int], set[int]] = {}
    for at, one in columns.items():
        if one.axis in places.setdefault((one.hand, one.field, one.joint), set()):
            raise InputError(f"the column '{header[at]}' is there twice, or names the same joint as another")
        places[one.hand, one.field, one.joint].add(one.axis)
    strange = [at for at, (name, kind, _) in parsed.items() if kind in axes and name not in points]
    whole = [key for key, given in places.items() if len(given) >= 2 + (key[1] == "joints_mm")]
    if strange and len(whole) < JOINTS * max(len({key[:2] for key in places if key[1] in _WIDTHS}), 1):
        raise InputError(
            f"the column '{header[strange[0]]}' names no joint; write wrist, thumb_cmc ... little_tip, or 0 to 20"
        )
    for at, one in columns.items():
        if not one.is_confidence and (one.hand, one.field, one.joint) not in whole:
            raise InputError(f"the column '{header[at]}' lacks the columns of its joint's other axes")
    return columns


def hands_in(values: Mapping[Column, float]) -> dict[str, dict[str, Any]]:
    """The joints of each hand that a row has. A hand that is all blanks or zeros is absent."""
    hands: dict[str, dict[str, Any]] = {}
    for one, value in values.items():
        fields = hands.setdefault(one.hand, {})
        if one.is_confidence:
            confidence = fields.setdefault("joint_confidence", np.full(JOINTS, np.nan))
            confidence[one.joint] = np.fmin(confidence[one.joint], value)
        else:
            if one.field not in fields:
                fields[one.field] = np.full((JOINTS, _WIDTHS[one.field]), np.nan)
            fields[one.field][one.joint, one.axis] = one.scale * value
    return {
        hand: fields
        for hand, fields in hands.items()
        if any(not np.isin(np.nan_to_num(fields[name]), (0, -1)).all() for name in fields.keys() & _WIDTHS)
    }


def wrist_columns(header: Sequence[str]) -> list[int]:
    names = [snake(cell) for cell in header]
    return [names.index(name) for name in _WRIST] if set(_WRIST) <= set(names) else []


@dataclass(frozen=True)
class BoxColumns:
    places: tuple[int, ...] = ()
    sized: bool = False  # the last two are a width and a height

    @classmethod
    def of(cls, header: Sequence[str]) -> "BoxColumns":
        """Plain x, y, w, h are not taken, since some tools mean the corner and some the centre."""
        names = ["".join(word for word in words(cell) if word not in ("box", "bbox", "px")) for cell in header]
        for wanted in (*_BOX_CORNERS, *_BOX_SIZES):
            if all(names.count(name) == 1 for name in wanted.split()):
                return cls(tuple(map(names.index, wanted.split())), wanted in _BOX_SIZES)
        return cls()

    def box(self, numbers: Mapping[int, float]) -> list[float] | None:
        """x1, y1, x2, y2; or None if the row leaves all four blank."""
        given = [numbers[at] for at in self.places if at in numbers]
        if not given:
            return None
        if len(given) < len(self.places):
            raise InputError("a box needs all four of its numbers")
        x1, y1, x2, y2 = np.add(given, [0, 0, *given[:2]] if self.sized else 0).tolist()
        return [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]
