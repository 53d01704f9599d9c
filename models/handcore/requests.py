"""What the pose network is asked about one hand: its crops, and what is known of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handcore.backends import Arrays
from handcore.camera import ASSUMED_FOV_DEG, Camera
from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.hints import Hints, require_on_picture
from handcore.images import pixels_of
from handcore.skeleton import Side, known, other_side, tight_box

_MAX_SIDE_PX = 32_000  # OpenCV resamples with 16-bit coordinates
_TRACKED_OVERSAMPLING = 2  # more would take as long as a small network does
_PLAUSIBLE_EXTENT = (0.2, 2.0)  # of a first pose, in sides of the box that was given


@dataclass(frozen=True)
class CropRequest:
    """One crop if the hand's side is known, else the crop and its mirror."""

    crops: tuple[Crop, ...]
    pixels: tuple[np.ndarray, ...]
    assumed: dict[str, str]
    hand_length_mm: float | None
    state: Arrays = field(default_factory=dict)
    wide: tuple[Crop, np.ndarray] | None = None  # twice the view, if the hand is still to be turned upright
    detector_odds: float | None = None  # its log-odds for a hand, if it gave the box
    right_logit: float | None = None  # what a first look said of the side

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
        wide = replace(crop, size=2 * crop.size)
        pixels, middle = cut(wide), slice(crop.size // 2, -crop.size // 2)
        return replace(cls.of(crop, pixels[middle, middle], side, assumed, hand_length_mm), wide=(wide, pixels))

    @classmethod
    def of(
        cls, crop: Crop, pixels: np.ndarray, side: Side, assumed: dict[str, str], hand_length_mm: float | None = None
    ) -> "CropRequest":
        views = {"right": (crop, pixels), "left": (replace(crop, mirrored=True), pixels[:, ::-1])}
        crops, pictures = zip(*(views.values() if side == "unknown" else [views[side]]), strict=True)
        return cls(crops, pictures, assumed, hand_length_mm)

    @property
    def side(self) -> Side:
        return "unknown" if len(self.crops) > 1 else "left" if self.crops[0].mirrored else "right"

    def turned(self, joints_crop_px: np.ndarray, settings: CropSettings) -> "CropRequest":
        """The request for the same hand pointing up, from the joints that its first crop gave."""
        assert self.wide
        first = self.crops[0]
        box = tight_box(joints_crop_px) if known(joints_crop_px).all() else np.zeros(4)
        extent = (box[2:] - box[:2]).max() * settings.margin / first.size
        if not _PLAUSIBLE_EXTENT[0] < extent < _PLAUSIBLE_EXTENT[1]:
            return replace(self, wide=None)
        # An unsure network pulls the joints together, so their extent and the box's get equal say in the size.
        centre = (box[:2] + box[2:]) / 2
        joints_px = first.to_source_px(centre + (joints_crop_px - centre) / extent**0.5)
        crop = Crop.along(joints_px, first.camera, settings)
        upright = CropRequest.of(crop, crop.pixels_from(*self.wide), self.side, {})
        return replace(self, crops=upright.crops, pixels=upright.pixels, wide=None)

    def as_side(self, side: Side, state: Arrays) -> "CropRequest":
        """Only its crop for that side, if it has one."""
        for crop, pixels in zip(self.crops, self.pixels, strict=True):
            if crop.mirrored == (side == "left"):
                return replace(self, crops=(crop,), pixels=(pixels,), state=state)
        return self


def given_request(image: np.ndarray, hints: Hints, settings: CropSettings) -> CropRequest:
    """For the hand in the caller's box, or that fills the picture."""
    box = whole_box(image, settings) if hints.box is None else hints.box
    require_on_picture(box, *image.shape[1::-1])
    request = request_at(image, box, hints, settings)
    if hints.box is None:
        return replace(request, assumed={"box": "the hand fills the picture"} | request.assumed)
    return request


def whole_box(image: np.ndarray, settings: CropSettings) -> np.ndarray:
    """The box whose crop is the whole picture."""
    size = np.array(image.shape[1::-1])
    return np.concatenate([(size - 1 + way * size / settings.margin) / 2 for way in (-1, 1)])


def request_at(
    image: np.ndarray, box: np.ndarray, hints: Hints, settings: CropSettings, like_px: np.ndarray | None = None
) -> CropRequest:
    """`like_px` are joints expected in the box. They spare an upright model its first look."""
    camera, assumed = hints.camera_for(image), {}
    if hints.camera is None:
        assumed["intrinsics"] = f"centred, {ASSUMED_FOV_DEG:g} degrees across the longer side"
    if hints.side == "unknown":
        assumed["side"] = "the likelier of the crop and its mirror"
    side = side_in_picture(hints)
    try:
        with np.errstate(all="raise", under="ignore"):
            if like_px is not None and settings.upright:
                crop = Crop.along(like_px, camera, settings)
                return CropRequest.of(
                    crop, crop.pixels(image, None, _TRACKED_OVERSAMPLING), side, assumed, hints.hand_length_mm
                )
            return CropRequest.around(
                box, camera, settings, lambda crop: crop.pixels(image), side, assumed, hints.hand_length_mm
            )
    except (ArithmeticError, ValueError):
        raise InputError("box and intrinsics do not describe a view of this picture: give both in pixels") from None


def side_in_picture(hints: Hints) -> Side:
    return other_side(hints.side) if hints.mirrored else hints.side


def checked_image(image: Any) -> np.ndarray:
    array = pixels_of(image)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or not array.size:
        raise InputError(f"the picture must be a uint8 array [H, W, 3], not {array.dtype} {array.shape}")
    array = np.atleast_3d(array)
    if array.shape[2] not in (1, 3, 4):
        raise InputError(f"the picture must have its RGB channels last, [H, W, 3], not {array.shape}")
    if max(array.shape) > _MAX_SIDE_PX:
        raise InputError(f"the picture is {array.shape[1]}x{array.shape[0]}; the limit is {_MAX_SIDE_PX} pixels a side")
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3])
