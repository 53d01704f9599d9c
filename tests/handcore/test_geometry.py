import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handcore.camera import Camera
from handcore.crop import Crop, CropSettings
from handcore.skeleton import tight_box
from helpers import right_hand

SETTINGS = CropSettings(128, 1.4)
LENS = (0.09, -0.17, -0.004, -0.003, 0.0)
cameras = st.builds(
    Camera, *[st.floats(600, 900)] * 2, st.floats(250, 390), st.floats(200, 280), st.sampled_from([(0.0,) * 5, LENS])
)
hands = st.builds(
    lambda seed, x, y, z: right_hand(seed) + np.array([x, y, z]),
    st.integers(0, 99),
    *[st.floats(-100, 100)] * 2,
    st.floats(0, 300),
)
views = st.fixed_dictionaries(
    {
        "mirrored": st.booleans(),
        "roll_deg": st.floats(-180, 180),
        "scale": st.floats(0.8, 1.3),
        "shift": st.tuples(*[st.floats(-0.1, 0.1)] * 2),
    }
)


def crop_of(joints_mm, camera, **view):
    return Crop.around(tight_box(camera.project(joints_mm)), camera, SETTINGS, **view)


@given(cameras, hands)
def test_projection_agrees_with_opencv(camera, joints):
    expected = cv2.projectPoints(joints, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    np.testing.assert_allclose(camera.project(joints), expected[:, 0], atol=1e-6)


@given(cameras, hands, views)
def test_the_crop_and_its_inverse_round_trip(camera, joints, view):
    crop, pixels = crop_of(joints, camera, **view), camera.project(joints)
    np.testing.assert_allclose(crop.to_source_px(crop.to_crop_px(pixels)), pixels, atol=1e-3)
    np.testing.assert_allclose(crop.to_source_mm(crop.to_crop_mm(joints)), joints, atol=1e-6)


@given(cameras, hands, views)
def test_2d_and_3d_in_the_crop_give_back_the_wrist(camera, joints, view):
    crop = crop_of(joints, camera, **view)
    wrist = crop.wrist_mm(crop.to_crop_mm(joints - joints[0]), crop.to_crop_px(camera.project(joints)))
    np.testing.assert_allclose(wrist, joints[0], atol=0.01)


@given(cameras, views, st.sampled_from([40, 150, 400]))
def test_pixels_move_with_the_labels(camera, view, side):
    dot = np.array([331.3, 228.6])
    ys, xs = np.mgrid[:480, :640]
    image = (255 * np.exp(-((xs - dot[0]) ** 2 + (ys - dot[1]) ** 2) / (side / 25) ** 2)).astype(np.uint8)
    crop = Crop.around(np.tile((325, 235), 2) + np.array([-1, -1, 1, 1]) * side / 2, camera, SETTINGS, **view)
    moments = cv2.moments(crop.pixels(image))
    seen = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(seen, crop.to_crop_px(dot[None])[0], atol=0.1)


def test_a_pose_does_not_depend_on_where_in_the_frame_it_is():
    camera, ahead = Camera(600, 600, 320, 240), right_hand()
    aside = ahead @ cv2.Rodrigues(np.array([0, 0.4, 0]))[0].T
    poses = [crop_of(joints, camera).to_crop_mm(joints - joints[0]) for joints in (ahead, aside)]
    assert np.abs((ahead - ahead[0]) - (aside - aside[0])).max() > 20
    assert np.abs(poses[0] - poses[1]).max() < 2


def test_shrinking_a_large_picture_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (2000, 1000))
    crop = Crop.around(np.array([600, 600, 1400, 1400]), Camera.assumed(2000, 2000), SETTINGS)
    assert np.abs(crop.pixels(stripes).astype(int) - 128).mean() < 20  # plain bilinear sampling gives about 64


def test_a_camera_matrix_is_read_like_four_numbers():
    assert Camera.of([[600, 0, 320], [0, 610, 240], [0, 0, 1]]) == Camera.of([600, 610, 320, 240])
