"""Stored rows to training batches: clips, sides and augmentation."""

import numpy as np
import pytest

from handcore.crop import CropSettings, upright_deg
from handcore.skeleton import side_of
from handdata import photometric
from handdata.batches import Augmentation, clip_at, make_batch
from handdata.rendering.scene import Scene
from handspan.readers import synthetic
from helpers import ingest_here, rows_of

CROP = CropSettings(64, 1.25)


def batch_of(rows, crop=CROP, **how):
    return make_batch([[row] for row in rows], crop, Augmentation(**how), np.random.default_rng(0))


def test_a_hand_shown_the_wrong_way_round_keeps_only_its_2d_labels(hands):
    batch = batch_of(rows_of(hands)[:16], wrong_side=0.5)
    wrong = ~batch["is_right"]
    assert wrong.any()
    assert batch["valid_2d_any_side"].all()
    assert batch["joints_px"][wrong].all()
    assert not (batch["valid_2d"][wrong].any() or batch["valid_3d"][wrong].any())


def test_a_refitted_crop_is_as_tight_at_any_rotation_as_at_inference(hands):
    joints_px = batch_of(rows_of(hands)[:24], rotation_deg=180, refit=True, scale=0, shift=0)["joints_px"][:, 0]
    low, high = joints_px.min(axis=1), joints_px.max(axis=1)
    assert (high - low).max(axis=1) == pytest.approx(64 / CROP.margin, rel=0.08)
    assert (low + high) / 2 == pytest.approx(31.5, abs=1.5)


def test_an_upright_model_trains_mostly_on_hands_that_point_up(hands):
    for upright, least, most in ((True, 0.6, 0.95), (False, 0, 0.35)):
        joints_px = batch_of(rows_of(hands), CropSettings(64, 1.25, upright), rotation_deg=180)["joints_px"][:, 0]
        rolls = np.array([upright_deg(one) for one in joints_px])
        assert least < (np.cos(np.radians(rolls)) > np.cos(np.radians(30))).mean() < most


def test_only_a_white_ground_is_replaced():
    studio = np.full((64, 64, 3), 252, np.uint8)
    studio[20:44, 20:44] = (200, 150, 120)
    changed = photometric.with_backdrop(studio, np.random.default_rng(0)) != studio
    assert (photometric.on_white(studio), photometric.on_white(Scene(1).render())) == (True, False)
    assert not changed[22:42, 22:42].any()
    assert changed[:18].mean() > 0.9


def test_a_clip_is_consecutive_frames_under_one_augmentation():
    run = rows_of(ingest_here(synthetic.read(5, clip_share=1), synthetic.ORIGIN))

    def frames(index, count):
        return [row.sample.frame for row in clip_at(run, index, count)]

    assert (frames(1, 3), frames(4, 3), frames(2, 7)) == ([1, 2, 3], [2, 3, 4], [0, 1, 2, 3, 4, 4, 4])
    for shake in (0, 0.15):
        how = Augmentation(frames=2, shake=shake, motion_blur=1)
        crops = make_batch([[row, row] for row in run], CROP, how, np.random.default_rng(0))["crops"]
        assert np.array_equal(crops[:, 0], crops[:, 1]) == (shake == 0)


def test_networks_see_right_hands_and_wrong_way_rows_carry_no_pose(hands):
    batch = batch_of(rows_of(hands), wrong_side=0.3)
    right = batch["is_right"]
    assert 0.5 < right.mean() < 0.9
    assert {side_of(joints) for joints in batch["joints_mm"][right]} <= {"right", "unknown"}
    assert not batch["valid_3d"][~right].any()
    assert not batch["valid_2d"][~right].any()
    mirrored = np.linalg.det(batch["axes"][:, 0]) < 0
    assert np.array_equal(mirrored, np.array([row.sample.side == "left" for row in rows_of(hands)]) == right[:, 0])
