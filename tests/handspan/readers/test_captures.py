"""Datasets with several cameras say where each one stood."""

import numpy as np

import trees
from helpers import ingested, right_hand, samples_of


def in_world(sample):
    rotation, translation = sample.world_to_camera[:, :3], sample.world_to_camera[:, 3]
    return (sample.joints_mm - translation) @ rotation


def test_mhps_four_views_of_a_moment_meet_in_the_world(real):
    views = [sample for sample in samples_of(ingested("mhp", real / "mhp-val")) if sample.frame == 510]
    assert [(view.capture, view.camera_name) for view in views] == [("mhp/data_1", f"webcam_{n}") for n in "1234"]
    for view in views[1:]:
        np.testing.assert_allclose(in_world(view), in_world(views[0]), atol=0.01)
        assert not np.allclose(view.joints_mm, views[0].joints_mm, atol=10)


def test_stbs_views_lead_back_to_the_publishers_labels(tmp_path):
    trees.stb(tmp_path, "B2Random", "BB", [right_hand()], ["BB_left", "BB_right"])
    trees.stb(tmp_path, "B2Random", "SK", [right_hand()], ["SK_color"])
    left, right, colour = samples_of(ingested("stb", tmp_path))
    assert left.capture == right.capture != colour.capture
    for view in (left, right, colour):
        np.testing.assert_allclose(in_world(view)[1:], right_hand()[1:], atol=0.01)


def test_interhands_camera_stands_where_the_publisher_put_it(tmp_path):
    [sample] = samples_of(ingested("interhand", trees.interhand(tmp_path / "ih", "test", [7])))
    assert (sample.capture, sample.camera_name) == ("interhand/test/Capture0", "cam400002")
    np.testing.assert_allclose(sample.world_to_camera @ (5, -7, -900, 1), 0, atol=1e-3)
    np.testing.assert_allclose(sample.world_to_camera[0, :3], (0, 1, 0))
