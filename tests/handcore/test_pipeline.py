"""Rotation alignment, and which detections are reported."""

import cv2
import numpy as np
import pytest

from handcore.crop import CropSettings, upright_deg
from handcore.detector import passes_threshold
from handcore.estimator import PoseEstimator
from handcore.hand import Hand
from handcore.predictor import Predictor
from helpers import right_hand


@pytest.mark.parametrize("side", ["left", "right", None])
def test_a_hand_is_turned_upright_by_its_first_pose_and_its_answer_is_turned_back(side):
    """The backend reads three coloured dots from the crop: the wrist, the knuckles and the tips."""
    dots, image, seen = np.array([(330, 150), (270, 190), (250, 240)]), np.zeros((360, 480, 3), np.uint8), []
    for dot, colour in zip(dots.tolist(), (255 * np.eye(3)).tolist(), strict=True):
        cv2.circle(image, dot, 6, colour, -1)
    which = np.array([0, 0, 2, 2, 2, *[1, 1, 2, 2] * 4])

    def backend(crops, state):
        found = [[np.argwhere(crop[..., at] > 128).mean(axis=0)[::-1] for at in range(3)] for crop in crops]
        seen.append(joints_px := np.array(found)[:, which])
        joints_mm = np.pad(joints_px - joints_px[:, :1], ((0, 0), (0, 0), (0, 1)))
        return {"joints_px": joints_px, "joints_mm": joints_mm, "side_logit": np.zeros(len(crops))}

    [hand] = Predictor(PoseEstimator(backend, CropSettings(96, 1.25, upright=True))).predict(
        image, (250, 150, 330, 240), side=side
    )
    assert [len(crops) for crops in seen] == [1, 1 if side else 2]
    assert all(np.cos(np.radians(upright_deg(one))) > 0.995 for one in seen[1])
    np.testing.assert_allclose(hand.joints_px, dots[which], atol=1)
    assert np.arctan2(*hand.joints_mm[9, :2]) == pytest.approx(np.arctan2(*(dots[1] - dots[0])), abs=0.05)


def test_a_pose_that_doubts_itself_needs_a_surer_finding():
    joints_mm = right_hand() - right_hand()[0]

    def kept(score, expected_mm):
        return passes_threshold(
            score, Hand(np.zeros((21, 2)), joints_mm, np.zeros(3), "right", {}, np.full(21, expected_mm))
        )

    assert [kept(0.75, 15), kept(0.75, 60), kept(0.99, 60)] == [True, False, True]
