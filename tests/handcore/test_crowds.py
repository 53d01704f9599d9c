"""Many hands in one picture."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import puppets
from handcore.detector import STRIDE
from handcore.errors import InputError
from handcore.estimator import Prediction
from handcore.pipeline import is_part
from helpers import detector_of, hand_of, right_hand


def spots(pictures):
    """Takes each whole red disc for a hand twice its width."""
    cells = np.zeros((len(pictures), pictures.shape[1] // STRIDE, pictures.shape[2] // STRIDE, 4))
    cells[..., 3] = 48
    for picture, grid in zip(pictures, cells, strict=True):
        _, _, boxes, centres = cv2.connectedComponentsWithStats((picture[..., 0] > 128).astype(np.uint8))
        for (*_, width, _, _), (x, y) in zip(boxes[1:], centres[1:], strict=True):
            grid[int(y // STRIDE), int(x // STRIDE)] = (0.95, x, y, 2 * width)
    return cells


def test_a_picture_gives_all_its_hands_unless_fewer_are_asked_for():
    picture = np.zeros((576, 576, 3), np.uint8)
    for x, y in np.ndindex(6, 6):
        cv2.circle(picture, (48 + 96 * x, 48 + 96 * y), 14, (255, 0, 0), -1)
    model = replace(puppets.predictor(), detector=detector_of(spots))
    hands = model.predict(picture)
    assert len({tuple(puppets.centre(hand) // 96) for hand in hands}) == len(hands) == 36
    assert [hand.to_json() for hand in model.predict(picture, max_hands=3)] == [hand.to_json() for hand in hands[:3]]
    with pytest.raises(InputError, match="max_hands"):
        model.predict(picture, max_hands=0)


def test_a_detector_that_sees_hands_everywhere_runs_in_small_batches():
    batches = []

    def everywhere(pictures):
        batches.append(len(pictures))
        y, x = np.mgrid[: pictures.shape[1] : STRIDE, : pictures.shape[2] : STRIDE] + STRIDE / 2
        return np.tile(np.stack([0 * x + 0.9, x, y, 0 * x + 48], axis=2), (len(pictures), 1, 1, 1))

    found = detector_of(everywhere).find(np.zeros((288, 288, 3), np.uint8))
    assert (len(found) > 50, max(batches)) == (True, 32)


def test_a_small_hand_on_anothers_arm_is_a_part_of_it_and_one_of_its_own_size_is_not():
    whole = hand_of(right_hand(), "right")
    reach = whole.joints_px[0] - whole.joints_px.mean(axis=0)

    def seen(size, along):
        joints_px = whole.joints_px[0] + along * reach + size * (whole.joints_px.mean(axis=0) - whole.joints_px)
        return Prediction(replace(whole, joints_px=joints_px), {})

    assert [is_part(one, Prediction(whole, {})) for one in (seen(0.4, 0.6), seen(1, 1), seen(0.4, 3))] == [
        True,
        False,
        False,
    ]
