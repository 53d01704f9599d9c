import timm
import torch

from handcore.cards import DETECTOR
from handnets.layers.backbone import Backbone
from handnets.packaging.graph import checked_graph
from handspan.config.loading import load_recipe

SETTINGS = load_recipe("general-vit").finder.model


@torch.no_grad()
def test_fixed_padding_gives_timms_own_maps():
    ours = Backbone(SETTINGS.backbone, pretrained=False).eval()
    theirs = timm.create_model(SETTINGS.backbone, features_only=True).eval()
    theirs.load_state_dict(ours.net.state_dict())
    pixels = torch.randn(1, 3, 64, 96)
    torch.testing.assert_close(ours.net(pixels), theirs(pixels), rtol=1e-5, atol=0)


def test_the_detector_that_may_ship_converts_for_pictures_of_any_size():
    _, difference = checked_graph(DETECTOR, SETTINGS.build(fresh=False).eval())
    assert difference < 0.001
