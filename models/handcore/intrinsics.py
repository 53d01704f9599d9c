"""Whether a caller's intrinsics can be those of a picture.

A crop may have its principal point anywhere, and a long lens any focal length, so neither is evidence alone. Two things
are: a view wider than any lens gives, and a principal point at the centre of another common size of frame.
"""

import math
from dataclasses import replace
from functools import lru_cache

from handcore.camera import Camera
from handcore.errors import InputError

Size = tuple[int, int]  # width, height

_WIDEST_DEG = 165.0
_ORDINARY_DEG = (25.0, 140.0)  # across a whole frame's longer side
_LEAST_FOCAL_PX = 8.0
# Of the longer side: how far a calibration puts the principal point from its frame's centre, and how far it never does.
_NEAR_CENTRE, _OFF_CENTRE = 0.025, 0.06
_SAME_SHAPE = 0.02  # the relative difference in aspect ratio that rounding or padding to a multiple of 16 makes
_LANDSCAPES = (
    *((160, 120), (320, 180), (320, 240), (352, 288), (424, 240), (480, 270), (480, 360), (640, 360), (640, 400)),
    *((640, 480), (720, 480), (720, 576), (752, 480), (800, 600), (848, 480), (960, 540), (960, 720), (1024, 768)),
    *((1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1440, 1080), (1600, 900), (1600, 1200), (1640, 1232)),
    *((1920, 1080), (1920, 1200), (1920, 1440), (2048, 1536), (2304, 1296), (2560, 1440), (2560, 1920), (2704, 1520)),
    *((3264, 2448), (3840, 2160), (4032, 3024), (4096, 2160), (4608, 2592), (4608, 3456), (5184, 3456), (5472, 3648)),
    *((5712, 4284), (6000, 4000), (7680, 4320), (8064, 6048)),
)
_FRAMES = (*_LANDSCAPES, *((height, width) for width, height in _LANDSCAPES))
_SQUARES = (224, 256, 320, 448, 512, 640, 720, 1024, 1080)


@lru_cache(maxsize=64)  # a video asks at every frame
def fitted(camera: Camera, made_for: Size | None, size: Size) -> Camera:
    """The camera of a picture of `size`. If the caller states the size that it was `made_for`, that is believed."""
    named = f"intrinsics {_text(camera.intrinsics)}"
    picture = f"{size[0]}x{size[1]} picture"
    if made_for and made_for != size:
        if not _same_shape(made_for, size):
            raise InputError(
                f"{named} are for {made_for[0]}x{made_for[1]}, and this {picture} has another shape. "
                "Give those of the picture as it is now: upright, and with a crop's corner subtracted from cx,cy"
            )
        camera = _resized(camera, made_for, size)
    if max(camera.intrinsics) < _LEAST_FOCAL_PX:
        in_pixels = _text(tuple(value * side for value, side in zip(camera.intrinsics, size * 2, strict=True)))
        raise InputError(
            f"{named} look normalised, and must be in pixels. As shares of this {picture}'s width and height they are "
            f"{in_pixels}"
        )
    if not made_for and (frame := _other_frame(camera, size)):
        raise InputError(
            f"{named} look like those of another resolution: cx,cy is the centre of {frame[0]}x{frame[1]}, not of this "
            f"{picture}. If it was resized, add the size that they are for, as {_text((*camera.intrinsics, *frame))}. "
            f"If it is a crop and they are right for it, add its own size, {_text(size)}"
        )
    if (view_deg := _view_deg(camera, size)) > _WIDEST_DEG:
        raise InputError(
            f"{named} would have this {picture} seen by a lens of {view_deg:.0f} degrees. Give fx,fy,cx,cy in pixels "
            "at the picture's resolution: a focal length in millimetres is multiplied by its width over the sensor's"
        )
    return camera


def _other_frame(camera: Camera, size: Size) -> Size | None:
    """The size of frame, not the picture's, that the camera seems to be for."""
    if _off_centre_px(camera, size) < _OFF_CENTRE * max(size):
        return None
    if size[0] == size[1]:  # as hand crops are, whose principal points lie anywhere: only an exact centre counts
        frames = [(side, side) for side in _SQUARES if _off_centre_px(camera, (side, side)) <= 0.5]
    else:
        frames = [
            frame
            for frame in _FRAMES
            if (size in _FRAMES or _same_shape(frame, size))
            and _off_centre_px(camera, frame) < _NEAR_CENTRE * max(frame)
        ]
        if min(camera.cx, camera.cy) > 0 and abs(camera.cx * size[1] / size[0] - camera.cy) <= 0.5:  # at any scale
            frames += [] if frames or camera.cx > 1e5 else [(round(2 * camera.cx), round(2 * camera.cy))]
    ordinary = [frame for frame in frames if _ORDINARY_DEG[0] < _view_deg(camera, frame) < _ORDINARY_DEG[1]]
    return min(ordinary, key=lambda frame: _off_centre_px(camera, frame), default=None)


def _off_centre_px(camera: Camera, size: Size) -> float:
    return max(abs(camera.cx - (size[0] - 1) / 2), abs(camera.cy - (size[1] - 1) / 2))


def _view_deg(camera: Camera, size: Size) -> float:
    """The field of view of the narrowest lens that sees the whole picture, across or down."""
    across = max(camera.cx, size[0] - camera.cx) / camera.fx
    down = max(camera.cy, size[1] - camera.cy) / camera.fy
    return 2 * math.degrees(math.atan(max(across, down)))


def _same_shape(one: Size, other: Size) -> bool:
    return abs(math.log(one[0] * other[1] / (one[1] * other[0]))) < _SAME_SHAPE


def _resized(camera: Camera, size: Size, to: Size) -> Camera:
    x, y = to[0] / size[0], to[1] / size[1]
    cx, cy = (camera.cx + 0.5) * x - 0.5, (camera.cy + 0.5) * y - 0.5
    return replace(camera, fx=camera.fx * x, fy=camera.fy * y, cx=cx, cy=cy)


def _text(values: tuple[float, ...]) -> str:
    return ",".join(f"{value:g}" for value in values)
