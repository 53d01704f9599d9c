"""The effect of each training control."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from handdata.batches import Augmentation, make_batch
from handnets.ace.settings import AceSettings
from handnets.lifter.settings import LifterSettings
from handnets.loop.checkpoint import BEST, Checkpoints
from handnets.loop.fit import Report, fit
from handnets.loop.optimiser import optimiser_for
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.scat.settings import ScatLoss
from handspan.env.location import Location
from helpers import TINY_ACE, TINY_VIT, rows_of, tiny_model

CPU = torch.device("cpu")
SCHEDULE = Schedule(6, learning_rate=2e-3, validate_every=3, checkpoint_every=3, log_every=1, precision="fp32")


def vit():
    """With no batch norm and nothing random, so that steps can be compared exactly."""
    torch.manual_seed(0)
    return LifterSettings(**TINY_VIT, blind_rate=0).build(fresh=False)


@pytest.fixture
def batch(hands):
    return make_batch([[row] for row in rows_of(hands)[:8]], vit().crop, Augmentation(), np.random.default_rng(0))


def stepped(batch, rate=1e-3, **controls):
    model = vit()
    return model, Stepper(model.train(), replace(SCHEDULE, **controls), CPU)(batch, rate)


def gradients(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def test_grad_clip_bounds_the_global_norm_and_keeps_the_direction(batch):
    (free, _), (clipped, logged) = stepped(batch), stepped(batch, grad_clip=0.5)
    norm = gradients(free).norm()
    assert norm > 5
    assert float(logged["train/grad_norm"]) == pytest.approx(float(norm), rel=1e-3)
    torch.testing.assert_close(gradients(clipped), gradients(free) * 0.5 / norm, atol=1e-4, rtol=1e-3)


def test_accumulate_gives_the_whole_batchs_gradient_from_smaller_passes(batch):
    model, sizes = vit(), []
    model.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    logged = Stepper(model.train(), replace(SCHEDULE, accumulate=4), CPU)(batch, 1e-3)
    whole, expected = stepped(batch)
    assert sizes == [2] * 4
    assert float(logged["loss/total"]) == pytest.approx(float(expected["loss/total"]), rel=1e-4)
    torch.testing.assert_close(gradients(model), gradients(whole), atol=2e-3, rtol=1e-3)


def test_backbone_rate_and_layer_decay_set_how_far_each_block_moves(batch):
    """Adam's first step moves a weight by its learning rate."""
    before, after = vit().state_dict(), stepped(batch, backbone_rate=0.1, layer_decay=0.5)[0].state_dict()

    def moved(name):
        return float((after[name] - before[name]).abs().max()) / 1e-3

    assert moved("to_maps.weight") == pytest.approx(1, rel=0.01)
    for below_top in range(6):
        assert moved(f"backbone.net.blocks.{5 - below_top}.mlp.fc1.weight") == pytest.approx(
            0.1 * 0.5**below_top, rel=0.02
        )
    assert moved("backbone.net.patch_embed.proj.weight") == pytest.approx(0.1 * 0.5**6, rel=0.02)


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (tiny_model, ["backbone.net.layer3.0.conv1.weight", "backbone.net.layer4.0.conv1.weight", "side.weight"]),
        (
            lambda: AceSettings(**TINY_ACE).build(fresh=False),
            ["fine.stem.0.0.weight", "fine.hourglass.1.0.weight", "fine.to_pose.weight"],
        ),
    ],
)
def test_convolutional_networks_have_blocks_too(build, names):
    model = build()
    groups = optimiser_for(model, replace(SCHEDULE, backbone_rate=0.1, layer_decay=0.5), CPU).param_groups
    rates = {weight: group["rate"] for group in groups for weight in group["params"]}
    assert [rates[model.get_parameter(name)] for name in names] == pytest.approx([0.05, 0.1, 1])


def test_norms_biases_and_embeddings_do_not_decay(batch):
    plain, decayed = (stepped(batch, weight_decay=decay)[0].state_dict() for decay in (0, 10))
    changed = {name for name in plain if not torch.equal(plain[name], decayed[name])}
    assert {"to_maps.weight", "backbone.net.blocks.0.attn.qkv.weight"} <= changed
    assert all(plain[name].ndim > 1 and "pos_embed" not in name and "token" not in name for name in changed)


def test_beta2_is_the_memory_of_the_second_moment(batch):
    model = vit()
    stepper = Stepper(model.train(), replace(SCHEDULE, beta2=0.9), CPU)
    stepper(batch, 1e-3)
    weight = model.to_maps.weight
    torch.testing.assert_close(stepper.optimiser.state[weight]["exp_avg_sq"], 0.1 * weight.grad**2)


def test_ema_validates_and_keeps_the_averaged_weights(batch, tmp_path):
    model, kept, validated = vit(), Checkpoints(Location(str(tmp_path))), []
    expected = model.to_maps.weight.detach().clone()

    def report(report):
        expected.lerp_(model.to_maps.weight.detach(), 1 - min(0.2, report.step / (report.step + 10)))

    def validate(network, step):
        validated.append(network.to_maps.weight.detach().clone())
        return Report(step, score=-step)

    fit(model, lambda _: [batch] * 6, report, kept, schedule=replace(SCHEDULE, ema=0.2), validate=validate)
    kept.restore(BEST, best := vit())
    torch.testing.assert_close(validated[-1], expected)
    assert torch.equal(best.to_maps.weight, validated[-1])
    assert not torch.equal(best.to_maps.weight, model.to_maps.weight)


def test_a_resumed_run_has_the_average_and_the_loss_phase_of_an_unbroken_one(hands, tmp_path):
    def build():
        return tiny_model(loss=ScatLoss(pose_length=1e4, pose_length_every=4))

    batch = make_batch([[row] for row in rows_of(hands)[:4]], build().crop, Augmentation(), np.random.default_rng(0))
    schedule, results = replace(SCHEDULE, ema=0.9, grad_clip=100), []
    for name, stops in (("whole", [6]), ("broken", [3, 6])):
        kept = Checkpoints(Location(str(tmp_path / name)))
        for last in stops:
            seen = []
            fit(
                build(),
                lambda _: [batch] * 6,
                seen.append,
                kept,
                schedule=schedule,
                stop=lambda s=seen, n=last: s[-1].step == n,
            )
        kept.restore(BEST, best := build())
        results.append(best.state_dict())
    torch.testing.assert_close(*results, rtol=0, atol=0)
