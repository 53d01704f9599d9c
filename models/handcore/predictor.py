"""Pictures to hands, round any backend that runs a network on crops. A `Predictor` keeps no state; a `Stream` does."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from handcore.camera import ASSUMED_FOV_DEG, Camera
from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints, require_on_picture
from handcore.skeleton import Side, hand_length_of

Arrays = dict[str, np.ndarray]
# [N, H, W, 3] uint8 crops and [N, width] states to arrays in the crop's frame: joints_mm [N, 21, 3], joints_px
# [N, 21, 2], side_logit [N] and next_NAME for each state. A model may add fine [N], expected_error [N, 21] in
# millimetres, and NAME_mm [N, 21, 3] for each intermediate pose that it wants scored.
Backend = Callable[[np.ndarray, Arrays], Arrays]
NEXT = "next_"
FINE_BUDGET = "fine_budget"  # the one state that the caller sets and the network only reads

_MAX_SIDE_PX = 32_000  # OpenCV resamples with 16-bit coordinates


@dataclass(frozen=True)
class Cost:
    """Multiply-adds for one crop."""

    whole: int
    skipping: int  # on a frame without the fine encoder


@dataclass(frozen=True)
class Answer:
    hand: Hand
    intermediate_mm: Arrays  # earlier poses of the network, like `hand.joints_mm`
    side_logit: float = 0.0  # above zero, the hand looks like `hand.side`
    state: Arrays = field(default_factory=dict)  # for the next frame of this hand
    fine: bool | None = None  # whether the fine encoder ran, if the model can skip it
    crops: int = 1
    seconds: float = 0.0  # its share of the network's time


@dataclass(frozen=True)
class Query:
    """The crops to run for one hand: one if its side is known, else the crop and its mirror."""

    crops: tuple[Crop, ...]
    pixels: tuple[np.ndarray, ...]
    assumed: dict[str, str]
    hand_length_mm: float | None
    state: Arrays = field(default_factory=dict)

    @classmethod
    def of(
        cls, crop: Crop, pixels: np.ndarray, side: Side, assumed: dict[str, str], hand_length_mm: float | None = None
    ) -> "Query":
        views = {"right": (crop, pixels), "left": (replace(crop, mirrored=True), pixels[:, ::-1])}
        chosen = list(views.values()) if side == "unknown" else [views[side]]
        return cls(tuple(c for c, _ in chosen), tuple(p for _, p in chosen), assumed, hand_length_mm)

    def after(self, previous: Answer | None) -> "Query":
        """The query as the next frame of the same hand. A guessed side holds until the hand stops looking like it."""
        if previous is None or (len(self.crops) > 1 and previous.side_logit < 0):
            return self
        for crop, pixels in zip(self.crops, self.pixels, strict=True):
            if crop.mirrored == (previous.hand.side == "left"):
                return replace(self, crops=(crop,), pixels=(pixels,), state=previous.state)
        return self


@dataclass(frozen=True)
class Predictor:
    backend: Backend
    crop: CropSettings
    name: str = ""  # the registered version or folder that was loaded
    lineage: dict[str, Any] = field(default_factory=dict, repr=False)
    start: Arrays = field(default_factory=dict, repr=False)  # the state before a stream; empty if it has no memory
    cost: Cost | None = None

    def with_fine_budget(self, share: float) -> "Predictor":
        """The same model, running its fine encoder on at most about this share of a stream's frames."""
        if FINE_BUDGET not in self.start:
            raise InputError(f"{self.name or 'this model'} does the same work on every frame, so it has no fine budget")
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise InputError(f"the fine budget is a share of the frames, from 0 to 1, not {share!r:.80}")
        return replace(self, start=self.start | {FINE_BUDGET: np.array([share], np.float32)})

    def stream(self) -> "Stream":
        return Stream(self)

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

    def run(self, queries: Sequence[Query]) -> Arrays:
        """The network's own outputs for all the queries' crops."""
        states = [self.start | query.state for query in queries for _ in query.crops]
        state = {name: np.stack([one[name] for one in states]) for name in self.start}
        return self.backend(np.stack([pixels for query in queries for pixels in query.pixels]), state)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Runs the network once on all the queries' crops."""
        began = time.perf_counter()
        output = self.run(queries)
        seconds = (time.perf_counter() - began) / len(output["side_logit"])
        answers, start = [], 0
        for query in queries:
            likelier = int(np.argmax(output["side_logit"][start : start + len(query.crops)]))
            row = {name: values[start + likelier] for name, values in output.items()}
            answers.append(_answer(query, query.crops[likelier], row, seconds))
            start += len(query.crops)
        return answers


@dataclass
class Stream:
    """One hand, frame after frame. Make one for each hand and each video."""

    predictor: Predictor
    last: Answer | None = None

    def predict(
        self,
        rgb_array: np.ndarray,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: float | None = None,
    ) -> list[Hand]:
        """As `Predictor.predict`, for the next frame."""
        query = self.predictor.query(rgb_array, Hints.of(box, intrinsics, side, hand_length))
        [self.last] = self.predictor.answer([query.after(self.last)])
        return [self.last.hand]


def _answer(query: Query, crop: Crop, row: Arrays, seconds_per_crop: float) -> Answer:
    poses = {name[:-3]: value.astype(float) for name, value in row.items() if name.endswith("_mm")}
    joints_mm, joints_px, given_mm = poses.pop("joints"), row["joints_px"].astype(float), query.hand_length_mm
    scale = given_mm / float(hand_length_of(joints_mm)) if given_mm else 1.0
    hand = Hand(
        joints_px=crop.to_source_px(joints_px),
        joints_mm=scale * crop.to_source_mm(joints_mm),
        wrist_mm=scale * crop.wrist_mm(joints_mm, joints_px),
        side="left" if crop.mirrored else "right",
        assumed=query.assumed | ({} if given_mm else {"hand_length": "as the model sees it"}),
        expected_error_mm=scale * row["expected_error"].astype(float) if "expected_error" in row else None,
    )
    return Answer(
        hand,
        {name: scale * crop.to_source_mm(pose) for name, pose in poses.items()},
        side_logit=float(row["side_logit"]),
        state={name.removeprefix(NEXT): value for name, value in row.items() if name.startswith(NEXT)},
        fine=bool(row["fine"]) if "fine" in row else None,
        crops=len(query.crops),
        seconds=seconds_per_crop * len(query.crops),
    )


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
