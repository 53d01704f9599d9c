"""Pictures to hands, round any backend that runs a network on crops. Stateless."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handcore.camera import ASSUMED_FOV_DEG, Camera
from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.skeleton import Side

# [N, H, W, 3] uint8 crops to arrays in the crop's frame: joints_mm [N, 21, 3], joints_px [N, 21, 2],
# side_logit [N], and NAME_mm [N, 21, 3] for each intermediate pose that the model wants scored.
Backend = Callable[[np.ndarray], dict[str, np.ndarray]]

_MAX_SIDE_PX = 32_000  # OpenCV resamples with 16-bit coordinates


@dataclass(frozen=True)
class Query:
    """The crops to run for one hand: one if its side is known, else the crop and its mirror."""

    crops: tuple[Crop, ...]
    pixels: tuple[np.ndarray, ...]
    assumed: dict[str, str]

    @classmethod
    def of(cls, crop: Crop, pixels: np.ndarray, side: Side, assumed: dict[str, str]) -> "Query":
        views = {"right": (crop, pixels), "left": (replace(crop, mirrored=True), pixels[:, ::-1])}
        chosen = list(views.values()) if side == "unknown" else [views[side]]
        return cls(tuple(c for c, _ in chosen), tuple(p for _, p in chosen), assumed)


@dataclass(frozen=True)
class Answer:
    hand: Hand
    intermediate_mm: dict[str, np.ndarray]  # earlier poses of the network, like `hand.joints_mm`


@dataclass(frozen=True)
class Predictor:
    backend: Backend
    crop: CropSettings
    name: str = ""  # the registered version or folder that was loaded
    lineage: dict[str, Any] = field(default_factory=dict, repr=False)

    def predict(
        self, rgb_array: np.ndarray, box: Any = None, intrinsics: Any = None, side: str | None = None
    ) -> list[Hand]:
        """The hand in an [H, W, 3] uint8 RGB picture.

        `box` is x1, y1, x2, y2, tight round the joints; without it the hand must fill the picture.
        `intrinsics` is fx, fy, cx, cy or a 3x3 matrix. `side` is the person's own "left" or "right".
        """
        return [answer.hand for answer in self.answer([self.query(rgb_array, box, intrinsics, side)])]

    def query(self, rgb_array: np.ndarray, box: Any = None, intrinsics: Any = None, side: str | None = None) -> Query:
        """Checks one request and crops it, so that a bad one fails before it joins a batch."""
        image = _checked_image(rgb_array)
        height, width = image.shape[:2]
        assumed = {}
        if box is None:
            centre, half = (np.array([width, height]) - 1) / 2, np.array([width, height]) / 2
            box = np.concatenate([centre - half / self.crop.margin, centre + half / self.crop.margin])
            assumed["box"] = "the hand fills the picture"
        if intrinsics is None:
            intrinsics = Camera.assumed(width, height)
            assumed["intrinsics"] = f"centred, {ASSUMED_FOV_DEG:g} degrees across the longer side"
        if side is None:
            assumed["side"] = "the likelier of the crop and its mirror"
        crop = Crop.around(checked_box(box, width, height), Camera.of(intrinsics), self.crop)
        if not 0 < crop.focal_px < np.inf:
            raise InputError("box and intrinsics do not describe a view of this picture: give both in pixels")
        return Query.of(crop, crop.pixels(image), checked_side(side), assumed)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Runs the network once on all the queries' crops."""
        output = self.backend(np.stack([pixels for query in queries for pixels in query.pixels]))
        poses = {name[:-3]: value.astype(float) for name, value in output.items() if name.endswith("_mm")}
        joints_mm = poses.pop("joints")
        answers, start = [], 0
        for query in queries:
            likelier = int(np.argmax(output["side_logit"][start : start + len(query.crops)]))
            crop, at = query.crops[likelier], start + likelier
            joints_px = output["joints_px"][at].astype(float)
            hand = Hand(
                joints_px=crop.to_source_px(joints_px),
                joints_mm=crop.to_source_mm(joints_mm[at]),
                wrist_mm=crop.wrist_mm(joints_mm[at], joints_px),
                side="left" if crop.mirrored else "right",
                assumed=query.assumed,
            )
            answers.append(Answer(hand, {name: crop.to_source_mm(pose[at]) for name, pose in poses.items()}))
            start += len(query.crops)
        return answers


def checked_side(side: str | None) -> Side:
    sides: dict[str, Side] = {"left": "left", "right": "right"}
    if side is None:
        return "unknown"
    if (found := sides.get(str(side).strip().lower())) is None:
        raise InputError(f"side must be left or right, not {side!r}")
    return found


def checked_box(box: Any, width: int, height: int) -> np.ndarray:
    try:
        values = np.asarray(box, dtype=float).reshape(4)
    except (TypeError, ValueError):
        raise InputError(f"box must be four numbers x1,y1,x2,y2, not {box!r}") from None
    x1, y1, x2, y2 = values
    name = f"box {x1:g},{y1:g},{x2:g},{y2:g}"
    if not np.isfinite(values).all():
        raise InputError(f"{name} is not finite: give x1,y1,x2,y2 in pixels")
    if x2 <= x1 or y2 <= y1:
        raise InputError(f"{name} is empty or reversed: give x1,y1,x2,y2 with x2 > x1 and y2 > y1")
    if x2 <= 0 or y2 <= 0 or x1 >= width - 1 or y1 >= height - 1:
        raise InputError(f"{name} lies outside the {width}x{height} picture")
    if not 2 <= max(x2 - x1, y2 - y1) <= 4 * max(width, height):
        raise InputError(f"{name} is under 2 pixels or over 4 pictures wide: give it in pixels")
    return values


def _checked_image(image: Any) -> np.ndarray:
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or not array.size:
        raise InputError(f"the picture must be a uint8 array [H, W, 3], not {array.dtype} {array.shape}")
    array = np.atleast_3d(array)
    if array.shape[2] not in (1, 3, 4):
        raise InputError(f"the picture must have its RGB channels last, [H, W, 3], not {array.shape}")
    if max(array.shape) > _MAX_SIDE_PX:
        raise InputError(f"the picture is {array.shape[1]}x{array.shape[0]}; the limit is {_MAX_SIDE_PX} pixels a side")
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3])
