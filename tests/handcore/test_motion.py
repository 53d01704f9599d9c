"""Rotations, angles and BVH files, against the rig that posed the hands."""

from contextlib import closing

import bvhio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handcore.angles import ANGLE_NAMES, angles_deg
from handcore.hand import Hand
from handcore.rig import SHAPE_DIRECTIONS, Rig
from handcore.skeleton import FINGERS, JOINT_NAMES
from handdata.rendering.poses import random_pose
from handdata.rendering.scene import Scene
from handspan.inference.bvh import BvhWriter

# The rig's thumb is bent by this much when its angles are zero.
THUMB_AT_REST = np.pad([0, 0, 10.4, 3.9], (0, 16))


def hand_of(joints_mm, side, track_id=1):
    return Hand(np.zeros((21, 2)), joints_mm - joints_mm[0], joints_mm[0], side, track_id=track_id)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from(["left", "right"]))
def test_the_angles_and_rotation_that_posed_a_hand_are_recovered(seed, side):
    rng = np.random.default_rng(seed)
    pose, rig = random_pose(rng)[0], Rig.shaped(rng.uniform(-0.7, 0.7, SHAPE_DIRECTIONS), 180)
    turn = Rotation.random(random_state=rng).as_matrix()
    hand = hand_of(rig.posed_joints(pose) * (-1 if side == "left" else 1, 1, 1) @ turn.T + (0, 0, 500), side)
    errors = np.abs(np.array(list(hand.angles_deg.values())) - pose[:20] - THUMB_AT_REST)
    assert errors.mean() < 2, dict(zip(ANGLE_NAMES, errors.round(1), strict=True))
    assert errors.max() < 8, dict(zip(ANGLE_NAMES, errors.round(1), strict=True))
    assert np.linalg.det(hand.wrist_rotation) == pytest.approx(1)
    assert np.degrees(Rotation.from_matrix(turn.T @ hand.wrist_rotation).magnitude()) < 5


def test_joints_that_all_coincide_give_numbers():
    assert np.isfinite(angles_deg(np.zeros((21, 3)), "left")).all()


def joints_read(path):
    """[frames, 21, 3] in the camera's frame, through a parser that is not ours."""
    root, frames = bvhio.readAsHierarchy(str(path)), []
    named = {joint.Name: joint for joint, _, _ in root.layout()}
    parsed = {joint.Name: joint for joint, _, _ in bvhio.readAsBvh(str(path)).Root.layout()}
    for frame in range(bvhio.readAsBvh(str(path)).FrameCount):
        root.loadPose(frame)
        points = {name: np.array(joint.PositionWorld) for name, joint in named.items()}
        for digit, finger in enumerate(FINGERS):
            last = JOINT_NAMES[3 + 4 * digit]  # the parser points a joint's up axis at its end site
            length = np.linalg.norm(np.array(parsed[last].EndSite))
            points[f"{finger}_tip"] = points[last] + length * np.array(named[last].UpWorld)
        frames.append([points[name] for name in JOINT_NAMES])
    return np.array(frames) * (10, -10, -10)


@pytest.mark.parametrize("number", range(4))
def test_a_bvh_file_gives_the_joints_back(number, tmp_path):
    scene = Scene(number)
    truth = np.array([scene.joints_mm(frame) for frame in range(0, 60, 3)])
    with closing(BvhWriter(tmp_path / "clip", 0.1)) as takes:
        for at, joints_mm in enumerate(truth):
            takes.add([hand_of(joints_mm, scene.side, 7)], 2 + at / 10)
    np.testing.assert_allclose(joints_read(tmp_path / f"clip.7-{scene.side}.bvh"), truth, atol=0.2)


def test_uneven_frames_and_gaps_are_resampled_and_one_frame_is_a_track(tmp_path):
    joints_mm, speed = Scene(0).joints_mm(), np.array([100, 0, 0])
    with closing(BvhWriter(tmp_path / "clip", 0.1)) as takes:
        for time_s in (0, 0.03, 0.17, 0.5):
            takes.add([hand_of(joints_mm + speed * time_s, "left")], time_s)
        takes.add([hand_of(joints_mm, "left", 2)], 0.5)
    wanted = [joints_mm + speed * at / 10 for at in range(6)]
    np.testing.assert_allclose(joints_read(tmp_path / "clip.1-left.bvh"), wanted, atol=0.2)
    np.testing.assert_allclose(joints_read(tmp_path / "clip.2-left.bvh"), [joints_mm], atol=0.2)
