"""What a caller may say about a picture, as numbers or as the text of a flag or a form field."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from handcore.calibration import Calibration
from handcore.camera import Camera
from handcore.errors import InputError
from handcore.intrinsics import Size, fitted
from handcore.skeleton import Side

# The arguments of `Hints.of`, as flags and form fields describe them. Every way to predict takes all of them.
HINTS = {
    "box": "x1,y1,x2,y2 in pixels, tight round the joints.",
    "intrinsics": "fx,fy,cx,cy in pixels, and optionally the width,height that they are for.",
    "side": "left or right.",
    "hand_length": "Millimetres from the wrist to the middle finger's tip.",
    "mirrored": "The picture is flipped, as a selfie is.",
}
MIN_SCORE = 0.5
MIN_SCORE_HELP = "The score, from 0 to 1, below which a hand that the model found is dropped."
_HAND_LENGTH_MM = (40, 400)


@dataclass(frozen=True)
class Hints:
    box: np.ndarray | None
    camera: Camera | None
    side: Side  # the person's own
    hand_length_mm: float | None
    mirrored: bool = False  # the picture is flipped left to right, as a selfie is
    camera_size: Size | None = None  # of the pictures that `camera` is for, if the caller says
    max_hands: int | None = None
    min_score: float = MIN_SCORE

    @classmethod
    def of(
        cls,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: Any = None,
        mirrored: bool = False,
        max_hands: int | None = None,
        min_score: float = MIN_SCORE,
    ) -> "Hints":
        """Makes every check that needs no picture."""
        camera, camera_size = (None, None) if intrinsics is None else _checked_camera(intrinsics)
        return cls(
            None if box is None else _checked_box(box),
            camera,
            checked_side(side),
            None if hand_length is None else _checked_length(hand_length),
            _checked_flag(mirrored),
            camera_size,
            None if max_hands is None else _checked_count(max_hands),
            _checked_score(min_score),
        )

    def camera_for(self, image: np.ndarray) -> Camera:
        """The caller's camera, if it can have taken this picture; with none, the assumed one."""
        height, width = image.shape[:2]
        return fitted(self.camera, self.camera_size, (width, height)) if self.camera else Camera.assumed(width, height)


def checked_side(side: str | None) -> Side:
    sides: dict[str, Side] = {"left": "left", "right": "right"}
    if side is None:
        return "unknown"
    if (found := sides.get(str(side).strip().lower())) is None:
        raise InputError(f"side must be left or right, not {side!r:.80}")
    return found


def require_on_picture(box: np.ndarray, width: int, height: int) -> None:
    x1, y1, x2, y2 = box
    if x2 <= 0 or y2 <= 0 or x1 >= width - 1 or y1 >= height - 1:
        raise InputError(f"{_named(box)} lies outside the {width}x{height} picture")
    if not 2 <= max(x2 - x1, y2 - y1) <= 4 * max(width, height):
        raise InputError(f"{_named(box)} is under 2 pixels or over 4 pictures wide: give it in pixels")


def _split(value: Any) -> Any:
    """`1,2`, `1 2`, `1; 2` and `[1, 2]` alike. Where commas are mixed with another separator, they are decimal."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"[\[\]()]", "", value).strip()
    if ";" in text or re.search(r"\d\s+[-+\d]", text):
        return re.split(r"\s*;\s*|\s+", text.replace(",", "."))
    return text.split(",")


def _checked_box(box: Any) -> np.ndarray:
    try:
        values = np.asarray(_split(box), dtype=float).reshape(4)
    except (TypeError, ValueError):
        raise InputError(f"box must be four numbers x1,y1,x2,y2, not {box!r:.80}") from None
    if not np.isfinite(values).all():
        raise InputError(f"{_named(values)} is not finite: give x1,y1,x2,y2 in pixels")
    if (values[2:] <= values[:2]).any():
        raise InputError(f"{_named(values)} is empty or reversed: give x1,y1,x2,y2 with x2 > x1 and y2 > y1")
    return values


def _checked_camera(intrinsics: Any) -> tuple[Camera, Size | None]:
    if isinstance(intrinsics, Calibration):
        return intrinsics.camera, intrinsics.size
    if isinstance(intrinsics, str | PurePath) and re.search(r"\.[a-z]{3,4}$", str(intrinsics), re.IGNORECASE):
        raise InputError(
            f"intrinsics are numbers, and {str(intrinsics)!r:.80} names a file. Give it as --calibration, as the "
            "server's `calibration` field, or in Python as intrinsics=handspan.load_calibration(FILE)"
        )
    intrinsics = _split(intrinsics)
    try:
        *values, width, height = np.asarray(intrinsics, dtype=float).reshape(6).tolist()
    except (TypeError, ValueError):
        return Camera.of(intrinsics), None
    if not all(side.is_integer() and 2 <= side <= 1e6 for side in (width, height)):
        raise InputError(f"six intrinsics are fx,fy,cx,cy,width,height in pixels, and {width:g}x{height:g} is no size")
    return Camera.of(values), (int(width), int(height))


def _checked_count(max_hands: Any) -> int:
    if not (isinstance(max_hands, int | float | np.integer) and max_hands >= 1 and max_hands % 1 == 0):
        raise InputError(f"max_hands must be a whole number from 1 up, not {max_hands!r:.80}")
    return int(max_hands)


def _checked_score(min_score: Any) -> float:
    if not (isinstance(min_score, int | float | np.number) and 0 <= float(min_score) <= 1):
        raise InputError(f"min_score must be a number from 0 to 1, not {min_score!r:.80}")
    return float(min_score)


def _checked_flag(mirrored: Any) -> bool:
    if mirrored is not None and not isinstance(mirrored, int | np.bool_):
        raise InputError(f"mirrored must be true or false, not {mirrored!r:.80}")
    return bool(mirrored)


def _checked_length(length: Any) -> float:
    low, high = _HAND_LENGTH_MM
    try:
        value = float(length)
    except (TypeError, ValueError):
        value = np.nan
    if not low <= value <= high:
        raise InputError(f"the hand's length must be in millimetres, from {low} to {high}, not {length!r:.80}")
    return value


def _named(box: np.ndarray) -> str:
    return "box " + ",".join(f"{value:g}" for value in box)
