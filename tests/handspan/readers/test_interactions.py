"""The datasets of hands that hold things, or each other, on trees in the publishers' layouts."""

import json

import numpy as np
import pytest

import trees
from handcore.errors import InputError
from handcore.skeleton import known
from handdata.items import Item
from handspan.readers import dexycb, hint
from helpers import ingested, right_hand, samples_of, store, write


def listed(items):
    return [item.sample for item in items if isinstance(item, Item)]


def test_interacting_hands_are_two_rows_and_each_needs_only_its_own_wrist(tmp_path, cli, refused):
    trees.interhand(tmp_path / "ih", "train", [6, 12], hand_type="interacting")
    trees.interhand(tmp_path / "ih", "val", [6], hand_type="interacting", invalid=(0,))  # the right hand's
    root = trees.interhand(tmp_path / "ih", "test", [6])
    dataset = ingested("interhand", root)
    assert (dataset.manifest.counts, dataset.manifest.skipped) == (
        {"train": 4, "val": 1, "test": 1},
        {"invalid wrist": 1},
    )
    samples = samples_of(dataset)
    hands = [trees.left_hand(0), trees.left_hand(1), right_hand(0), right_hand(1), trees.left_hand(0), right_hand(0)]
    np.testing.assert_allclose([sample.joints_mm for sample in samples], hands, atol=1e-3)
    assert [sample.columns["hand_type"] for sample in samples] == [*5 * ["interacting"], "single"]
    assert samples[1].continues_track(samples[0])

    single = json.loads(cli("ingest", "interhand", root, "--name", "one", "--subset", "Single", "--json")[1])
    assert (single["rows"], single["skipped"]) == (1, {"interacting hands": 3})
    assert "Did you mean 'single'?" in refused("ingest", "interhand", root, "--name", "x", "--subset", "singel")
    assert "It has none." in refused("ingest", "rhd", root, "--name", "x", "--subset", "single")
    assert "x" not in store().names()


def test_dexycb_is_in_millimetres_and_skips_frames_with_no_hand_or_a_cut_file(tmp_path, cli):
    root = trees.dexycb(tmp_path / "all/dex-ycb", 1, 1, "left", frames=3)
    cut = next(root.rglob("labels_000003.npz"))
    write(cut, cut.read_bytes()[:100])
    dataset = ingested("dexycb", root.parent)
    assert dataset.manifest.skipped == {"no labelled hand in view": 1, "bad label": 1}
    first, second = samples_of(dataset)
    np.testing.assert_allclose(second.joints_mm, trees.left_hand(2), atol=1e-3)
    np.testing.assert_allclose(second.joints_px, trees.project(trees.left_hand(2)), atol=1e-2)
    np.testing.assert_allclose(first.world_to_camera, np.c_[trees.TURN, -trees.TURN @ trees.PLACE_MM], atol=1e-3)
    assert (first.side, first.columns, second.continues_track(first)) == ("left", {"object": "11"}, True)
    assert cli("data", "check", "data")[0] == 0
    (root / "calibration").rename(root / "elsewhere")
    with pytest.raises(InputError, match="no calibration/"):
        ingested("dexycb", root)


def test_dexycbs_four_setups_split_as_the_publishers_do(tmp_path, capfd):
    for subject in (2, 7, 9):
        trees.dexycb(tmp_path, subject, 100, cameras=trees.DEXYCB_CAMERAS, labelled=(3, 19, 35))

    def held_out(setup, key):
        samples = listed(dexycb.read(tmp_path, setup))
        assert len({(sample.group, sample.split) for sample in samples}) == len({sample.group for sample in samples})
        return {(key(sample), sample.split) for sample in samples if sample.split != "train"}

    def take(sample):
        return int(sample.subject[-2:]), int(sample.capture[-6:]) - 141754

    assert held_out("s0", take) == {((2, 19), "val"), ((7, 19), "test"), ((9, 19), "test")}
    assert held_out("s1", lambda sample: take(sample)[0]) == {(7, "val"), (9, "test")}
    assert held_out("s2", lambda sample: sample.camera_name) == {("932122061900", "val"), ("932122062010", "test")}
    assert held_out("s3", lambda sample: take(sample)[1]) == {(19, "val"), (35, "test")}

    (tmp_path / "20200709-subject-09/20200709_141754").rename(tmp_path / "gone")  # every later place would shift
    assert held_out("s0", take) == {((2, 19), "val"), ((7, 19), "test")}
    assert "has 99 of its 100 sequences" in capfd.readouterr().err


def test_hint_takes_side_and_video_from_names_and_leaves_out_joints_that_were_not_placed(tmp_path):
    root, clip = tmp_path / "HInt_annotation_partial", "4921fa23-9b0a_f542d79c-fe7b"
    trees.hint(root, "TEST_newdays_img/ND__xGfgKCYT7A_frame005751_l", absent=range(8), hidden=range(8, 15))
    trees.hint(root, "TRAIN_epick_img/EK_0064_P03_10_frame_0000000249_r", hidden=[4])
    trees.hint(root, f"VAL_ego4d_img/{clip}_8162_pre_30_r")
    trees.hint(root, f"VAL_ego4d_img/{clip}_8192_pre_frame_r", with_picture=False)
    trees.hint(root, f"VAL_ego4d_seq/{clip}_8177_pre_15_l")
    dataset = ingested("hint", tmp_path)
    assert dataset.manifest.skipped == {"missing picture": 1}
    samples = samples_of(dataset)
    assert [(one.split, one.group, one.side, one.columns["occlusion"]) for one in samples] == [
        ("train", "hint/epick/P03_10", "right", "some"),
        ("val", "hint/ego4d/4921fa23-9b0a", "right", "none"),
        ("test", "hint/newdays/_xGfgKCYT7A", "left", "most"),
    ]
    np.testing.assert_allclose(samples[0].joints_px, trees.project(right_hand()), atol=1e-3)
    assert np.flatnonzero(known(samples[2].joints_px)).tolist() == [*range(8, 21)]
    assert (samples[2].box_px.tolist(), samples[2].labeller) == ([200, 100, 450, 380], "people")
    assert [sample.side for sample in listed(hint.read(root, "ego4d-seq"))] == ["left"]


def test_assemblyhands_follows_its_moving_camera_and_takes_the_hands_in_view(tmp_path, cli):
    trees.assemblyhands(tmp_path / "a", "train", [4, 2, 6], unseen=[(2, "left"), (6, "left")], invalid=(4,))
    trees.assemblyhands(tmp_path / "a", "val", [1], invalid=range(12))
    trees.assemblyhands(tmp_path / "a", "demo", [1])
    dataset = ingested("assemblyhands", trees.assemblyhands(tmp_path / "a", "test", [1], labelled=False))
    assert dataset.manifest.skipped == {"under 10 valid joints": 2, "missing labels": 2}
    samples = samples_of(dataset)
    assert [(one.side, one.frame) for one in samples] == [("left", 4), ("right", 2), ("right", 4), ("right", 6)]
    for sample, hand in zip(samples, [trees.left_hand(4), *map(right_hand, (2, 4, 6))], strict=True):
        hand[4] = np.nan
        np.testing.assert_allclose(sample.joints_mm, hand, atol=1e-3)
        np.testing.assert_allclose(sample.joints_px, trees.project(hand), atol=1e-2)
    assert (samples[2].continues_track(samples[1]), samples[0].subject) == (True, "assemblyhands/9081")
    assert cli("data", "check", "data")[0] == 0
    assert ingested("assemblyhands", trees.assemblyhands(tmp_path / "b", "demo", [1])).manifest.counts == {"val": 2}
