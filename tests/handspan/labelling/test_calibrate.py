"""Poses and starts from a hand, and lenses from a chessboard."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import handspan
from handcore.camera import Camera
from handcore.errors import InputError
from handcore.images import encode_png
from handcore.skeleton import hand_length_of
from handspan.labelling.bundle import calibrated
from handspan.labelling.lenses import lenses_for
from handspan.media.calibrations import read_calibrations, to_opencv
from helpers import write
from rigs import CAMERAS, joints_at, photograph, sightings_of

LENSES = [replace(one, world_to_camera=None) for one in CAMERAS]
LENGTH_MM = float(hand_length_of(joints_at(0.0)[0]))


def assert_placed(found, degrees, share):
    for one, true in zip(found[1:], CAMERAS[1:], strict=False):
        turn = one.pose[:, :3] @ (true.pose[:, :3] @ CAMERAS[0].pose[:, :3].T).T
        assert np.degrees(np.linalg.norm(cv2.Rodrigues(turn)[0])) < degrees
        centre = CAMERAS[0].to_camera(true.centre)
        assert np.linalg.norm(one.centre - centre) < share * np.linalg.norm(centre)


@pytest.mark.parametrize("cameras", [2, 3])
def test_noisy_hands_give_the_poses_and_the_starts(cameras):
    lags = [9, 0, 14.5]
    found = calibrated(LENSES[:cameras], sightings_of(lags)[:cameras], 30, LENGTH_MM, True)
    assert_placed(found.cameras, 1.5, 0.03)
    assert [30 * one.time_offset_s for one in found.cameras] == pytest.approx(lags[:cameras], abs=0.45)


def test_a_camera_that_saw_no_hand_is_named():
    sightings = sightings_of([0, 0, 0], 20)
    sightings[1] = np.nan
    with pytest.raises(InputError, match="to camera cam1 and to another"):
        calibrated(LENSES, sightings, 30, None, True)


def test_the_command_places_rendered_cameras_from_the_lenses_beside_them(cli, tmp_path):
    rig, out = photograph(tmp_path / "rig", range(4, 28)), tmp_path / "calibration.toml"
    for one in LENSES:
        write(rig / f"{one.name}.yml", to_opencv(one, ".yml"))
    code, text, err = cli("calibrate", rig, "--out", out, "--hand-length", LENGTH_MM, "--threads", 1, "--json")
    assert code == 0, err
    assert [one["camera"] for one in json.loads(text)["cameras"]] == ["cam0", "cam1", "cam2"]
    assert_placed(read_calibrations(out), 4, 0.08)


def test_intrinsics_are_given_for_all_or_for_each(tmp_path):
    file = str(write(tmp_path / "webcam.xml", to_opencv(LENSES[0], ".xml")))

    def focal_lengths(*given):
        return [one.camera.fx for one in lenses_for(["a", "b"], given, str(tmp_path / "rig"))]

    assert focal_lengths("500,500,320,240") == [500, 500]
    assert focal_lengths(file) == [LENSES[0].camera.fx] * 2
    assert focal_lengths("b=500,500,320,240", f"a={file}") == [LENSES[0].camera.fx, 500]
    with pytest.raises(InputError, match="no intrinsics for a"):
        focal_lengths("b=500,500,320,240")


def boards(folder, camera, tilt):
    """Of 8 by 6 squares, each of side 1."""
    rng, pixels = np.random.default_rng(0), np.stack(np.mgrid[:480, :640][::-1], axis=-1).reshape(-1, 2)
    rays, squares = camera.rays(pixels.astype(float)), np.pad(np.indices((6, 8)).sum(axis=0) % 2, 1, constant_values=1)
    texture = cv2.GaussianBlur(np.kron(squares, np.full((40, 40), 255)).astype(np.uint8), (0, 0), 1)
    for at in range(10):
        turn, depth = cv2.Rodrigues(rng.uniform(-tilt, tilt, 3))[0], camera.fx / 32
        origin = np.r_[rng.uniform(-3, 3, 2), depth] - turn @ (5, 4, 0)
        on_board = rays @ np.linalg.inv(np.column_stack([turn[:, :2], origin])).T
        places = (40 * on_board[:, :2] / on_board[:, 2:] - 0.5).reshape(480, 640, 2).astype(np.float32)
        grey = cv2.remap(texture, places, None, cv2.INTER_LINEAR, borderValue=200)
        write(folder / f"{at}.png", encode_png(np.dstack([grey] * 3)))
    return folder


@pytest.mark.parametrize("fisheye", [False, True])
def test_a_chessboard_gives_the_lens(cli, tmp_path, fisheye):
    camera = Camera(*(300, 300) if fisheye else (520, 520), 325, 236).with_lens([-0.05, 0.01, 0, 0], fisheye)
    folder, out = boards(tmp_path / "board", camera, 0.5), tmp_path / "lens.yaml"
    code, _, err = cli("calibrate", folder, "--chessboard", "7x5", "--out", out, *["--fisheye"] * fisheye)
    assert code == 0, err
    found, rays = handspan.load_calibration(out).camera, np.array([[0.3, 0.2, 1], [-0.3, 0.1, 1]])
    assert found.fisheye == fisheye
    assert found.project(rays) == pytest.approx(camera.project(rays), abs=3)


def test_a_board_that_is_never_tilted_or_is_miscounted_is_refused(refused, tmp_path):
    folder, out = boards(tmp_path / "board", Camera(520, 520, 320, 240), 0.0), tmp_path / "lens.toml"
    assert "tilt it" in refused("calibrate", folder, "--chessboard", "7x5", "--out", out).lower()
    assert "Count the corners" in refused("calibrate", folder, "--chessboard", "8x6", "--out", out)
    assert "is not a rig" in refused("calibrate", folder, "--out", out)
    assert not out.exists()
