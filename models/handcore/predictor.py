"""Pictures to hands, round any backend that runs a network on crops. Stateless."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handcore.camera import ASSUMED_FOV_DEG, Camera
from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints, require_on_picture
from handcore.skeleton import Side, hand_length_of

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
    hand_length_mm: float | None

    @classmethod
    def of(
        cls, crop: Crop, pixels: np.ndarray, side: Side, assumed: dict[str, str], hand_length_mm: float | None = None
    ) -> "Query":
        views = {"right": (crop, pixels), "left": (replace(crop, mirrored=True), pixels[:, ::-1])}
        chosen = list(views.values()) if side == "unknown" else [views[side]]
        return cls(tuple(c for c, _ in chosen), tuple(p for _, p in chosen), assumed, hand_length_mm)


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
        self,
        rgb_array: np.ndarray,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: float | None = None,
    ) -> list[Hand]:
        """The hand in an [H, W, 3] uint8 RGB picture.

        `box` is x1, y1, x2, y2, tight round the joints; without it the hand must fill the picture.
        `intrinsics` is fx, fy, cx, cy or a 3x3 matrix. `side` is the person's own "left" or "right".
        `hand_length`, in millimetres from the wrist to the tip of the straight middle finger, fixes the scale.
        """
        query = self.query(rgb_array, Hints.of(box, intrinsics, side, hand_length))
        return [answer.hand for answer in self.answer([query])]

    def query(self, rgb_array: np.ndarray, hints: Hints) -> Query:
        """Checks one request and crops it, so that a bad one fails before it joins a batch."""
        image, box, camera = _checked_image(rgb_array), hints.box, hints.camera
        height, width = image.shape[:2]
        assumed = {}
        if box is None:
            centre, half = (np.array([width, height]) - 1) / 2, np.array([width, height]) / 2
            box = np.concatenate([centre - half / self.crop.margin, centre + half / self.crop.margin])
            assumed["box"] = "the hand fills the picture"
        if camera is None:
            camera = Camera.assumed(width, height)
            assumed["intrinsics"] = f"centred, {ASSUMED_FOV_DEG:g} degrees across the longer side"
        if hints.side == "unknown":
            assumed["side"] = "the likelier of the crop and its mirror"
        require_on_picture(box, width, height)
        try:
            with np.errstate(all="raise", under="ignore"):
                crop = Crop.around(box, camera, self.crop)
                pixels = crop.pixels(image)
        except (ArithmeticError, ValueError):
            raise InputError("box and intrinsics do not describe a view of this picture: give both in pixels") from None
        return Query.of(crop, pixels, hints.side, assumed, hints.hand_length_mm)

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
            given_mm = query.hand_length_mm
            scale = given_mm / float(hand_length_of(joints_mm[at])) if given_mm else 1.0
            hand = Hand(
                joints_px=crop.to_source_px(joints_px),
                joints_mm=scale * crop.to_source_mm(joints_mm[at]),
                wrist_mm=scale * crop.wrist_mm(joints_mm[at], joints_px),
                side="left" if crop.mirrored else "right",
                assumed=query.assumed | ({} if given_mm else {"hand_length": "as the model sees it"}),
            )
            answers.append(Answer(hand, {name: scale * crop.to_source_mm(pose[at]) for name, pose in poses.items()}))
            start += len(query.crops)
        return answers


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
