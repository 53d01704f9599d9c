"""Intrinsics that cannot be a picture's are refused, and all that can be are kept."""

import numpy as np
import pytest

import puppets
from handcore.errors import InputError
from handcore.hints import Hints
from handdata.rendering.scene import SIZE, Scene


def camera_for(intrinsics, width, height):
    return Hints.of(intrinsics=intrinsics).camera_for(np.broadcast_to(0, (height, width)))


@pytest.mark.parametrize(
    ("intrinsics", "size", "cause"),
    [
        ("0.875,1.1667,0.5,0.5", (160, 120), "normalised.*140,140.004,80,60"),
        ("1.75,2.33,0,0", (160, 120), "normalised"),
        ("26,26,2016,1512", (4032, 3024), "in millimetres"),
        ("1680,1680,960,720", (160, 120), "centre of 1920x1440.*1680,1680,960,720,1920,1440.*own size, 160,120"),
        ("614.9,615.5,313.2,231.3", (1280, 960), "centre of 640x480"),
        ("614.9,615.5,313.2,231.3", (1920, 1080), "centre of 640x480"),
        ("1395.7,1395.7,935.7,540.7", (640, 480), "centre of 1920x1080"),
        ("1395.7,1395.7,935.7,540.7", (1280, 720), "centre of 1920x1080"),
        ("3100,3100,2016,1512", (3024, 4032), "centre of 4032x3024"),
        ("700,700,400,250", (480, 300), "centre of 800x500"),
        ("480,480,112,112", (448, 448), "centre of 224x224"),
        ("615,615,320,240,640,480", (1920, 1080), "another shape"),
        ("615,615,320,240,0.1,-0.2", (640, 480), "no size"),
    ],
)
def test_wrong_intrinsics_are_refused_with_their_cause(intrinsics, size, cause):
    with pytest.raises(InputError, match=cause):
        camera_for(intrinsics, *size)


@pytest.mark.parametrize(
    ("intrinsics", "size"),
    [
        ((140, 140, 80, 60), (160, 120)),
        ((551, 551, -60, 126), (256, 256)),
        ((615, 615, 320, 240), (256, 256)),  # the top left corner of a frame
        ((615, 615, 320, 240), (200, 300)),
        ((1400, 1400, 960, 540), (1920, 1088)),
        ((260, 260, 955, 545), (1920, 1080)),  # 150 degrees
        ((60_000, 60_000, 3000, 2000), (6000, 4000)),
        ((1270, 1270, 150, 290), (334, 512)),
        ((1395.7, 1395.7, 935.7, 540.7), (1920, 1080)),
        *((Scene(number).camera.intrinsics, (SIZE, SIZE)) for number in range(5)),
    ],
)
def test_crops_and_wide_and_long_lenses_are_kept(intrinsics, size):
    assert camera_for(intrinsics, *size).intrinsics == intrinsics


def test_a_hand_crop_may_come_from_anywhere_in_a_frame():
    rng = np.random.default_rng(0)
    for side in rng.integers(64, 600, 500):
        left, top = rng.integers(0, (1920 - side, 1080 - side))
        assert camera_for((1400, 1400, 959.5 - left, 539.5 - top), side, side).cx == 959.5 - left


def test_a_stated_size_rescales_or_vouches_in_pictures_and_in_the_tracker():
    model, picture = puppets.predictor(), puppets.frame((puppets.RED, 200, 120))
    larger = (1600, 1600, 959.5, 479.5)
    for ask in (model.predict, lambda image, **hints: model.tracker(smooth=False, **hints).update(image)):
        [right] = ask(picture, intrinsics=(400, 400, 239.5, 119.5))
        [rescaled] = ask(picture, intrinsics=(*larger, 1920, 960))
        np.testing.assert_allclose(rescaled.wrist_mm, right.wrist_mm)
        [cropped] = ask(picture, intrinsics=(*larger, 480, 240))
        assert cropped.wrist_mm[2] > 3 * right.wrist_mm[2]
        for image in (picture, puppets.frame()):
            with pytest.raises(InputError, match="another resolution"):
                ask(image, intrinsics=larger)
