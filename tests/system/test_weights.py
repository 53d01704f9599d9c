"""The trained models that come with the package."""

import numpy as np

import handspan
from handcore.skeleton import tight_box
from handdata.rendering.scene import Scene


def test_it_finds_rendered_hands_and_their_poses_and_no_hand_on_a_wall():
    model, errors_mm, found = handspan.load(), [], 0
    for scene in map(Scene, range(24)):
        picture, joints_mm = scene.render(), scene.joints_mm()
        [hand] = model.predict(picture, tight_box(scene.camera.project(joints_mm)), scene.camera)
        errors_mm.append(np.linalg.norm(hand.joints_mm - (joints_mm - joints_mm[0]), axis=1).mean())
        found += bool(model.predict(picture))
    assert np.mean(errors_mm) < 20 and found >= 22
    assert model.predict(np.full((240, 320, 3), 120, np.uint8)) == []


def test_it_learned_only_from_what_may_ship():
    terms = {one for licence in handspan.load().lineage.licences for one in licence.split(" AND ")}
    assert terms == {"Apache-2.0", "CC-BY-4.0", "CC0-1.0", "MIT", "public domain"}
