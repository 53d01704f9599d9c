"""Rendered hands, and `ingest synthetic`."""

import json
from collections import Counter

import cv2
import numpy as np
import pytest

from handcore.rig import mean_rig
from handcore.skeleton import bone_lengths, side_of
from handdata.rendering.poses import KINDS, random_pose
from handdata.rendering.scene import INGREDIENTS, Scene
from handspan.config.recipe import DEMO_ROWS
from handspan.readers import synthetic
from handspan.store.ingest import carve
from helpers import picture, rows_of, store, write


def test_rendered_hands_are_seeded_varied_and_show_their_side():
    scenes = [Scene(7, index) for index in range(60)]
    assert np.array_equal(scenes[0].render(), Scene(7, 0).render())
    assert not np.array_equal(scenes[0].render(), Scene(8, 0).render())
    assert {scene.side for scene in scenes} == {"left", "right"}
    shown = [(side_of(scene.joints_mm()), scene.side) for scene in scenes]
    assert all(side in (true, "unknown") for side, true in shown)
    assert sum(side == true for side, true in shown) >= 48
    assert np.std([bone_lengths(scene.joints_mm()).sum() for scene in scenes]) > 15


@pytest.mark.parametrize("key", range(4))
def test_rendered_labels_lie_on_the_rendered_hand(key, monkeypatch):
    scene, pictures = Scene(key), []
    for value in (0, 255):
        monkeypatch.setattr(
            "handdata.rendering.scene.background", lambda _, n, v=value: np.full((n, n, 3), v, np.uint8)
        )
        pictures.append(scene.render().astype(int))
    covered = np.abs(pictures[0] - pictures[1]).max(axis=2) < 200
    x, y = scene.camera.project(scene.joints_mm()).round().astype(int).T
    assert cv2.dilate(covered.astype(np.uint8), np.ones((3, 3)))[y, x].all()  # fingertips lie on the outline
    assert covered.mean() < 0.4


def test_clips_move_smoothly_with_rigid_bones():
    joints = np.array([Scene(1).joints_mm(frame) for frame in range(60)])
    assert np.ptp(bone_lengths(joints), axis=0).max() < 1e-3
    speed, acceleration = (np.linalg.norm(np.diff(joints, n, axis=0), axis=-1).mean() for n in (1, 2))
    assert speed > 0.5
    assert acceleration < speed / 2
    moves = np.linalg.norm(np.diff(joints, axis=0), axis=-1).mean(axis=1)
    assert (moves == 0).mean() > 0.25  # rests
    assert moves.max() > 4


def test_poses_keep_to_anatomy_and_to_their_kind():
    rng = np.random.default_rng(0)
    poses, kinds = map(np.array, zip(*(random_pose(rng) for _ in range(400)), strict=True))
    flexion, joints = poses[:, 4:20].reshape(-1, 4, 4)[..., 1:], mean_rig().posed_joints(poses)
    assert set(kinds) == set(KINDS)
    assert (flexion >= (-25, -5, -8)).all()
    assert (flexion <= (90, 108, 80)).all()
    gaps = np.linalg.norm(joints[:, 8::4] - joints[:, 4:5], axis=-1).min(axis=1)
    assert np.median(gaps[kinds == "pinch"]) < 25 < np.median(gaps[kinds == "relaxed"])
    reach = np.linalg.norm(joints[:, 12], axis=-1)
    assert reach[kinds == "fist"].max() < 100 < np.median(reach[kinds == "relaxed"])


@pytest.mark.parametrize("ingredient", INGREDIENTS)
def test_leaving_out_an_ingredient_changes_pictures_and_no_label(ingredient):
    pairs = [(Scene(1, key), Scene(1, key, without=[ingredient])) for key in range(60)]
    assert all(np.array_equal(whole.joints_mm(), plain.joints_mm()) for whole, plain in pairs)
    assert any(not np.array_equal(whole.render(), plain.render()) for whole, plain in pairs)


@pytest.mark.parametrize(("share", "frames"), [(0, 32), (0.1, 32), (0.5, 5), (1, 96)])
def test_clips_take_their_share_of_the_rows(share, frames):
    tracks = Counter(item.sample.track for item in synthetic.read(9600, 0, share, frames))
    assert tracks.pop(None, 0) == pytest.approx(9600 * (1 - share), abs=frames)
    assert set(tracks.values()) <= {frames}


def test_hands_are_drawn_over_the_users_photos_and_a_bad_one_is_named(cli, tmp_path):
    picture(tmp_path / "rooms/White wall.PNG", value=255)
    write(tmp_path / "rooms/broken.jpg", b"junk")
    options = ("--rows", 24, "--clip-share", 0, "--backgrounds", tmp_path / "rooms", "--without", "Objects, clothes")
    code, out, err = cli("ingest", "synthetic", "--name", "mine", *options, "--json")
    rows = rows_of(store().open("mine"))
    assert code == 0
    assert json.loads(out)["skipped"] == {"unreadable picture": 24 - len(rows)}
    assert "broken.jpg" in err
    plain = [np.ptp(np.percentile(row.image()[..., 1], (40, 60))) < 12 for row in rows]
    assert np.mean(plain) > 0.5
    assert "unstated" in store().open("mine").manifest.origin.licence
    code, _, err = cli("ingest", "synthetic", "--name", "mine", "--without", "object")
    assert (code, "Did you mean 'objects'" in err) == (2, True)


def test_the_demos_validation_split_has_clips():
    samples = [item.sample for item in synthetic.read_for_a_run(DEMO_ROWS)]
    assert carve({sample.group for sample in samples}) & {sample.track for sample in samples}
