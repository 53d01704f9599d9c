from dataclasses import replace

import numpy as np
import pytest
import torch

from handdata.batches import Augmentation, clip_at, make_batch
from handnets.contract import Output
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.scat.losses import PoseLength, scat_losses
from handnets.scat.settings import ScatLoss
from handnets.scat.transformer import JointTransformer
from handspan.config.loading import load_recipe
from handspan.config.recipe import model_settings
from handspan.readers import synthetic
from helpers import ingest_here, rows_of, tiny_model

BACKBONES = ["resnet50.a1_in1k", "hrnet_w18.ms_aug_in1k", "inception_v3.tv_in1k"]


def tensors(batch):
    return {name: torch.from_numpy(array) for name, array in batch.items()}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_papers_recipe_steps_at_224_px_and_every_weight_learns(hands, backbone, device):
    model = model_settings(load_recipe("scat", {"model.backbone": backbone}).model).build(fresh=False)
    batch = make_batch(
        [[row] for row in rows_of(hands)[:2]], model.crop, Augmentation(wrong_side=0), np.random.default_rng(0)
    )
    values = Stepper(model, Schedule(1), torch.device(device))(batch, 1e-4)
    assert batch["crops"].shape == (2, 1, 224, 224, 3)
    assert [block.shrink.out_features for block in model.transformer.blocks] == [392, 196, 3]
    assert [block.qkv.out_features // 3 // 8 for block in model.transformer.blocks] == [128, 64, 32]
    assert model.regressor.in_features == 1090
    assert all(value.isfinite() for value in values.values())
    assert values["loss/pose_length"] > 0
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)


def test_losses_by_hand():
    zeros = torch.zeros(1, 1, 21, 3)
    output = Output(zeros + 10, zeros[..., :2] + 4, torch.zeros(1, 1), {"coarse": zeros + 20})
    output.extras = {"length": torch.tensor([3.0]), "average_length": torch.tensor(2.0)}
    known, yes = torch.ones(1, 1, 21, dtype=bool), torch.ones(1, 1, dtype=bool)
    batch = {"joints_mm": zeros, "joints_px": zeros[..., :2], "valid_3d": known, "valid_2d": known}
    batch |= {"is_right": yes, "valid_side": yes}
    terms = scat_losses(output, batch, ScatLoss(coarse=1000), crop_size=112, progress=1).terms
    expected = {
        "joints_3d": 1e5 * 0.01**2,
        "joints_2d": 10 * 8,
        "side": 10 * np.log(2),
        "coarse": 0.4,
        "pose_length": 10,
    }
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected)
    relative = scat_losses(output, batch, ScatLoss(pose_length_form="relative", pose_length_every=4), 112, 1)
    assert relative.terms["pose_length"].item() == pytest.approx(4 * 10 * 0.5**2)
    distance = scat_losses(output, batch, ScatLoss(form_3d="distance"), 112, 1)
    assert distance.terms["joints_3d"].item() == pytest.approx(1e5 * 0.02 * 0.01 * 3**0.5, rel=0.01)


@pytest.mark.parametrize("how", [Augmentation(views=2), Augmentation(frames=2)])
def test_the_consistency_loss_forgives_true_motion_and_a_steady_error_but_not_jitter(how):
    run = rows_of(ingest_here(synthetic.read(12, clip_share=1), synthetic.ORIGIN))
    clips = [clip_at(run, at, how.frames) for at in range(4, 12)]
    batch = tensors(make_batch(clips, tiny_model().crop, how, np.random.default_rng(0)))

    def loss(joints_mm, progress=1.0):
        output = Output(joints_mm, batch["joints_px"], torch.zeros(8, 2), {"coarse": joints_mm})
        weights = ScatLoss(consistency=1e5, consistency_ramp=0.5)
        return scat_losses(output, batch, weights, 96, progress).terms["consistency"].item()

    frozen = batch["joints_mm"][:, [0, 0]]
    assert loss(batch["joints_mm"] + batch["axes"][:, :, None, :, 0] * 30) == pytest.approx(0, abs=1e-6)
    assert 0.1 < loss(frozen) == pytest.approx(loss(frozen, 0.5)) == pytest.approx(4 * loss(frozen, 0.125))


def test_stills_bring_other_stills_and_are_not_compared(hands):
    stills = rows_of(hands)[:8]
    clips = [clip_at(stills, at, 2) for at in range(4)]
    assert len({row.id for clip in clips for row in clip}) == 8
    batch = tensors(make_batch(clips, tiny_model().crop, Augmentation(frames=2), np.random.default_rng(0)))
    output = Output(0 * batch["joints_mm"], batch["joints_px"], torch.zeros(4, 2), {"coarse": batch["joints_mm"]})
    assert scat_losses(output, batch, ScatLoss(consistency=1e5), 96, 1).terms["consistency"] == 0


def test_pose_length_is_the_gradients_length_and_its_average_moves_slowly():
    module, tokens = PoseLength(every=1), torch.randn(4, 21, 3, requires_grad=True)
    assert module(2 * tokens, tokens, 2)["length"].tolist() == pytest.approx([2] * 4)
    assert module(3 * tokens, tokens, 3)["average_length"].item() == pytest.approx(2.01)
    assert module.state_dict()["average"].item() == pytest.approx(2.01)


def test_masking_is_for_training_only_and_keeps_the_position_code():
    transformer = JointTransformer(16, 2, 8, mask_rate=0.5, positional=True)
    transformer.blocks = torch.nn.Identity()
    tokens = torch.ones(2000, 21, 16)
    masked = (transformer(tokens) == transformer.position).all(dim=-1).sum(dim=1)
    assert (masked.min(), masked.max()) == (0, 10)
    assert masked.float().mean() == pytest.approx(21 / 4, abs=0.3)
    assert torch.equal(transformer.eval()(tokens), tokens + transformer.position)


def test_heads_do_not_change_the_number_of_weights():
    assert len({sum(weight.numel() for weight in tiny_model(heads=heads).parameters()) for heads in (2, 4, 8)}) == 1


def test_without_iterations_the_fine_pose_is_the_coarse_one():
    crops = torch.randint(256, (2, 1, 3, 96, 96), dtype=torch.uint8)
    for iterations in (0, 3):
        output, _ = tiny_model(iterations=iterations).eval()(crops, {})
        assert torch.equal(output.joints_mm, output.intermediate_mm["coarse"]) == (iterations == 0)


def test_rows_without_3d_labels_or_side_feed_only_the_losses_they_can(hands):
    rows, model = rows_of(hands)[:4], tiny_model()
    for row in rows:
        row.sample = replace(row.sample, joints_mm=np.full((21, 3), np.nan), camera=None, side="unknown")
    batch = make_batch([[row] for row in rows], model.crop, Augmentation(), np.random.default_rng(0))
    values = Stepper(model, Schedule(1), torch.device("cpu"))(batch, 1e-3)
    assert (values["loss/joints_3d"], values["loss/side"]) == (0, 0)
    assert values["loss/joints_2d"] > 0
    assert all(weight.isfinite().all() for weight in model.parameters())
