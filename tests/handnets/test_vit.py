"""The lifter on a plain ViT, with presence."""

import numpy as np
import pytest
import torch

from handcore.errors import InputError
from handcore.skeleton import BONES
from handdata.batches import Augmentation, make_batch
from handnets.layers.vit import VitBackbone
from handnets.lifter.model import _bone_length_loss, _fingertip_loss
from handnets.lifter.settings import LifterSettings
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.pose.part import batch_maker
from helpers import TINY_VIT, right_hand, rows_of

DINO = "vit_small_patch14_reg4_dinov2.lvd142m"


def lifter(**changes):
    torch.manual_seed(0)
    return LifterSettings(**TINY_VIT | changes).build(fresh=False)


@torch.no_grad()
def test_its_last_tokens_are_timms_own():
    backbone, pixels = VitBackbone(DINO, pretrained=False, crop_size=70).eval(), 255 * torch.rand(2, 3, 70, 70)
    for block in backbone.net.blocks:
        torch.nn.init.uniform_(block.ls1.gamma), torch.nn.init.uniform_(block.ls2.gamma)
    patches, _ = backbone(pixels)
    expected = backbone.net.forward_features(backbone.normalised(pixels))[:, 5:]
    torch.testing.assert_close(patches[..., 384:].flatten(1, 2), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"), [({"crop_size": 70}, "try 64 or 80"), ({"backbone": "test_resnet", "crop_size": 80}, "of 32")]
)
def test_a_crop_that_does_not_fit_the_backbone_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        lifter(**changes)


def test_weights_of_one_crop_size_start_a_larger_one():
    small, large = lifter(), lifter(crop_size=80)
    ramp = torch.arange(4.0).repeat(4)[:, None]  # each patch's column
    small.backbone.net.pos_embed.data[0, 1:] = ramp
    large.load_state_dict(small.state_dict())
    columns = large.backbone.net.pos_embed[0, 1:, 0].view(5, 5)
    assert (columns.diff(dim=1) > 0).all() and columns.diff(dim=0).abs().max() < 1e-4
    assert large.infer(torch.zeros(1, 80, 80, 3, dtype=torch.uint8), {})["joints_px"].shape == (1, 21, 2)


def test_it_learns_presence_with_every_weight_in_use(hands):
    model = lifter(presence=True)
    rows, how = rows_of(hands)[:8], Augmentation(no_hand=0.5)
    batch = make_batch([[row] for row in rows], model.crop, how, np.random.default_rng(0))
    stepper = Stepper(model.train(), Schedule(1, precision="fp32"), torch.device("cpu"))
    for _ in range(40):
        stepper(batch, 2e-3)
    assert all(weight.grad is not None for weight in model.parameters())
    said = model.eval().infer(torch.from_numpy(batch["crops"][:, 0]), {})["presence_logit"] > 0
    assert set(batch["present"][:, 0]) == {True, False}
    assert said.tolist() == batch["present"][:, 0].tolist()


def test_fine_tuning_keeps_teaching_presence_and_the_first_look():
    taught, plain = (
        batch_maker(lifter(presence=presence, upright=True), Augmentation(), [], 0).augmentation
        for presence in (True, False)
    )
    assert taught.no_hand and taught.first_look
    assert plain == Augmentation()


def test_bones_punish_a_small_hand_and_fingertips_an_open_pinch():
    truth = torch.tensor(right_hand() - right_hand()[0])[None, None]
    truth[..., 8, :] = truth[..., 4, :] + 5
    truth[..., 20, :] = truth[..., 4, :] + 50
    batch = {"joints_mm": truth, "valid_3d": torch.ones(1, 1, 21, dtype=torch.bool)}
    bones = torch.tensor(BONES).T
    assert _bone_length_loss(-truth, batch, *bones) == 0 < _bone_length_loss(0.9 * truth, batch, *bones)
    pinching, free = (truth + 10 * torch.eye(21)[tip, :, None] for tip in (8, 20))
    assert _fingertip_loss(truth + 7, batch) < 1e-6
    assert _fingertip_loss(pinching, batch) == pytest.approx(3 * _fingertip_loss(free, batch))
