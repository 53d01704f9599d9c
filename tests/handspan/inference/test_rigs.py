"""`handspan predict` on a rendered rig, with the built-in model."""

import csv
import json

import numpy as np
import pytest

import handspan
from handcore.multiview import RigTracker
from handspan.inference.syncing import followed, in_step
from handspan.media.footage import find_rig
from rigs import CAMERAS, bumped, calibration_file, error_mm, film, joints_at, photograph, shot, sightings_of, view_of


@pytest.fixture(scope="module")
def model():
    return handspan.load(threads=1)


def predicted(cli, *arguments):
    code, out, err = cli("predict", "builtin", *arguments, "--threads", 1, "--json")
    assert code == 0, err
    return [json.loads(line) for line in out.splitlines()], err


def test_a_rig_in_metres_gives_both_hands_in_millimetres(cli, tmp_path):
    rig, file = photograph(tmp_path / "rig", range(4)), calibration_file(tmp_path / "rig.toml", mm_per_unit=1000)
    (rig / "cam1/2_view1.jpg").unlink()
    more = ("--out", tmp_path / "hands.csv", "--overlays", tmp_path / "drawn", "--bvh", tmp_path / "bvh")
    lines, err = predicted(cli, rig, "--calibration", file, *more)
    assert "in metres" in err
    assert "disagrees" not in err
    assert [line["frame"] for line in lines] == [0, 1, 2, 3]
    assert lines[2]["frames"] == {"cam0": 2, "cam1": None, "cam2": 2}
    for line in lines:
        assert sorted(hand["side"] for hand in line["hands"]) == ["left", "right"]
        assert line["hands"][0]["score"] >= line["hands"][1]["score"]
        assert max(error_mm(hand, line["frame"]) for hand in line["hands"]) < 15
        assert all(len(hand["reprojection_px"]) == 21 and max(hand["views"]) > 1 for hand in line["hands"])
    assert len({(hand["side"], hand["track_id"]) for line in lines for hand in line["hands"]}) == 2
    first = next(csv.DictReader((tmp_path / "hands.csv").read_text().splitlines()))
    assert float(first["index_tip_z_world_mm"]) == lines[0]["hands"][0]["joints_world_mm"][8][2]
    assert len(list((tmp_path / "drawn").glob("cam?/*.overlay.jpg"))) == 11
    assert len(list((tmp_path / "bvh").glob("*.bvh"))) == 2


def test_a_camera_that_was_moved_is_named_and_left_out(cli, tmp_path):
    for camera in range(3):
        film(tmp_path / f"rig/cam{camera}.mp4", [shot(camera, frame) for frame in range(4)])
    file = calibration_file(tmp_path / "rig.toml", [bumped(CAMERAS[0], 6), *CAMERAS[1:]])
    lines, err = predicted(cli, tmp_path / "rig", "--calibration", file, "--unit", "mm", "--no-sync")
    assert [line.split()[2] for line in err.splitlines() if "disagrees" in line] == ["cam0"]
    assert all(error_mm(hand, line["frame"]) < 15 for line in lines for hand in line["hands"])
    assert not any("cam0" in hand["cameras"] for line in lines for hand in line["hands"])


def test_a_view_in_which_the_detector_finds_nothing_still_counts(model, monkeypatch):
    pictures, search = [shot(camera, 3) for camera in range(3)], type(model.detector).search
    monkeypatch.setattr(
        type(model.detector),
        "search",
        lambda self, rgb, *more: [] if (rgb == pictures[2]).all() else search(self, rgb, *more),
    )
    hands = RigTracker(model, CAMERAS).update(pictures)
    assert [set(hand.cameras) for hand in hands] == [{"cam0", "cam1", "cam2"}] * 2


def test_one_camera_alone_gives_its_hands_with_a_low_score_and_none_gives_none(model):
    tracker, black = RigTracker(model, CAMERAS), np.zeros((480, 640, 3), np.uint8)
    hands = tracker.update([black, shot(1, 0), None])
    assert [(set(hand.views), hand.score < 0.2) for hand in hands] == [({1}, True)] * 2
    assert tracker.update([black] * 3) == []


def test_starts_are_read_from_the_hand_unless_it_keeps_still():
    lags, linked = in_step(CAMERAS, sightings_of([4, 0, 17.5]), np.zeros(3))
    assert linked
    assert lags == pytest.approx([4, 0, 17.5], abs=0.45)
    stated = np.array([0.0, 2, 0])
    lags, linked = in_step(CAMERAS, sightings_of([0, 0, 0], 30, still=True), stated)
    assert (lags.tolist(), linked) == (stated.tolist(), False)


def test_a_camera_that_loses_frames_unmarked_is_brought_back_in_step(tmp_path):
    class Faultless:
        """Each frame's grey says which instant it shows."""

        def update(self, pictures):
            shown = [
                (one, round(rgb.mean() / 3)) for one, rgb in zip(CAMERAS, pictures, strict=True) if rgb is not None
            ]
            self.views = [view_of(one, joints_at(instant / 30)[0]) for one, instant in shown]
            return [instant for _, instant in shown]

    for camera, lost in enumerate([(), (12, 13, 14), ()]):
        film(tmp_path / f"cam{camera}.mp4", [np.full((48, 64, 3), 3 * at, "u1") for at in range(80) if at not in lost])
    instants = [shown for _, shown in followed(Faultless(), find_rig(str(tmp_path), CAMERAS), sync=True)]
    assert instants[20] == [20, 23, 20]
    assert instants[65:] == [[at] * 3 for at in range(65, 80)]


def test_mistakes_about_a_rig_are_named(refused, cli, tmp_path):
    rig, file = photograph(tmp_path / "rig", [0]), calibration_file(tmp_path / "rig.toml", mm_per_unit=40)
    assert "--box is for one camera" in refused("predict", "builtin", rig, "--calibration", file, "--box", "1,1,9,9")
    assert "--unit must be" in refused("predict", "builtin", rig, "--calibration", file, "--unit", "yards")
    assert "Give --unit" in cli("predict", "builtin", rig, "--calibration", file)[2]
