import copy

import pytest
import torch
from torch import nn

from handnets.layers.im2col_conv import PatchConv, use_patches
from handnets.loop.optimiser import AdamW


@pytest.mark.parametrize(("stride", "height", "width"), [(1, 3, 4), (2, 6, 5), (2, 7, 4)])
def test_patches_and_the_optimiser_train_as_torchs_own_do(stride, height, width, monkeypatch):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(8, 32, 3, stride, 1), nn.Conv2d(32, 32, 3, 1, 1, groups=2), nn.Conv2d(32, 4, 1))
    fast = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    use_patches(fast)
    assert [type(layer) for layer in fast] == [PatchConv, nn.Conv2d, nn.Conv2d]
    monkeypatch.setattr(PatchConv, "_conv_forward", None)  # so that the usual path cannot stand in
    maps = torch.randn(2, 8, height, width)
    for network, kind in ((plain, torch.optim.AdamW), (fast, AdamW)):
        optimiser = kind(network.parameters(), lr=0.01, weight_decay=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            network(maps).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)
