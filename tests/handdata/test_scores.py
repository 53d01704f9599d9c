from dataclasses import replace

import cv2
import numpy as np
import pytest

from handcore.errors import InputError
from handcore.estimator import Prediction
from handcore.hand import Hand
from handcore.skeleton import TIPS
from handdata import metrics
from handdata.protocols import PROTOCOLS, score
from handdata.sample import Sample
from helpers import right_hand

TRUTH = right_hand()


def sample(joints_mm=TRUTH, **fields):
    box = np.array([0, 0, 200, 100])
    return Sample(source="a", group="g", joints_mm=joints_mm, box_px=box, **{"side": "right"} | fields)


def prediction(joints_mm, joints_px=None):
    pixels = np.zeros((21, 2)) if joints_px is None else joints_px
    return Prediction(Hand(pixels, joints_mm - joints_mm[0], joints_mm[0], "right"), {})


def values(predictions, samples, protocol="default"):
    return score([prediction(joints) for joints in predictions], samples, PROTOCOLS[protocol]).values


def moved(joint, by):
    joints = TRUTH.copy()
    joints[joint] += by
    return joints


def test_mpjpe_is_wrist_relative_and_counts_the_wrist():
    assert values([moved(8, (0, 63, 84)) + 1000], [sample()])["mpjpe_mm"] == pytest.approx(105 / 21)


def test_pck_and_auc_by_hand():
    errors, thresholds = np.array([[0.0, 10], [20, 40], [np.nan, 60]]), np.array([0.0, 20, 40])
    # Joint 0: 1/2, 1, 1. Joint 1: 0, 1/3, 2/3.
    np.testing.assert_allclose(metrics.pck(errors, thresholds), [1 / 4, 2 / 3, 5 / 6])
    assert metrics.mean_error(metrics.areas(errors, thresholds)) == pytest.approx((1 / 8 + 2 / 3 + 5 / 12) / 2)
    assert metrics.mean_error(errors) == pytest.approx((10 + 110 / 3) / 2)


def test_default_auc_is_unaligned_over_0_to_50():
    # Twenty joints are 25 mm off, which passes the last 50 of 100 thresholds: an area of exactly a half.
    assert values([moved(slice(1, None), (25, 0, 0))], [sample()])["auc"] == pytest.approx((20 / 2 + 1) / 21)


def test_alignment_removes_rotation_scale_and_shift():
    turned = 1.3 * TRUTH @ cv2.Rodrigues(np.array([0.3, -1, 0.5]))[0] + 40
    result = values([turned], [sample()])
    assert result["mpjpe_mm"] > 30
    assert result["pa_mpjpe_mm"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name != "2d"])
def test_a_mirrored_hand_aligns_to_zero_only_under_freihands_scorer(protocol):
    result = values([TRUTH * (-1, 1, 1)], [sample()], protocol)
    assert result["mpjpe_mm"] > 1
    assert (result["pa_mpjpe_mm"] < 1e-6) == (protocol in ("freihand", "ho3d"))  # HO-3D reuses FreiHAND's code


def test_acceleration_error_by_hand():
    # The truth accelerates, which is no error. One joint of the middle frame is 21 mm off: |0 - 42 + 0| / 21.
    truths = [moved(4, (frame**2, 0, 0)) for frame in range(3)]
    predictions = [joints.copy() for joints in truths]
    predictions[1][8] += (0, 21, 0)
    samples = [sample(joints, track="t", frame=frame) for frame, joints in enumerate(truths)]
    assert values(predictions, samples)["accel_mm"] == pytest.approx(2)
    assert values(predictions[::-1], samples[::-1])["accel_mm"] == pytest.approx(2)
    for last in (replace(samples[2], frame=3), replace(samples[2], track="other")):
        assert values(predictions, [*samples[:2], last])["accel_mm"] is None


def test_unknown_joints_never_count_and_a_missed_one_does():
    assert values([moved(8, 500)], [sample(moved(8, np.nan))])["mpjpe_mm"] == pytest.approx(0)
    assert values([moved(8, np.nan)], [sample()])["mpjpe_mm"] == np.inf


def test_protocols_move_and_scale_as_published():
    larger = (TRUTH - TRUTH[0]) * 1.5 + TRUTH[0] + (0, 0, 30)
    for protocol in ("scat", "ho3d", "dexter"):
        assert values([larger], [sample()], protocol)["mpjpe_mm"] == pytest.approx(0, abs=1e-6)
    assert values([TRUTH + np.array([0, 0, 30])], [sample()], "freihand")["mpjpe_mm"] == pytest.approx(30)
    bone = np.linalg.norm(TRUTH[10] - TRUTH[9])
    assert values([moved(8, (21, 0, 0))], [sample()], "scat")["mpjpe_mm"] == pytest.approx(30.6 / bone)


def test_interhand_weighs_both_sides_equally():
    samples, predictions = [sample(), sample(), sample(side="left")], [TRUTH, TRUTH, moved(8, (126, 0, 0))]
    assert values(predictions, samples)["mpjpe_mm"] == pytest.approx(2)
    assert values(predictions, samples, "interhand")["mpjpe_mm"] == pytest.approx(3)


def test_2d_error_is_a_share_of_the_box():
    flat = sample(np.full((21, 3), np.nan), joints_px=np.zeros((21, 2)))
    result = score([prediction(TRUTH, np.tile([3.0, 4.0], (21, 1)))], [flat], PROTOCOLS["2d"]).values
    assert (result["error_2d_px"], result["error_2d_percent"], result["mpjpe_mm"]) == (5, 2.5, None)


def test_a_protocol_that_the_labels_cannot_support_is_refused():
    tips = np.full((21, 3), np.nan)
    tips[list(TIPS)] = TRUTH[list(TIPS)]
    with pytest.raises(InputError, match=r"wrist among them.*support: dexter"):
        PROTOCOLS["default"].require([sample(tips)], "tips")
