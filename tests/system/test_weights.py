"""The trained models that come with the package. Run as a program, this pins their joints anew."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import handspan
import handweights
from handcore.skeleton import tight_box
from handdata.collages import Collage, Layer
from handdata.rendering.scene import Scene
from handspan.env import release
from handspan.registry.builtin import NAMES
from handspan.registry.models import open_model

PINNED = Path(__file__).with_name("builtin_joints.json")
MOST_ERROR_MM = {"builtin": 18, "builtin-fast": 24}
load = cache(handspan.load)


@cache
def rendered(number):
    scene = Scene(number)
    return scene, scene.render(), tight_box(scene.camera.project(scene.joints_mm()))


def pinned_joints(name):
    hands = [
        load(name).predict(picture, box, scene.camera, scene.side)[0] for scene, picture, box in map(rendered, range(3))
    ]
    return np.round([hand.joints_mm for hand in hands], 1).tolist()


@pytest.mark.parametrize("name", NAMES)
def test_its_joints_are_the_pinned_ones(name):
    """Processors round int8 products differently."""
    moved_mm = np.linalg.norm(np.subtract(pinned_joints(name), json.loads(PINNED.read_text())[name]), axis=-1)
    assert moved_mm.mean() < 1.5


@pytest.mark.parametrize("name", NAMES)
def test_it_finds_rendered_hands_with_their_poses_and_sides_and_no_hand_on_a_wall(name):
    model, errors_mm, sides, found = load(name), [], 0, 0
    for scene, picture, box in map(rendered, range(24)):
        [hand], joints_mm = model.predict(picture, box, scene.camera), scene.joints_mm()
        errors_mm.append(np.linalg.norm(hand.joints_mm - (joints_mm - joints_mm[0]), axis=1).mean())
        sides += hand.side == scene.side
        found += len(model.predict(picture)) == 1
    assert np.mean(errors_mm) < MOST_ERROR_MM[name]
    assert min(sides, found) >= 21
    wall = np.full((240, 320, 3), 120, np.uint8)
    assert model.predict(wall) == []
    assert model.predict(wall, (100, 60, 220, 180))[0].score < 0.05


@pytest.mark.parametrize("name", NAMES)
def test_it_holds_two_hands_as_they_come_together(name):
    tracker, scene, seen = load(name).tracker(), Scene(2), set()
    layer = Layer.rendered(scene)
    for apart_px in range(130, 50, -8):
        collage = Collage(np.full((300, 480, 3), 110, np.uint8))
        for way in (-1, 1):
            collage.lay(
                layer, np.array([240 + way * apart_px, 150, 120.0]), mirrored=(way < 0) != (scene.side == "right")
            )
        hands = sorted(tracker.update(collage.pixels), key=lambda hand: hand.joints_px[:, 0].mean())
        seen.add(tuple((hand.track_id, hand.side) for hand in hands))
    [hands] = seen
    assert [side for _, side in hands] == ["right", "left"]


@pytest.mark.parametrize("name", NAMES)
def test_it_learned_only_from_what_may_ship(name):
    terms = {one for licence in load(name).lineage.licences for one in licence.split(" AND ")}
    assert terms == {"Apache-2.0", "CC-BY-4.0", "CC0-1.0", "MIT", "public domain"}


def test_the_small_model_can_be_trained_on_from():
    from handnets.packaging.folder import predictor_of

    (scene, picture, box), loaded = rendered(0), open_model("builtin-fast")
    [hand] = predictor_of(loaded.parts).predict(picture, box, scene.camera, scene.side)
    assert (loaded.name, set(loaded.parts)) == ("builtin-fast", {"pose", "finder"})
    np.testing.assert_allclose(hand.joints_mm, pinned_joints("builtin-fast")[0], atol=1)


def test_the_small_model_can_be_exported(cli, tmp_path):
    assert cli("export", "builtin-fast", "--out", tmp_path / "out")[0] == 0
    moved_mm = np.subtract(pinned_joints(tmp_path / "out"), pinned_joints("builtin-fast"))
    assert np.linalg.norm(moved_mm, axis=-1).mean() < 1.5


def test_the_weights_are_small_stored_once_and_kept_apart_from_the_code():
    stored = Path(handweights.__path__[0])
    assert sum(file.stat().st_size for file in stored.glob("builtin*/*")) < 44e6
    assert [file.parent.name for file in stored.glob("*/finder.onnx")] == ["builtin"]
    assert not any(stored.is_relative_to(folder) for folder in release.package_folders())


def test_a_folder_called_builtin_is_given_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "builtin").mkdir()
    assert handspan.load().name == "builtin"
    for path in ("./builtin", Path("builtin")):
        with pytest.raises(handspan.InputError, match="not a usable model folder"):
            handspan.load(path)


if __name__ == "__main__":
    PINNED.write_text(json.dumps({name: pinned_joints(name) for name in NAMES}) + "\n")
