"""ACE-Net, and what a model with a memory asks of streams, evaluation and the export."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import handspan
from handcore import exported
from handcore.cards import POSE
from handcore.errors import InputError
from handcore.skeleton import tight_box
from handdata.batches import Augmentation, clip_at, make_batch
from handdata.protocols import PROTOCOLS
from handdata.rendering.scene import Scene
from handdata.walk import Walk, crop_requests_of
from handnets.ace import gate
from handnets.ace.settings import AceLoss, AceSettings
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.packaging.folder import Part, predictor_of, save_model
from handnets.pose.facts import estimator_of
from handspan.config.campaign import load_campaign
from handspan.config.loading import load_recipe
from handspan.config.recipe import model_settings
from handspan.env.settings import Settings
from handspan.evaluation.predictions import predict_dataset
from handspan.export.folder import export
from handspan.readers import synthetic
from handspan.registry.models import open_model
from handspan.store.reading import read_rows
from handspan.training.start import Start
from handspan.tuning.tables import result_files
from handspan.tuning.trials import Trial
from helpers import TINY_ACE, ingest_here, right_hand, rows_of, run_json

FRAMES = 12


def tiny_ace(**changes):
    """Untrained, but with a gate and a memory that matter."""
    torch.manual_seed(0)
    model = AceSettings(**TINY_ACE | {"fine_budget": 0.3} | changes).build(fresh=False)
    model.template_mm.copy_(torch.from_numpy(right_hand() - right_hand()[0]))
    for layer in (model.gate.to_logits, model.refiner.to_change, model.refiner.to_weights):
        torch.nn.init.normal_(layer.weight, std=0.1)
    return model.eval()


def clips(rows=2, frames=FRAMES):
    return torch.randint(256, (rows, frames, 3, 64, 64), generator=torch.Generator().manual_seed(1), dtype=torch.uint8)


def video(key, frames=6):
    scene = Scene(key)
    boxes = [tight_box(scene.camera.project(scene.joints_mm(3 * at))) for at in range(frames)]
    return [(scene.render(3 * at), box, scene.camera, scene.side) for at, box in enumerate(boxes)]


def played(model, frames):
    stream = model.stream()
    return np.array([stream.predict(*frame)[0].joints_mm for frame in frames])


def clip_batch(model, frames=4):
    run = rows_of(ingest_here(synthetic.read(16, clip_share=1), synthetic.ORIGIN))
    how = Augmentation(frames=frames, shake=0, wrong_side=0)
    return make_batch([clip_at(run, at, frames) for at in (0, 4, 8, 12)], model.crop, how, np.random.default_rng(0))


@pytest.fixture(scope="module")
def ace_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ace")
    save_model({POSE: Part(tiny_ace())}, folder)
    return folder


@torch.no_grad()
def test_the_fine_encoder_sees_only_the_frames_that_the_gate_chose():
    model, seen, crops = tiny_ace(), [], clips()
    model.fine.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    fine = model(crops, {})[0].fine.bool()
    assert fine[:, 0].all()
    assert 2 < fine.sum() < FRAMES
    assert torch.equal(torch.stack(seen), crops.transpose(0, 1)[fine.T])


@torch.no_grad()
def test_frame_by_frame_agrees_with_the_whole_clip_and_with_each_row_alone():
    model, crops, state, outputs = tiny_ace(), clips(), {}, []
    whole, _ = model(crops, {})
    for at in range(FRAMES):
        output, state = model(crops[1:, at : at + 1], state)
        outputs.append(output)
    assert torch.equal(torch.cat([output.fine for output in outputs], dim=1), whole.fine[1:])
    assert torch.allclose(torch.cat([output.joints_mm for output in outputs], dim=1), whole.joints_mm[1:], atol=1e-3)
    assert not torch.allclose(model(crops[1:, -1:], {})[0].joints_mm[0, 0], whole.joints_mm[1, -1], atol=0.01)


@torch.no_grad()
def test_a_picture_that_follows_none_starts_again():
    model, crops, continues_track = tiny_ace(), clips(1), torch.arange(FRAMES)[None] != 5
    broken, rest = model(crops, {}, continues_track)[0], model(crops[:, 5:], {})[0]
    assert torch.allclose(broken.joints_mm[:, 5:], rest.joints_mm, atol=1e-3)


@pytest.mark.parametrize("keenness", [-1, 0, 50])
def test_the_budget_bounds_the_fine_share_however_keen_the_gate(keenness):
    def count(budget):
        state = {name: torch.zeros(1, 1) for name in ("credit", "debt", "anchored")}
        used = 0
        for _ in range(200):
            fine, account = gate.decided(
                torch.tensor([[keenness, 0.0]]), state | {"fine_budget": torch.tensor([[budget]])}
            )
            state, used = account | {"anchored": torch.ones(1, 1)}, used + int(fine)
        return used

    assert (count(0.0), count(1.0)) == (0, 200)
    for budget in (0.05, 0.2, 0.6):
        assert 200 * budget - 6 <= count(budget) <= 200 * budget + 2


def test_the_pose_error_alone_gives_the_gate_a_gradient_and_the_penalty_closes_it():
    def gradients(**loss):
        model = tiny_ace(loss=AceLoss(gate_entropy=0, **loss))
        Stepper(model.train(), Schedule(1, precision="fp32"), torch.device("cpu"))(clip_batch(model), 0)
        assert all(weight.grad is not None for weight in model.parameters())  # or DDP would wait for it
        return model.gate

    free, dear = gradients(fine_use=0), gradients(fine_use=100)
    assert all(weight.grad.abs().sum() > 0 for weight in free.parameters())
    assert dear.to_logits.bias.grad[0] > free.to_logits.bias.grad[0] + 1


def test_the_temperature_falls_from_five_to_a_half_by_a_tenth_an_epoch():
    assert [gate.temperature(epoch / 40, 40) for epoch in (0, 1, 2, 39)] == pytest.approx([5, 4.5, 4.05, 0.5])


def test_frozen_parts_keep_their_weights_and_statistics():
    model = tiny_ace()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    stepper = Stepper(model, Schedule(1, freeze=("coarse", "fine")), torch.device("cpu"))
    model.train()  # as after every validation
    stepper(clip_batch(model), 1e-2)
    changed = {name.split(".")[0] for name, value in model.state_dict().items() if not torch.equal(value, before[name])}
    assert changed == {"gate", "refiner"}
    with pytest.raises(InputError, match="Did you mean 'coarse'"):
        Start.of(load_recipe("ace-small", {"train.freeze": "corse"}), Settings.from_environment())


def test_streams_share_nothing_and_single_pictures_need_none(ace_folder):
    model, videos = handspan.load(ace_folder), [video(1), video(2)]
    alone, streams = [played(model, frames) for frames in videos], [model.stream(), model.stream()]
    for at in range(6):
        for stream, frames, expected in zip(streams, videos, alone, strict=True):
            assert np.array_equal(stream.predict(*frames[at])[0].joints_mm, expected[at])
    assert np.array_equal(model.predict(*videos[0][0])[0].joints_mm, alone[0][0])
    assert not np.allclose(model.predict(*videos[0][5])[0].joints_mm, alone[0][5], atol=0.01)


def test_a_stream_forgets_when_the_side_changes(ace_folder):
    model, (image, box, camera, _) = handspan.load(ace_folder), video(1, 1)[0]
    stream = model.stream()
    stream.predict(image, box, camera, "left")
    assert np.array_equal(*(one.predict(image, box, camera, "right")[0].joints_mm for one in (stream, model)))


def test_a_budget_is_a_share_and_only_for_a_model_that_can_skip(ace_folder, model_folder):
    for folder, budget, cause in (
        (ace_folder, 22, "from 0 to 1"),
        (ace_folder, "low", "from 0 to 1"),
        (model_folder, 0.2, "same work"),
    ):
        with pytest.raises(InputError, match=cause):
            handspan.load(folder, fine_budget=budget)


def test_evaluation_walks_tracks_in_order_wherever_they_are_stored_and_restarts_at_gaps(monkeypatch):
    items = list(synthetic.read(40, clip_share=1, clip_frames=20))
    del items[9]
    np.random.default_rng(0).shuffle(items)
    monkeypatch.setattr("handspan.evaluation.predictions._GROUPS_AT_ONCE", 3)
    dataset, model = ingest_here(items, synthetic.ORIGIN, split="test"), predictor_of({POSE: Part(tiny_ace())})
    rows, protocol = read_rows(dataset.row_groups), PROTOCOLS["default"]
    predictions = predict_dataset(model, dataset, protocol, Settings.from_environment())
    found = {
        (row.sample.track, row.sample.frame): prediction.hand.joints_mm
        for row, prediction in zip(rows, predictions, strict=True)
    }
    rows.sort(key=lambda row: (row.sample.track, row.sample.frame))
    for run in (rows[:9], rows[9:19], rows[19:]):
        previous = None
        for row, query in zip(run, crop_requests_of(run, model.pose.crop, protocol), strict=True):
            [previous] = model.pose.estimate([previous.followed_by(query) if previous else query])
            assert np.array_equal(found[row.sample.track, row.sample.frame], previous.hand.joints_mm)
    stills = [replace(row.sample, track=None) for row in rows]
    assert all(
        prediction.fine
        for prediction in Walk(model.pose).predictions(crop_requests_of(rows, model.pose.crop, protocol), stills)
    )


def test_evaluate_counts_the_compute_and_plots_the_gate(ace_folder, cli, tmp_path):
    ingest_here(synthetic.read(20, clip_share=1), synthetic.ORIGIN, "clip", "test")
    cost, report = handspan.load(ace_folder).pose.cost, tmp_path / "report.html"
    never, own, always = (
        json.loads(cli("evaluate", ace_folder, "--data", "clip", "--json", "--report", report, *budget)[1])
        for budget in (["--fine-budget", 0], [], ["--fine-budget", 1])
    )
    assert (never["fine_share"], always["fine_share"], always["compute_share"]) == (0, 1, 1)
    assert (never["macs_per_frame"], always["macs_per_frame"]) == (cost.skipping, cost.whole)
    assert cost.whole - cost.skipping > 32 * 32 * 3 * 25 * 4  # the fine encoder's first convolution alone
    assert 0.1 < own["fine_share"] < 0.4
    assert own["compute_share"] == pytest.approx(
        never["compute_share"] + own["fine_share"] * (1 - never["compute_share"])
    )
    assert own["ms_per_frame"] > 0
    assert "choices and the error over time" in report.read_text()


def test_the_export_branches_round_the_fine_encoder_and_streams_like_the_original(ace_folder, tmp_path):
    export(open_model(str(ace_folder)), tmp_path / "out")
    frames, original, copy = video(1, 10), handspan.load(ace_folder), exported.load(tmp_path / "out")
    assert np.abs(played(copy, frames) - played(original, frames)).max() < 0.1
    assert copy.pose.cost == original.pose.cost

    def convolutions(graph):
        return sum(node.op_type == "Conv" for node in graph.node)

    def layers(encoder):
        return sum(isinstance(layer, torch.nn.Conv2d) for layer in encoder.modules())

    data = (tmp_path / "out/pose.onnx").read_bytes()
    graph, model = onnx.load_from_string(data).graph, original.pose.backend.network
    [branch] = [node for node in graph.node if node.op_type == "If"]
    assert convolutions(graph) == layers(model.coarse)
    assert {a.name: convolutions(a.g) for a in branch.attribute} == {
        "then_branch": layers(model.fine),
        "else_branch": 0,
    }
    assert b"site-packages" not in data


@pytest.mark.parametrize(("recipe", "coarse"), [("ace-stb", 64), ("ace-fpha", 128)])
def test_the_papers_recipes_have_the_supplements_sizes(recipe, coarse):
    model = model_settings(load_recipe(recipe).model).build(fresh=False).eval()
    assert (model.coarse.size, model.coarse.to_maps.in_channels) == (coarse, 32)
    assert (model.fine.size, model.fine.to_maps.in_channels) == (256, 64)
    assert estimator_of(model).cost.skipping < 0.1 * estimator_of(model).cost.whole


def test_the_penalty_campaign_draws_error_against_compute(ace_folder):
    campaign = load_campaign("ace-penalty", {"init_from": str(ace_folder)})
    trials = [Trial(at, params, variant, "finished") for at, (variant, params) in enumerate(campaign.ablation())]
    for trial in trials:
        settings = Start.of(campaign.recipe(trial.params), Settings.from_environment()).model.settings
        assert (settings.loss.fine_use, settings.fine_budget, settings.crop_size) == (float(trial.variant), None, 64)
        trial.record(1, {"val/objective": 9.0, "val/mpjpe_mm": 9.0, "val/compute_share": 1 / float(trial.variant)})
    files = result_files(campaign, trials)
    assert files["compute.png"].startswith(b"\x89PNG")
    assert b"Compute share" in files["table.md"]


@pytest.mark.cluster
def test_it_trains_on_two_workers_and_registers():
    ingest_here(synthetic.read(32, clip_share=1), synthetic.ORIGIN, "clips", "train")
    ingest_here(synthetic.read(8, 1, clip_share=1), synthetic.ORIGIN, "other", "val")
    keys = [f"model.{key}={value}" for key, value in TINY_ACE.items()]
    keys += ["data.train=clips", "data.val=other", "train.workers=2", "train.device=cpu", "train.steps=16"]
    result = run_json("train", "ace-small", *keys, "stages.encoders=null")
    assert result["model"] == "models:/ace-small/1"
    assert 0 < result["metrics"]["fine_share"] < 0.5
    assert open_model(result["model"]).parts[POSE].network.gate.to_logits.weight.abs().sum() > 0
