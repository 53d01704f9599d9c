"""The lifter, its expected errors, and the general recipes."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import handspan
from handcore.cards import POSE
from handcore.crop import CropSettings, upright_deg
from handcore.detector import passes_threshold
from handcore.estimator import PoseEstimator, Prediction
from handcore.hand import Hand
from handcore.images import encode_png
from handcore.predictor import Predictor
from handcore.skeleton import unknown_joints
from handdata import photometric
from handdata.batches import Augmentation, make_batch
from handdata.rendering.scene import Scene
from handdata.sample import Sample
from handnets.layers import heatmaps
from handnets.lifter.model import _guessed_side_loss
from handnets.lifter.settings import LifterSettings
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.packaging.folder import Part, save_model
from handspan.config.loading import load_recipe
from handspan.evaluation.confidence import confidence_scores
from handspan.export.folder import export
from handspan.readers import synthetic
from handspan.registry.models import open_model
from helpers import right_hand, rows_of, write

TINY = {"backbone": "test_resnet", "pretrained": False, "crop_size": 64, "width": 32, "blocks": 1}


def tiny_lifter(**changes):
    torch.manual_seed(0)
    return LifterSettings(**TINY | changes).build(fresh=False)


def batch_of(rows, model, **how):
    return make_batch([[row] for row in rows], model.crop, Augmentation(**how), np.random.default_rng(0))


def stepper_of(model):
    return Stepper(model.train(), Schedule(1, precision="fp32"), torch.device("cpu"))


@pytest.fixture(scope="module")
def lifter_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lifter")
    save_model({POSE: Part(tiny_lifter())}, folder)
    return folder


def test_the_heatmap_that_the_loss_prefers_points_at_its_label():
    points_px = torch.tensor([[10.3, 40.0], [31.5, 31.5], [50.0, 12.7]])
    points, logits = heatmaps.from_px(points_px, 64), torch.zeros(3, 16, 16, requires_grad=True)
    optimiser = torch.optim.Adam([logits], 0.5)
    for _ in range(200):
        optimiser.zero_grad()
        heatmaps.heatmap_loss(heatmaps.normalised(logits), points, torch.ones(3, dtype=torch.bool), 1).backward()
        optimiser.step()
    assert torch.allclose(
        heatmaps.to_px(heatmaps.soft_argmax(heatmaps.normalised(logits).exp()), 64), points_px, atol=0.1
    )


def test_it_learns_poses_and_how_wrong_they_are(hands):
    model = tiny_lifter(blind_rate=0)
    stepper, batch = stepper_of(model), batch_of(rows_of(hands)[:8], model, wrong_side=0)
    errors = [float(stepper(batch, 5e-3 * min(1, (80 - step) / 40))["train/mpjpe_mm"]) for step in range(80)]
    assert errors[-1] < errors[0] / 4
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)
    output, _ = model(torch.from_numpy(batch["crops"]).permute(0, 1, 4, 2, 3), {})
    assert output.expected_error_mm.mean() < 5  # it starts near 20


def test_rows_with_only_2d_labels_train_the_backbone_and_feed_no_3d_loss(hands):
    flat = [
        replace(row, sample=replace(row.sample, joints_mm=unknown_joints(3), side="unknown"))
        for row in rows_of(hands)[:4]
    ]
    model = tiny_lifter()
    values = stepper_of(model)(batch_of(flat, model), 0)
    assert [float(values[f"loss/{name}"]) for name in ("joints_3d", "expected_error", "side")] == [0, 0, 0]
    assert all(values[f"loss/{name}"] > 0 for name in ("joints_2d", "heatmaps"))
    assert next(model.backbone.parameters()).grad.abs().sum() > 0


def test_a_hand_shown_the_wrong_way_round_keeps_only_its_2d_labels(hands):
    batch = batch_of(rows_of(hands)[:16], tiny_lifter(), wrong_side=0.5)
    wrong = ~batch["is_right"]
    assert wrong.any()
    assert batch["valid_2d_any_side"].all()
    assert batch["joints_px"][wrong].all()
    assert not (batch["valid_2d"][wrong].any() or batch["valid_3d"][wrong].any())


def test_expected_errors_reach_the_hand_the_files_and_the_export(lifter_folder, cli, tmp_path):
    image = Scene(1).render()
    [hand] = handspan.load(lifter_folder).predict(image)
    assert hand.expected_error_mm[0] == 0
    assert (hand.expected_error_mm[1:] > 0).all()
    short, long = (
        handspan.load(lifter_folder).predict(image, hand_length=mm)[0].expected_error_mm for mm in (100, 200)
    )
    assert long == pytest.approx(2 * short)

    export(open_model(str(lifter_folder)), tmp_path / "out")
    picture = write(tmp_path / "a.png", encode_png(image))
    code, out, _ = cli("predict", tmp_path / "out", picture, "--json", "--out", tmp_path / "a.csv")
    [row] = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert code == 0
    assert json.loads(out)["hands"][0]["expected_error_mm"] == pytest.approx(hand.expected_error_mm, abs=0.01)
    assert float(row["index_tip_expected_error_mm"]) == pytest.approx(hand.expected_error_mm[8], abs=0.01)


def test_the_trusted_error_leaves_out_the_fifth_expected_to_be_worst():
    truth, errors = right_hand(), np.arange(21.0)
    sample = Sample(source="a", group="a", joints_mm=truth)

    def scores(expected):
        joints_mm = truth - truth[0] + np.outer(errors, (1, 0, 0))
        return confidence_scores(
            [Prediction(Hand(np.zeros((21, 2)), joints_mm, truth[0], "right", {}, expected), {})], [sample]
        )

    assert scores(2 * errors) == pytest.approx(
        {"expected_error_mm": 21, "real_error_mm": 10.5, "trusted_error_mm": 8.5}
    )
    assert scores(21 - errors)["trusted_error_mm"] == pytest.approx(12.5)
    assert scores(None) == {}


def test_the_report_plots_the_calibration(lifter_folder, hands, cli, tmp_path):
    assert cli("evaluate", lifter_folder, "--data", "hands", "--report", tmp_path / "r.html")[0] == 0
    assert "Expected against real error" in (tmp_path / "r.html").read_text()


def test_the_general_recipes_train_on_nothing_that_scores_them():
    for name, sources in (("general-small", 2), ("general", 2), ("general-clean", 1)):
        recipe = load_recipe(name)
        assert [source.name for source in recipe.data.train] == ["synthetic", "yolo-hands"][:sources]
        assert not (recipe.data.val or recipe.stages)
    assert load_recipe("general-small").data.rendered_rows == synthetic.DEFAULT_ROWS


def test_a_refitted_crop_is_as_tight_at_any_rotation_as_at_inference(hands):
    model = tiny_lifter()
    joints_px = batch_of(rows_of(hands)[:24], model, rotation_deg=180, refit=True, scale=0, shift=0)["joints_px"][:, 0]
    low, high = joints_px.min(axis=1), joints_px.max(axis=1)
    assert (high - low).max(axis=1) == pytest.approx(64 / model.crop.margin, rel=0.08)
    assert (low + high) / 2 == pytest.approx(31.5, abs=1.5)


def test_an_upright_model_trains_mostly_on_hands_that_point_up(hands):
    for upright, least, most in ((True, 0.6, 0.95), (False, 0, 0.35)):
        joints_px = batch_of(rows_of(hands), tiny_lifter(upright=upright), rotation_deg=180)["joints_px"][:, 0]
        rolls = np.array([upright_deg(one) for one in joints_px])
        assert least < (np.cos(np.radians(rolls)) > np.cos(np.radians(30))).mean() < most


@pytest.mark.parametrize("side", ["left", "right", None])
def test_a_hand_is_turned_upright_by_its_first_pose_and_its_answer_is_turned_back(side):
    """The backend reads three coloured dots from the crop: the wrist, the knuckles and the tips."""
    dots, image, seen = np.array([(330, 150), (270, 190), (250, 240)]), np.zeros((360, 480, 3), np.uint8), []
    for dot, colour in zip(dots.tolist(), (255 * np.eye(3)).tolist(), strict=True):
        cv2.circle(image, dot, 6, colour, -1)
    which = np.array([0, 0, 2, 2, 2, *[1, 1, 2, 2] * 4])

    def backend(crops, state):
        found = [[np.argwhere(crop[..., at] > 128).mean(axis=0)[::-1] for at in range(3)] for crop in crops]
        seen.append(joints_px := np.array(found)[:, which])
        joints_mm = np.pad(joints_px - joints_px[:, :1], ((0, 0), (0, 0), (0, 1)))
        return {"joints_px": joints_px, "joints_mm": joints_mm, "side_logit": np.zeros(len(crops))}

    [hand] = Predictor(PoseEstimator(backend, CropSettings(96, 1.25, upright=True))).predict(
        image, (250, 150, 330, 240), side=side
    )
    assert [len(crops) for crops in seen] == [1, 1 if side else 2]
    assert all(np.cos(np.radians(upright_deg(one))) > 0.995 for one in seen[1])
    np.testing.assert_allclose(hand.joints_px, dots[which], atol=1)
    assert np.arctan2(*hand.joints_mm[9, :2]) == pytest.approx(np.arctan2(*(dots[1] - dots[0])), abs=0.05)


def test_rows_of_unknown_side_are_pushed_apart_at_both_ends_only():
    logit = torch.tensor([[3.0], [1], [9], [4], [2], [6], [5], [0.5]], requires_grad=True)
    _guessed_side_loss(logit, {"valid_side": logit.detach() == 9, "present": logit.detach() > 0}).backward()
    assert (logit.grad[[1, 7]] > 0).all() and (logit.grad[[5, 6]] < 0).all() and not logit.grad[[0, 2]].any()


def test_only_a_white_ground_is_replaced():
    studio = np.full((64, 64, 3), 252, np.uint8)
    studio[20:44, 20:44] = (200, 150, 120)
    changed = photometric.with_backdrop(studio, np.random.default_rng(0)) != studio
    assert (photometric.on_white(studio), photometric.on_white(Scene(1).render())) == (True, False)
    assert (changed[22:42, 22:42].any(), changed[:18].mean() > 0.9) == (False, True)


def test_a_pose_that_doubts_itself_needs_a_surer_finding():
    joints_mm = right_hand() - right_hand()[0]

    def kept(score, expected_mm):
        return passes_threshold(
            score, Hand(np.zeros((21, 2)), joints_mm, np.zeros(3), "right", {}, np.full(21, expected_mm))
        )

    assert [kept(0.75, 15), kept(0.75, 60), kept(0.99, 60)] == [True, False, True]
