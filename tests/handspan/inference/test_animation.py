"""BVH and glTF files, through readers that are not ours."""

import json
import shutil
from contextlib import closing

import bvhio
import numpy as np
import pytest

import handspan
import puppets
from handcore.images import encode_png
from handcore.skeleton import FINGERS, JOINT_NAMES
from handdata.rendering.scene import Scene
from handspan.inference.bvh import write_bvh
from handspan.inference.gltf import write_glb
from handspan.inference.takes import Takes
from helpers import ROOT, filmed_scenes, hand_of, run, write

READERS = ROOT / "tests/support/gltf"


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


def read_glb(path, *times_s):
    """Its animations' count, and at each time every mesh's vertices in the camera's frame. It must be valid."""
    if not (shutil.which("node") and (READERS / "node_modules").is_dir()):
        pytest.skip("the glTF readers are not installed; `make test` installs them with npm")
    read = json.loads(run(["node", READERS / "read.js", path, *times_s]).stdout)
    assert read["issues"] == []
    flip = (1000, -1000, -1000)
    return read["animations"], [{name: np.multiply(v, flip) for name, v in one.items()} for one in read["moments"]]


def taken(frames):
    """From pairs of a time and its hands."""
    takes = Takes()
    for time_s, hands in frames:
        takes.add(hands, time_s)
    return closing(takes)


def bvh_joints(take, folder):
    with (folder / "take.bvh").open("w") as file:
        write_bvh(file, take, 0.1)
    return joints_read(folder / "take.bvh")


def moving(number, track_id=1):
    scene = Scene(number)
    return [hand_of(scene.joints_mm(frame), scene.side, track_id=track_id) for frame in range(0, 60, 3)]


@pytest.mark.parametrize("number", range(4))
def test_a_bvh_file_gives_the_fitted_joints_back(number, tmp_path):
    hands = moving(number)
    with taken((2 + at / 10, [hand]) for at, hand in enumerate(hands)) as takes:
        [read] = [bvh_joints(take, tmp_path) for take in takes]
    np.testing.assert_allclose(read, [hand.fitted_joints_mm + hand.wrist_mm for hand in hands], atol=0.2)


def test_uneven_frames_and_gaps_are_resampled_and_one_frame_is_a_track(tmp_path):
    first, speed = hand_of(Scene(0).joints_mm(), Scene(0).side, track_id=2), np.array([100, 0, 0])
    joints_mm = first.fitted_joints_mm + first.wrist_mm
    frames = [(t, [hand_of(Scene(0).joints_mm() + speed * t, first.side, track_id=1)]) for t in (0, 0.03, 0.17, 0.5)]
    with taken([*frames, (0.5, [first])]) as takes:
        long, short = (bvh_joints(take, tmp_path) for take in takes)
    np.testing.assert_allclose(long, [joints_mm + speed * at / 10 for at in range(6)], atol=0.5)
    np.testing.assert_allclose(short, [joints_mm], atol=0.2)


def test_a_gltf_file_is_valid_and_plays_the_meshes_only_while_they_are_in_view(tmp_path):
    numbers = {Scene(number).side: number for number in range(6)}
    left, right = moving(numbers["left"], 1), moving(numbers["right"], 2)
    shown = [(at / 10, [left[at], *[right[at]] * (3 <= at < 8 or 14 <= at < 18)]) for at in range(20)]
    with taken(shown) as takes, (tmp_path / "a.glb").open("wb") as file:
        write_glb(file, takes, 0.1)
    animations, moments = read_glb(tmp_path / "a.glb", *(time_s for time_s, _ in shown))
    assert animations == 1
    for (_, hands), meshes in zip(shown, moments, strict=True):
        for hand in hands:
            np.testing.assert_allclose(meshes.pop(f"{hand.side}{hand.track_id}"), hand.mesh().vertices_mm, atol=0.05)
        assert all(np.ptp(hidden, axis=0).max() < 1e-3 for hidden in meshes.values())


def test_the_command_writes_gltf_for_pictures_and_videos(cli, refused, tmp_path, monkeypatch):
    monkeypatch.setattr(handspan, "load", lambda *_, **__: puppets.predictor())
    monkeypatch.setattr("handspan.inference.predicting.on_onnx", lambda predictor, _: predictor)
    both, folder, out = (
        puppets.frame((puppets.RED, 100, 120), (puppets.GREEN, 300, 120)),
        tmp_path / "in",
        tmp_path / "out",
    )
    write(folder / "both.png", encode_png(both))
    write(folder / "none.png", encode_png(puppets.frame()))
    clip = filmed_scenes(folder / "clip.mp4", [puppets.frame((puppets.RED, 100, 120))] * 5)
    code, _, log = cli("predict", "m", folder, "--gltf", out, "--overlays", out, "--mesh")
    assert code == 0, log
    for name, animations, hands in (("both.png", 0, 2), ("none.png", 0, 0), ("clip.mp4", 1, 1)):
        count, [meshes] = read_glb(out / f"{name}.glb", 0.1)
        assert (count, len(meshes)) == (animations, hands)
    assert cli("predict", "m", clip, "--gltf", tmp_path / "one.glb")[0] == 0
    assert (tmp_path / "one.glb").read_bytes() == (out / "clip.mp4.glb").read_bytes()
    assert "give a folder" in refused("predict", "m", folder, "--gltf", tmp_path / "one.glb")
    assert "ends in .glb" in refused("predict", "m", clip, "--gltf", tmp_path / "one.gltf")
    assert "needs --overlays" in refused("predict", "m", clip, "--mesh")
