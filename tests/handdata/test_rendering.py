"""Rendered hands, and `ingest synthetic`."""

import json
import pickle
from collections import Counter
from functools import partial

import cv2
import numpy as np
import pytest

from handcore.images import decode
from handcore.rig import Rig, mean_rig
from handcore.skeleton import bone_lengths, hand_length_of, side_of
from handdata.rendering import staging
from handdata.rendering.grasps import Grasp
from handdata.rendering.objects import OBJECTS
from handdata.rendering.poses import KINDS, random_pose
from handdata.rendering.scene import INGREDIENTS, SIZE, STAGINGS, Scene
from handspan.config.recipe import DEMO_ROWS
from handspan.readers import synthetic
from handspan.store.splits import carve
from helpers import picture, rows_of, store, write

BLUE = np.full((300, 400, 3), (0, 0, 255), np.uint8)


@pytest.fixture(scope="module")
def scenes():
    return [Scene(3, key) for key in range(500)]


@pytest.fixture(scope="module")
def posed():
    """Kinds of pose, and their joints on hands of every shape."""
    rng = np.random.default_rng(0)
    rigs = [Rig.random(rng) for _ in range(600)]
    poses = [(rig, *random_pose(rng, rig)) for rig in rigs]
    return np.array([kind for _, _, kind in poses]), np.array([rig.posed_joints(pose) for rig, pose, _ in poses])


def pixels_of(scene):
    return scene.camera.project(scene.joints_mm()).round().astype(int)


def test_rendered_hands_are_seeded_varied_and_show_their_side():
    scenes = [Scene(7, index) for index in range(60)]
    assert np.array_equal(scenes[0].render(), Scene(7, 0).render())
    assert not np.array_equal(scenes[0].render(), Scene(8, 0).render())
    assert {scene.side for scene in scenes} == {"left", "right"}
    shown = [(side_of(scene.joints_mm()), scene.side) for scene in scenes]
    assert all(side in (true, "unknown") for side, true in shown)
    assert sum(side == true for side, true in shown) >= 48
    assert np.std([bone_lengths(scene.joints_mm()).sum() for scene in scenes]) > 15


@pytest.mark.parametrize("staged", [(), ("first-person",)])
@pytest.mark.parametrize("key", range(6))
def test_rendered_labels_lie_on_the_rendered_hand(key, staged):
    scene = Scene(key, without=["objects"], staged=staged)
    black, white = (scene.render(0, np.full((64, 64, 3), value, np.uint8)).astype(int) for value in (0, 255))
    cover, (x, y) = scene.cut_out()[1] > 0, pixels_of(scene).T
    assert cover[y, x].all()
    assert cover.mean() < 0.45
    assert np.median((white - black)[cover]) < 0.6 * np.median((white - black)[~cover])


def test_hands_have_adults_sizes_and_proportions_that_vary(scenes):
    joints = np.array([scene.joints_mm() for scene in scenes])
    lengths = hand_length_of(joints)
    assert (lengths.mean(), lengths.std()) == pytest.approx((187, 11), abs=1.5)
    assert 149.9 < lengths.min() < lengths.max() < 220.1
    palms = np.linalg.norm(joints[:, 9] - joints[:, 0], axis=-1) / lengths
    assert 0.43 < np.quantile(palms, 0.05) < 0.49 < 0.53 < np.quantile(palms, 0.95) < 0.58


def test_every_finger_pinches_as_often_and_some_only_nearly(posed):
    kinds, joints = posed
    pinches = joints[kinds == "pinch"]
    gaps = np.linalg.norm(pinches[:, 8::4] - pinches[:, 4:5], axis=-1)
    touching = (gaps > 8) & (gaps < 18)
    assert touching.mean(axis=0) == pytest.approx([0.2] * 4, abs=0.08)
    assert 0.1 < (gaps.min(axis=1) > 19).mean() < 0.35
    assert gaps.min(axis=1).max() < 50
    assert np.median(gaps[touching[:, 3], 0]) > 60  # the forefinger stays free of the little finger's pinch


def test_digits_seldom_go_through_each_other(posed):
    digits = posed[1][:, 1:].reshape(-1, 5, 4, 3)[:, :, 1:]
    points = np.concatenate([digits, (digits[:, :, 1:] + digits[:, :, :-1]) / 2], axis=2)
    apart = np.linalg.norm(points[:, :, None, :, None] - points[:, None, :, None], axis=-1).min(axis=(3, 4))
    assert (apart[:, *np.triu_indices(5, 1)].min(axis=1) < 8).mean() < 0.02


def test_fingers_and_thumb_touch_what_they_hold_and_stay_out_of_it():
    rng, gaps, kinds = np.random.default_rng(0), [], set()
    for _ in range(120):
        grasp = Grasp.random(rng, rig := Rig.random(rng))
        gaps.append(grasp.distance_mm(rig.posed_joints(grasp.pose)))
        kinds.add(grasp.solid.kind)
    gaps = np.array(gaps)
    assert kinds == set(OBJECTS)
    assert (gaps.min(axis=1) > 3).mean() > 0.95
    assert (gaps[:, 4] < 13).mean() > 0.8
    assert (gaps[:, 8::4].min(axis=1) < 13).mean() > 0.95


def test_held_objects_hide_some_joints_and_not_most(scenes):
    hidden = []
    for key in range(60):
        whole, bare = (Scene(3, key, without=["shading", *more]).render().astype(int) for more in ([], ["objects"]))
        x, y = pixels_of(scenes[key]).T
        if (whole != bare).any():
            hidden.append((np.abs(whole - bare)[y, x].max(axis=1) > 25).mean())
    assert 8 <= len(hidden) <= 24
    assert 0.08 < np.mean(hidden) < 0.45


def test_skin_is_as_often_dark_as_light_and_a_few_hands_are_gloved(scenes):
    tones = np.array([scene.skin_tone for scene in scenes])
    assert np.histogram(tones, 4, (0, 1))[0] == pytest.approx([125] * 4, abs=30)
    assert np.mean([scene.gloved for scene in scenes]) == pytest.approx(0.06, abs=0.03)
    bare = [Scene(3, key, without=["gloves", "objects", "clothes"]) for key in range(30)]
    brightness = [image[cover > 0].mean() for image, cover in (scene.cut_out() for scene in bare)]
    assert np.mean(brightness, where=tones[:30] > 0.6) > 1.3 * np.mean(brightness, where=tones[:30] < 0.4)


def test_in_first_person_the_hand_is_near_and_reaches_up_away_and_inwards():
    own = [Scene(key, staged=["first-person"]) for key in range(100)]
    joints = np.array([scene.joints_mm() * (-1 if scene.side == "left" else 1, 1, 1) for scene in own])
    assert 200 < np.linalg.norm(joints[:, 9], axis=-1).min() < np.linalg.norm(joints[:, 9], axis=-1).max() < 550
    along = joints[:, 9] - joints[:, 0]
    assert (np.mean(along * (-1, -1, 1) > 0, axis=0) > 0.7).all()
    palm = np.cross(joints[:, 5] - joints[:, 17], along)
    assert ((palm * joints[:, 9]).sum(axis=1) > 0).mean() > 0.55  # it faces away


def test_an_edge_cuts_off_a_lesser_part_of_the_hand():
    for key in range(20):
        cut, whole = Scene(key, staged=["edge"]), Scene(key)
        assert np.array_equal(cut.joints_mm(), whole.joints_mm())
        assert 1 <= (np.abs(cut.camera.project(cut.joints_mm()) - (SIZE - 1) / 2) > SIZE / 2).any(axis=1).sum() <= 10


def test_a_second_hand_shows_and_leaves_most_of_the_first_in_view():
    hidden, added = [], []
    for key in range(24):
        both, alone = (Scene(key, without=["shading"], staged=staged) for staged in (["second-hand"], []))
        (two, cover), (one, own_cover), (x, y) = both.cut_out(), alone.cut_out(), pixels_of(alone).T
        assert np.array_equal(both.joints_mm(), alone.joints_mm())
        hidden.append((np.abs(two.astype(int) - one)[y, x].max(axis=1) > 8).mean())
        added.append((cover > own_cover).mean())
    assert np.median(added) > 0.05
    assert 0.1 < max(hidden) < 0.5


def test_two_hands_do_not_go_through_each_other(scenes):
    rng, gaps = np.random.default_rng(0), []
    for one, other in zip(scenes[:50], scenes[50:100], strict=True):
        first, second = one.joints_mm(), other.joints_mm()
        gaps.append(np.linalg.norm(first[:, None] - second - staging.beside(first, second, rng), axis=-1).min())
    assert 14 < min(gaps) < np.median(gaps) < 45


def test_rows_with_a_second_hand_are_marked_and_are_never_in_clips():
    samples = [item.sample for item in synthetic.read(2000, clip_share=0.5, clip_frames=4)]
    marked = [sample for sample in samples if sample.source.endswith(synthetic.OTHER_HAND)]
    assert len(marked) == pytest.approx(150, abs=40)
    assert not any(sample.track for sample in marked)
    for item, alone in zip(*(synthetic.read(20, 0, 0, without=out) for out in ([], ["second-hand"])), strict=True):
        assert not alone.sample.source.endswith(synthetic.OTHER_HAND)
        differs = item.picture(item.sample) != alone.picture(alone.sample)
        assert differs == item.sample.source.endswith(synthetic.OTHER_HAND)


def counted(path, pixels):
    with path.open("a") as file:
        file.write("x")
    return pixels


def test_photos_and_faces_take_their_shares_and_are_decoded_once(tmp_path):
    portrait = np.full((200, 200, 3), 210, np.uint8)
    cv2.circle(portrait, (100, 100), 55, (150, 110, 90), -1)

    def pictures(**photos):
        items = [pickle.loads(pickle.dumps(item)) for item in synthetic.read(50, clip_share=0, **photos)]
        return np.array([decode(item.picture(item.sample)) for item in items])

    plain = pictures()
    over = pictures(backgrounds=[partial(counted, tmp_path / "room", BLUE)])
    before = pictures(faces=[partial(counted, tmp_path / "face", portrait)])
    assert (over != plain).any(axis=(1, 2, 3)).mean() == pytest.approx(0.7, abs=0.15)
    assert (before != plain).any(axis=(1, 2, 3)).mean() == pytest.approx(0.15, abs=0.1)
    assert (tmp_path / "room").read_text() == (tmp_path / "face").read_text() == "x"


def test_the_hand_takes_on_the_colour_of_the_room():
    blueness = []
    for key in range(12):
        (blue, cover), (red, _) = (Scene(key).cut_out(0, photo) for photo in (BLUE, BLUE[..., ::-1].copy()))
        blueness.append((blue.astype(int) - red)[cv2.erode(cover, np.ones((7, 7))) > 0].mean(axis=0) @ (-1, 0, 1))
    assert np.median(blueness) > 5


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


@pytest.mark.parametrize("ingredient", [name for name in INGREDIENTS if name not in STAGINGS])
def test_leaving_out_an_ingredient_changes_pictures_and_no_label(ingredient):
    pairs = [(Scene(1, key), Scene(1, key, without=[ingredient])) for key in range(60)]
    assert all(np.array_equal(whole.joints_mm(), plain.joints_mm()) for whole, plain in pairs)
    assert any(not np.array_equal(whole.render(), plain.render()) for whole, plain in pairs)


@pytest.mark.parametrize("name", STAGINGS)
def test_a_staging_is_there_only_when_asked_for_and_not_left_out(name):
    assert np.array_equal(Scene(2).render(), Scene(2, staged=[name], without=[name]).render())
    assert not np.array_equal(Scene(2).render(), Scene(2, staged=[name]).render())


@pytest.mark.parametrize(("share", "frames"), [(0, 32), (0.1, 32), (0.5, 5), (1, 96)])
def test_clips_take_their_share_of_the_rows(share, frames):
    tracks = Counter(item.sample.track for item in synthetic.read(9600, 0, share, frames))
    assert tracks.pop(None, 0) == pytest.approx(9600 * (1 - share), abs=frames)
    assert set(tracks.values()) <= {frames}


def test_hands_are_drawn_over_the_users_photos_and_a_bad_one_is_named(cli, refused, tmp_path):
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
    assert "Did you mean 'objects'" in refused("ingest", "synthetic", "--name", "mine", "--without", "object")


def test_the_demos_validation_split_has_clips():
    samples = [item.sample for item in synthetic.read_for_a_run(DEMO_ROWS)]
    assert carve({sample.group for sample in samples}) & {sample.track for sample in samples}
