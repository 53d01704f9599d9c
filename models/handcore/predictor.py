"""Pictures to hands, round any backend that runs a network on crops. A `Predictor` keeps no state."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from handcore.camera import ASSUMED_FOV_DEG, Camera
from handcore.crop import Crop, CropSettings
from handcore.detector import Detection, Detector, passes_threshold, xyxy_of
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints, require_on_picture
from handcore.lineage import Lineage
from handcore.skeleton import Side, hand_length_of, known, other_side, tight_box

if TYPE_CHECKING:
    from handcore.tracker import Tracker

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
class Prediction:
    hand: Hand
    intermediate_mm: Arrays  # earlier poses of the network, like `hand.joints_mm`
    side_logit: float = 0.0  # above zero, the hand looks like `hand.side`
    state: Arrays = field(default_factory=dict)  # for the next frame of this hand
    fine: bool | None = None  # whether the fine encoder ran, if the model can skip it
    crops: int = 1
    seconds: float = 0.0  # its share of the network's time
    score: float = 1.0  # the detector's, if it gave the box


@dataclass(frozen=True)
class CropRequest:
    """The crops to run for one hand: one if its side is known, else the crop and its mirror."""

    crops: tuple[Crop, ...]
    pixels: tuple[np.ndarray, ...]
    assumed: dict[str, str]
    hand_length_mm: float | None
    state: Arrays = field(default_factory=dict)
    wide: tuple[Crop, np.ndarray] | None = None  # twice the view, if the hand is still to be turned upright
    score: float = 1.0

    @classmethod
    def around(
        cls,
        box_px: np.ndarray,
        camera: Camera,
        settings: CropSettings,
        cut: Callable[[Crop], np.ndarray],
        side: Side,
        assumed: dict[str, str],
        hand_length_mm: float | None = None,
    ) -> "CropRequest":
        """`cut` gives a crop's picture."""
        crop = Crop.around(box_px, camera, settings)
        if not settings.upright:
            return cls.of(crop, cut(crop), side, assumed, hand_length_mm)
        wide, middle = replace(crop, size=2 * crop.size), slice(crop.size // 2, -crop.size // 2)
        pixels = cut(wide)
        return replace(cls.of(crop, pixels[middle, middle], side, assumed, hand_length_mm), wide=(wide, pixels))

    @classmethod
    def of(
        cls, crop: Crop, pixels: np.ndarray, side: Side, assumed: dict[str, str], hand_length_mm: float | None = None
    ) -> "CropRequest":
        views = {"right": (crop, pixels), "left": (replace(crop, mirrored=True), pixels[:, ::-1])}
        chosen = list(views.values()) if side == "unknown" else [views[side]]
        return cls(tuple(c for c, _ in chosen), tuple(p for _, p in chosen), assumed, hand_length_mm)

    def turned(self, joints_crop_px: np.ndarray, settings: CropSettings) -> "CropRequest":
        """The query for the same hand pointing up, from the joints that its first crop gave."""
        assert self.wide
        first, (x1, y1, x2, y2) = self.crops[0], tight_box(joints_crop_px) if known(joints_crop_px).all() else [0] * 4
        if not 0.2 < (filled := max(x2 - x1, y2 - y1) * settings.margin / first.size) < 2:
            return replace(self, wide=None)
        # A doubtful pose huddles, so the size that the box gave has half the say.
        centre = np.array([x1 + x2, y1 + y2]) / 2
        crop = Crop.along(first.to_source_px(centre + (joints_crop_px - centre) / filled**0.5), first.camera, settings)
        side: Side = "unknown" if len(self.crops) > 1 else "left" if first.mirrored else "right"
        request = CropRequest.of(crop, crop.pixels_from(*self.wide), side, self.assumed, self.hand_length_mm)
        return replace(request, state=self.state, score=self.score)

    def after(self, previous: Prediction | None) -> "CropRequest":
        """The query as the next frame of the same hand. A guessed side holds until the hand stops looking like it."""
        if previous is None or (len(self.crops) > 1 and previous.side_logit < 0):
            return self
        return self.as_side(previous.hand.side, previous.state)

    def as_side(self, side: Side, state: Arrays) -> "CropRequest":
        """Only its crop for that side, if it has one."""
        for crop, pixels in zip(self.crops, self.pixels, strict=True):
            if crop.mirrored == (side == "left"):
                return replace(self, crops=(crop,), pixels=(pixels,), state=state)
        return self


@dataclass(frozen=True)
class Predictor:
    backend: Backend
    crop: CropSettings
    name: str = ""  # the registered version or folder that was loaded
    lineage: Lineage = field(default_factory=Lineage, repr=False)
    start: Arrays = field(default_factory=dict, repr=False)  # the state before a stream; empty if it has no memory
    cost: Cost | None = None
    detector: Detector | None = None

    def with_fine_budget(self, share: float) -> "Predictor":
        """The same model, running its fine encoder on at most about this share of a stream's frames."""
        if FINE_BUDGET not in self.start:
            raise InputError(f"{self.name or 'this model'} does the same work on every frame, so it has no fine budget")
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise InputError(f"the fine budget is a share of the frames, from 0 to 1, not {share!r:.80}")
        return replace(self, start=self.start | {FINE_BUDGET: np.array([share], np.float32)})

    def stream(self) -> "Stream":
        return Stream(self)

    def tracker(self, **options: Any) -> "Tracker":
        """For one video. The options are those of `handcore.tracker.Tracker`."""
        from handcore.tracker import Tracker

        return Tracker(self, **options)

    def predict(
        self,
        rgb_array: np.ndarray,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: float | None = None,
        mirrored: bool = False,
    ) -> list[Hand]:
        """The hands in an [H, W, 3] uint8 RGB picture, surest first.

        `box` is x1, y1, x2, y2, tight round one hand's joints. Without it the model's detector looks for hands; if it
        has none, one hand must fill the picture. `intrinsics` is fx, fy, cx, cy or a 3x3 matrix. `side` is the person's
        own "left" or "right", and asks for one hand. `hand_length`, in millimetres from the wrist to the tip of the
        straight middle finger, fixes the scale. `mirrored` says that the picture is flipped, as a selfie is.
        """
        return self.hands_in(rgb_array, Hints.of(box, intrinsics, side, hand_length, mirrored))

    def hands_in(self, rgb_array: np.ndarray, hints: Hints) -> list[Hand]:
        return self.hands_of(self.predict_crops(self.crop_requests(rgb_array, hints)), hints)

    def hands_of(self, predictions: Sequence[Prediction], hints: Hints) -> list[Hand]:
        """From the answers to one picture's `requests`."""
        return [one.hand.unmirrored() if hints.mirrored else one.hand for one in self.likeliest(predictions, hints)]

    @staticmethod
    def likeliest(predictions: Sequence[Prediction], hints: Hints) -> Sequence[Prediction]:
        """Those that are hands. If a side was asked for, only the one that looks most like it."""
        predictions = [one for one in predictions if passes_threshold(one.score, one.hand)]
        return predictions if hints.side == "unknown" else sorted(predictions, key=lambda one: one.side_logit)[-1:]

    def crop_requests(self, rgb_array: np.ndarray, hints: Hints) -> list[CropRequest]:
        """Checks one request and crops each of its hands, so that a bad one fails before it joins a batch."""
        if hints.box is not None or not self.detector:
            return [self.crop_request(rgb_array, hints)]
        image = checked_image(rgb_array)
        return [self.request_for(image, one, hints) for one in self.detector.find(image)]

    def request_for(self, image: np.ndarray, detection: Detection, hints: Hints) -> CropRequest:
        return replace(self.request_at(image, xyxy_of(detection.box_xys), hints, {}), score=detection.score)

    def crop_request(self, rgb_array: np.ndarray, hints: Hints) -> CropRequest:
        """For the hand in the box, or that fills the picture."""
        image = checked_image(rgb_array)
        box = self.whole_box(image) if hints.box is None else hints.box
        require_on_picture(box, *image.shape[1::-1])
        return self.request_at(image, box, hints, {"box": "the hand fills the picture"} if hints.box is None else {})

    def whole_box(self, image: np.ndarray) -> np.ndarray:
        """The box whose crop is the whole picture."""
        size = np.array(image.shape[1::-1])
        return np.concatenate([(size - 1 + way * size / self.crop.margin) / 2 for way in (-1, 1)])

    def request_at(
        self,
        image: np.ndarray,
        box: np.ndarray,
        hints: Hints,
        assumed: dict[str, str],
        like_px: np.ndarray | None = None,
    ) -> CropRequest:
        """`like_px` are joints expected in the box. They spare an upright model its first look."""
        camera, assumed = hints.camera, dict(assumed)
        if camera is None:
            camera = Camera.assumed(*image.shape[1::-1])
            assumed["intrinsics"] = f"centred, {ASSUMED_FOV_DEG:g} degrees across the longer side"
        if hints.side == "unknown":
            assumed["side"] = "the likelier of the crop and its mirror"
        rest = (other_side(hints.side) if hints.mirrored else hints.side, assumed, hints.hand_length_mm)
        try:
            with np.errstate(all="raise", under="ignore"):
                if like_px is not None and self.crop.upright:
                    crop = Crop.along(like_px, camera, self.crop)
                    return CropRequest.of(crop, crop.pixels(image), *rest)
                return CropRequest.around(box, camera, self.crop, lambda crop: crop.pixels(image), *rest)
        except (ArithmeticError, ValueError):
            raise InputError("box and intrinsics do not describe a view of this picture: give both in pixels") from None

    def run(self, requests: Sequence[CropRequest]) -> Arrays:
        """The network's own outputs for all the queries' crops."""
        states = [self.start | request.state for request in requests for _ in request.crops]
        state = {name: np.stack([one[name] for one in states]) for name in self.start}
        return self.backend(np.stack([pixels for request in requests for pixels in request.pixels]), state)

    def predict_crops(self, requests: Sequence[CropRequest]) -> list[Prediction]:
        """Runs the network once on all the queries' crops, after one look at each hand that is to be turned upright."""
        if not requests:
            return []
        began, requests = time.perf_counter(), list(requests)
        if looked := [at for at, request in enumerate(requests) if request.wide]:
            firsts = [
                replace(requests[at], crops=requests[at].crops[:1], pixels=requests[at].pixels[:1]) for at in looked
            ]
            for at, joints_px in zip(looked, self.run(firsts)["joints_px"].astype(float), strict=True):
                requests[at] = requests[at].turned(joints_px, self.crop)
        output = self.run(requests)
        seconds = (time.perf_counter() - began) / (len(output["side_logit"]) + len(looked))
        predictions, start = [], 0
        for at, request in enumerate(requests):
            likelier = int(np.argmax(output["side_logit"][start : start + len(request.crops)]))
            row = {name: values[start + likelier] for name, values in output.items()}
            crops = len(request.crops) + (at in looked)
            predictions.append(
                replace(_answer(request, request.crops[likelier], row), crops=crops, seconds=seconds * crops)
            )
            start += len(request.crops)
        return predictions


@dataclass
class Stream:
    """One hand, frame after frame, in boxes that the caller knows. Make one for each hand and each video."""

    predictor: Predictor
    last: Prediction | None = None

    def predict(
        self,
        rgb_array: np.ndarray,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: float | None = None,
    ) -> list[Hand]:
        """As `Predictor.predict`, for the next frame."""
        request = self.predictor.crop_request(rgb_array, Hints.of(box, intrinsics, side, hand_length))
        [self.last] = self.predictor.predict_crops([request.after(self.last)])
        return [self.last.hand]


def _answer(request: CropRequest, crop: Crop, row: Arrays) -> Prediction:
    poses = {name[:-3]: value.astype(float) for name, value in row.items() if name.endswith("_mm")}
    joints_mm, joints_px, given_mm = poses.pop("joints"), row["joints_px"].astype(float), request.hand_length_mm
    scale = given_mm / float(hand_length_of(joints_mm)) if given_mm else 1.0
    hand = Hand(
        joints_px=crop.to_source_px(joints_px),
        joints_mm=scale * crop.to_source_mm(joints_mm),
        wrist_mm=scale * crop.wrist_mm(joints_mm, joints_px),
        side="left" if crop.mirrored else "right",
        assumed=request.assumed | ({} if given_mm else {"hand_length": "as the model sees it"}),
        expected_error_mm=scale * row["expected_error"].astype(float) if "expected_error" in row else None,
    )
    return Prediction(
        hand,
        {name: scale * crop.to_source_mm(pose) for name, pose in poses.items()},
        score=request.score,
        side_logit=float(row["side_logit"]),
        state={name.removeprefix(NEXT): value for name, value in row.items() if name.startswith(NEXT)},
        fine=bool(row["fine"]) if "fine" in row else None,
    )


def checked_image(image: Any) -> np.ndarray:
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or not array.size:
        raise InputError(f"the picture must be a uint8 array [H, W, 3], not {array.dtype} {array.shape}")
    array = np.atleast_3d(array)
    if array.shape[2] not in (1, 3, 4):
        raise InputError(f"the picture must have its RGB channels last, [H, W, 3], not {array.shape}")
    if max(array.shape) > _MAX_SIDE_PX:
        raise InputError(f"the picture is {array.shape[1]}x{array.shape[0]}; the limit is {_MAX_SIDE_PX} pixels a side")
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3])
