"""The lifter, its expected errors, and the general recipes."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import handspan
from handcore.cards import POSE
from handcore.images import encode_png
from handcore.skeleton import unknown_joints
from handdata.batches import Augmentation, make_batch
from handdata.rendering.scene import Scene
from handnets.layers import heatmaps
from handnets.lifter.model import _guessed_side_loss
from handnets.lifter.settings import LifterSettings
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.packaging.folder import Part, save_model
from handspan.export.folder import export
from handspan.registry.models import open_model
from helpers import rows_of, write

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


def test_the_report_plots_the_calibration(lifter_folder, hands, cli, tmp_path):
    assert cli("evaluate", lifter_folder, "--data", "hands", "--report", tmp_path / "r.html")[0] == 0
    assert "Expected against real error" in (tmp_path / "r.html").read_text()


def test_rows_of_unknown_side_are_pushed_apart_at_both_ends_only():
    logit = torch.tensor([[3.0], [1], [9], [4], [2], [6], [5], [0.5]], requires_grad=True)
    _guessed_side_loss(logit, {"valid_side": logit.detach() == 9, "present": logit.detach() > 0}).backward()
    assert (logit.grad[[1, 7]] > 0).all() and (logit.grad[[5, 6]] < 0).all() and not logit.grad[[0, 2]].any()
