"""The fitted hand, against the rig that posed it."""

import pickle
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import handspan
import puppets
from handcore.angles import ANGLE_NAMES, AT_REST, LIMITS
from handcore.camera import Camera
from handcore.filters import Smoothing
from handcore.kinematics import Fitter
from handcore.rig import Rig, mean_rig
from handcore.rotations import quaternions_of
from handcore.skeleton import MIRROR, bone_lengths, lengths_of
from handcore.smoothing import PoseSmoother
from handcore.solver import Target
from handdata.rendering.poses import random_pose
from handdata.rendering.scene import Scene
from helpers import hand_of, right_hand

SEEDS, SIDES = st.integers(0, 2**32), st.sampled_from(["left", "right"])
AHEAD = np.array([0, 0, 500])


def posed(seed, side, scale=1.0):
    rng = np.random.default_rng(seed)
    rig, turn = Rig.random(rng), Rotation.random(random_state=rng).as_matrix()
    pose = random_pose(rng, rig)[0]
    joints, vertices = (scale * one * (MIRROR if side == "left" else 1) @ turn.T + AHEAD for one in rig.posed(pose))
    return hand_of(joints, side), pose, turn, vertices


def angles(hand):
    return np.array(list(hand.angles_deg.values()))


def turn_deg(one, other):
    return np.degrees(Rotation.from_matrix(one.T @ other).magnitude())


def tracked(hands, smoothing=None, rate=30):
    fitter = Fitter(smoothing)
    return [hand.fitted_by(fitter, hand, at / rate) for at, hand in enumerate(hands)]


def assert_possible(hand):
    for name, (least, most) in handspan.ANGLE_LIMITS_DEG.items():
        assert least - 1e-9 <= hand.angles_deg[name] <= most + 1e-9, name
    assert np.linalg.det(hand.wrist_rotation) == pytest.approx(1)


@given(SEEDS, SIDES, st.sampled_from([0.6, 1.0]))
def test_the_angles_and_rotation_that_posed_a_hand_are_recovered(seed, side, scale):
    hand, pose, turn, _ = posed(seed, side, scale)
    errors = np.abs(angles(hand) - pose[:20] - AT_REST)
    assert errors.mean() < 3.5, dict(zip(ANGLE_NAMES, errors.round(1), strict=True))
    assert turn_deg(turn, hand.wrist_rotation) < 5
    assert lengths_of(hand.fitted_joints_mm - hand.joints_mm).mean() < 3
    assert not hand.poor_fit
    np.testing.assert_allclose(Rotation.from_quat(hand.wrist_quaternion).as_matrix(), hand.wrist_rotation, atol=1e-6)


def test_rendered_poses_are_within_the_limits():
    rng = np.random.default_rng(0)
    poses = np.array([random_pose(rng)[0][:20] for _ in range(300)])
    assert ((poses >= LIMITS[0]) & (poses <= LIMITS[1])).all()


@given(SEEDS, SIDES, st.sampled_from([0, 40, 4000]))
def test_joints_that_no_hand_has_give_a_possible_hand_and_a_poor_fit(seed, side, spread_mm):
    joints_mm = np.random.default_rng(seed).normal(0, spread_mm, (21, 3))
    hand = hand_of(joints_mm - joints_mm[0] + (0, 0, 1e5), side)
    assert_possible(hand)
    assert hand.poor_fit
    assert np.isfinite(hand.mesh().vertices_mm).all()


def test_fitting_brings_noisy_joints_nearer_the_truth_and_ignores_one_that_is_in_doubt():
    rng, before, after = np.random.default_rng(0), [], []
    for seed in range(30):
        truth = posed(seed, "right")[0]
        noisy = hand_of(
            truth.joints_mm + AHEAD + rng.normal(0, 4, (21, 3)), "right", expected_error_mm=np.full(21, 9.0)
        )
        before.append(lengths_of(noisy.joints_mm - truth.joints_mm).mean())
        after.append(lengths_of(noisy.fitted_joints_mm - truth.joints_mm).mean())
    assert np.mean(after) < 0.92 * np.mean(before)

    wrong = replace(truth, joints_mm=truth.joints_mm + 35 * (np.arange(21) == 10)[:, None])
    doubted = replace(wrong, expected_error_mm=np.where(np.arange(21) == 10, 80.0, 5.0))
    assert np.abs(angles(doubted) - angles(truth)).max() < 0.4 * np.abs(angles(wrong) - angles(truth)).max()


@given(SEEDS)
def test_quaternions_are_scipys(seed):
    rng = np.random.default_rng(seed)
    turns = Rotation.concatenate([Rotation.random(5, random_state=rng), Rotation.from_rotvec(np.pi * np.eye(3))])
    assert np.abs(np.vecdot(quaternions_of(turns.as_matrix()), turns.as_quat())) == pytest.approx(1)


def test_a_track_that_flips_turns_at_a_wrists_pace_and_says_so():
    joints_mm = right_hand() - right_hand()[0]
    turns = [Rotation.from_euler("y", 172 * (at >= 5) + 4 * at, degrees=True).as_matrix() for at in range(90)]
    hands = tracked([hand_of(joints_mm @ turn.T + AHEAD, "right") for turn in turns], Smoothing())
    for hand in hands:
        assert_possible(hand)
    assert max(turn_deg(a.wrist_rotation, b.wrist_rotation) for a, b in pairwise(hands)) < 25.01
    assert min(a.wrist_quaternion @ b.wrist_quaternion for a, b in pairwise(hands)) > 0.9
    assert [hands[at].poor_fit for at in (4, 5, 20)] == [False, True, False]
    assert turn_deg(hands[-1].wrist_rotation, replace(hands[-1]).wrist_rotation) < 4  # a frame's turn


def test_a_track_has_one_shape_and_steadier_angles_than_its_frames():
    rng = np.random.default_rng(0)
    frames = [hand_of(right_hand() + rng.normal(0, 3, (21, 3)), "right") for _ in range(90)]
    hands = tracked(frames, Smoothing())

    def spreads(some):
        return [np.std([f(hand) for hand in some][60:], axis=0).mean() for f in (angles, lengths)]

    def lengths(hand):
        return bone_lengths(hand.fitted_joints_mm)

    assert (np.divide(spreads(hands), spreads(frames)) < (0.75, 0.1)).all()


def test_contact_holds_through_jitter_and_names_one_finger():
    rng, rig = np.random.default_rng(1), mean_rig()
    pinches = (pose for pose, kind in iter(lambda: random_pose(rng), None) if kind == "pinch")
    for finger, tip in (("index", 8), ("middle", 12), ("ring", 16), ("little", 20)):
        closed = next(p for p in pinches if lengths_of(np.subtract(*rig.posed_joints(p)[[4, tip]])) < 13)
        opened = np.r_[10, 58, np.zeros(20)]
        way = np.sin(np.linspace(0, np.pi, 120))[:, None] ** 0.5
        joints = rig.posed_joints(opened + way * (closed - opened)) + AHEAD + rng.normal(0, 2, (120, 21, 3))
        hands = tracked([hand_of(one, "right") for one in joints], Smoothing())
        flags = np.array([hand.contact[finger] for hand in hands])
        assert (np.diff(flags).sum(), flags[60], flags[0]) == (2, True, False)
        assert sum(sum(hand.contact.values()) for hand in hands) == flags.sum()
        assert hands[60].pinch_mm[finger] < 18


def test_a_tracker_fits_only_what_is_asked_for_in_any_order(monkeypatch):
    solved, original = [], Target.solved
    monkeypatch.setattr(Target, "solved", lambda *given: solved.append(1) or original(*given))
    tracker = puppets.predictor().tracker()
    hands = [tracker.update(puppets.frame((puppets.RED, 100 + at, 120)))[0] for at in range(8)]
    assert not solved
    last, first, copy = angles(hands[-1]), angles(hands[0]), pickle.loads(pickle.dumps(hands[3]))
    hands[-1].to_json()
    assert len(solved) == 2
    np.testing.assert_allclose([first, angles(copy)], [last, last], atol=3)


@given(SEEDS, SIDES)
def test_the_mesh_is_closed_faces_outwards_and_lies_on_the_hand(seed, side):
    hand, _, _, skin_mm = posed(seed, side)
    vertices_mm, faces = hand.mesh()
    edges = Counter(map(tuple, np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2).tolist()))
    assert all(count == edges[end, start] == 1 for (start, end), count in edges.items())
    assert 200e3 < np.linalg.det((vertices_mm - hand.wrist_mm)[faces]).sum() / 6 < 750e3  # cubic millimetres
    assert lengths_of(vertices_mm[::20, None] - skin_mm).min(axis=1).mean() < 3


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_drawn_mesh_covers_the_rendered_hand(mirrored):
    scene = Scene(5, without=["objects", "clothes"])
    joints_mm, cover = scene.joints_mm(), scene.cut_out(0)[1] > 0
    hand = replace(hand_of(joints_mm, scene.side), joints_px=scene.camera.project(joints_mm))
    drawn = handspan.draw(np.zeros((224, 224, 3), np.uint8), [hand.unmirrored() if mirrored else hand], mesh=True)
    shown = drawn.max(axis=2) > 20
    assert shown.sum() > 3000
    assert cover[shown].mean() > 0.85


def wrist_depths(joints_mm, sizes):
    """As smoothed, where a network sees each frame's hand at these multiples of its size."""
    camera, smoother, depths = Camera(500, 500, 320, 240), PoseSmoother(Smoothing()), []
    for joints, size in zip(joints_mm, sizes, strict=True):
        hand = hand_of(joints, "right")
        seen = replace(hand, joints_px=(hand.joints_px - hand.joints_px[0]) / size + hand.joints_px[0])
        depths.append(smoother(seen, camera, 1 / 30).wrist_mm[2])
    return np.array(depths)


def test_a_wrist_keeps_its_depth_while_the_fingers_move_and_follows_a_push_at_once():
    curl = (1 - np.cos(np.arange(90) / 5)) / 2
    joints_mm = mean_rig().posed_joints(np.outer(curl, np.r_[0, 0, 0, 0, np.tile([0, 70, 90, 55], 4), 0, 0])) + AHEAD
    assert np.ptp(wrist_depths(joints_mm, 1 + 0.08 * curl)) < 20  # of 40 mm
    for speed_mm in (1.5, 10):  # a frame
        pushed = joints_mm[0] + np.outer(np.arange(45) * speed_mm, (0, 0, 1))[:, None]
        assert np.abs(wrist_depths(pushed, np.ones(45)) - pushed[:, 0, 2]).max() < 1.5 * speed_mm + 1
