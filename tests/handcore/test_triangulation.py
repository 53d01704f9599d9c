from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handcore.agreement import Agreement, fit_of
from handcore.calibration import Calibration
from handcore.camera import Camera
from handcore.crop import Crop, CropSettings
from handcore.skeleton import bone_lengths
from handcore.triangulation import View, triangulate
from handdata.rendering.studio import Studio
from rigs import bumped, joints_at, view_of

CAMERAS = Studio(2).cameras
NAMES = [one.name for one in CAMERAS]
TRUTH = joints_at(0.0)[0]
FISHEYE = Camera(240, 242, 322, 236).with_lens([0.05, -0.02, 0.004, -0.001], fisheye=True)


def error(joints_mm):
    return np.linalg.norm(joints_mm - TRUTH, axis=1)


@given(st.sets(st.integers(0, 3), min_size=2), st.floats(0.8, 1.25))
def test_any_two_views_give_the_joints_whatever_size_the_model_saw(chosen, size):
    assert error(triangulate([view_of(CAMERAS[at], TRUTH, size=size) for at in chosen])).max() < 0.5


def test_a_finger_that_one_camera_mistakes_is_outvoted_and_counted():
    views = [view_of(one, TRUTH) for one in CAMERAS]
    views[1].hand.joints_px[8] += 60
    hand = fit_of(views, "right").world_hand(1)
    assert error(hand.joints_world_mm)[8] < 2
    assert hand.views.tolist() == [4] * 8 + [3] + [4] * 12
    assert hand.reprojection_px[8] == pytest.approx(60 * 2**0.5 / 4, rel=0.15)
    assert hand.confidence.argmin() == 8


def test_a_view_that_expects_a_large_error_counts_for_less():
    first, second, third = (view_of(one, TRUTH) for one in CAMERAS[:3])
    third.hand.joints_px[:] += 5
    doubting = View(third.calibration, replace(third.hand, expected_error_mm=np.full(21, 60.0)))
    assert error(triangulate([first, second, doubting])).mean() < error(triangulate([first, second, third])).mean() / 3


def test_known_bones_give_one_view_its_depth():
    view = view_of(CAMERAS[0], TRUTH, size=1.2)
    assert error(triangulate([view])).mean() > 100
    assert error(triangulate([view], bone_lengths(TRUTH))).mean() < 25


def test_views_of_two_different_hands_do_not_fit():
    assert fit_of([view_of(CAMERAS[0], TRUTH), view_of(CAMERAS[1], joints_at(0.0)[1])], "right") is None


@pytest.mark.parametrize(("degrees", "named"), [(0, []), (1, ["cam2"]), (8, ["cam2"])])
def test_a_camera_that_was_moved_is_named_and_does_little_harm(degrees, named):
    rng, agreement = np.random.default_rng(0), Agreement()
    for _ in range(5):
        views = [view_of(one, TRUTH, rng) for one in CAMERAS]
        views[2] = View(bumped(CAMERAS[2], degrees), views[2].hand)
        agreement.add(fit := fit_of(views, "right"))
        assert error(fit.joints_mm).mean() < 5
    assert [fault.split()[1] for fault in agreement.faults(NAMES)] == named


@given(st.floats(-3, 3), st.floats(-3, 3))
def test_a_fisheye_projects_as_opencv_does_and_back(x, y):
    point, still = np.array([[x, y, 1.0]]), np.zeros(3)
    theirs = cv2.fisheye.projectPoints(point[None], still, still, FISHEYE.matrix, np.array(FISHEYE.distortion[:4]))[0]
    assert FISHEYE.project(point) == pytest.approx(theirs[0], abs=1e-6)
    assert FISHEYE.rays(theirs[0]) == pytest.approx(point, abs=1e-3)


def test_a_fisheyes_crop_shows_a_point_where_it_says():
    image, point = np.zeros((480, 640, 3), np.uint8), np.array([[560.0, 120.0]])
    cv2.circle(image, (560, 120), 2, (255, 255, 255), -1)
    crop = Crop.around(np.array([500.0, 90, 590, 180]), FISHEYE, CropSettings(112, 1.4))
    moments = cv2.moments(crop.pixels(image)[..., 0])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert centre == pytest.approx(crop.to_crop_px(point)[0], abs=0.3)


def test_a_point_that_the_lens_model_folds_into_the_picture_is_not_seen():
    camera = Calibration("", Camera(600, 600, 320, 240).with_lens([-0.3, 0, 0, 0]), (640, 480))
    aside = np.array([[1.8, 0, 1.0]])
    assert 0 < camera.project(aside)[0, 0] < 640
    assert not camera.sees(aside)
    assert camera.sees(np.array([[0.3, 0, 1.0]]))
