"""The detector's network and losses: a feature pyramid, and a head as in CenterNet (Zhou et al., 2019)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from handcore.detector import STRIDE
from handnets.contract import Losses, Network, State, TensorBatch
from handnets.detector.settings import DetectorSettings
from handnets.layers.backbone import Backbone
from handnets.layers.pyramid import pyramid_layers, top_down

# Stored weights depend on these units: of a hand's size, and of its offset from a cell in hand sizes.
_UNIT_PX, _OFFSET_UNIT = 48.0, 0.3
# In hand sizes from its centre: cells within the first must find it, and within the second may.
_CORE, _RIM = 0.18, 0.35
_LEAST_REACH_PX = 0.75 * STRIDE / _CORE  # so that every hand has a cell in its core
_MAYBE_A_HAND = 0.85
_LEAST_FOCUS = 0.05
_FALSE_WEIGHT, _BOX_WEIGHT = 0.5, 0.6


class DetectorNet(Network):
    def __init__(self, settings: DetectorSettings, *, pretrained: bool) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.backbone = Backbone(settings.backbone, pretrained=pretrained, strides=(STRIDE, 2 * STRIDE))
        self.laterals, self.blends = pyramid_layers(self.backbone.channels, width)
        self.head = nn.Conv2d(width, 4, 3, 1, 1)
        self.head.weight.data.mul_(0.1)
        self.head.bias = nn.Parameter(torch.tensor([-3.5, 0, 0, 0]))

    def forward(self, pictures: Tensor) -> Tensor:
        """From [B, H, W, 3] uint8 to [B, h, w, 4]: each cell's logit, and its hand's x, y and side in pixels."""
        pyramid = self.backbone(pictures.permute(0, 3, 1, 2).float())
        features = top_down(pyramid, self.laterals, self.blends)
        cells = self.head(functional.relu(features)).float().permute(0, 2, 3, 1)
        side = _UNIT_PX * cells[..., 3:].clamp(-2, 2).exp()
        return torch.cat([cells[..., :1], _centres(cells) + _OFFSET_UNIT * side * cells[..., 1:3], side], dim=3)

    def on_batch(self, forward: Callable[..., Any], batch: TensorBatch) -> Tensor:
        return forward(batch["crops"])

    def infer(self, pictures: Tensor, state: State) -> dict[str, Tensor]:
        cells = self(pictures)
        return {"cells": torch.cat([cells[..., :1].sigmoid(), cells[..., 1:]], dim=3)}

    def losses(self, output: Tensor, batch: TensorBatch) -> Losses:
        """A focal loss (Lin et al., 2017) on each cell's score, and an L1 loss on the boxes of cells near a hand.

        Shapes: B pictures, K = h w cells, and M hands, of size zero where a picture has fewer.
        """
        boxes_xys, cells = batch["boxes_xys"], output.flatten(1, 2)  # [B, M, 3], [B, K, 4]
        reach = boxes_xys[..., 2].clamp(min=_LEAST_REACH_PX)  # [B, M]
        offsets = _centres(output).flatten(0, 1)[:, None] - boxes_xys[:, None, :, :2]  # [B, K, M, 2]
        distances = torch.where(boxes_xys[:, None, :, 2] > 0, offsets.norm(dim=3) / reach[:, None], torch.inf)

        # Each cell belongs to its nearest hand. From here on, all is [B, K].
        distance, owner = distances.min(dim=2)
        wanted = boxes_xys.gather(1, owner[..., None].expand(-1, -1, 3))
        size = wanted[..., 2].clamp(min=1)
        clear = batch["clear"].gather(1, owner)
        core, rim = clear & (distance < _CORE), distance < _RIM
        weight = 1 / (torch.pi * (_CORE * reach.gather(1, owner) / STRIDE) ** 2)  # a hand's core sums to about 1

        logit = cells[..., 0]
        score = logit.detach().sigmoid()
        # A set that labels one hand in a picture may show others, so there a confident detection is not a false one.
        unlabelled = batch["unchecked"].flatten(1) & (score > _MAYBE_A_HAND) & (distance > 1)
        # A hand with a very low score counts for less: one that nobody could make out would teach it to guess.
        missed = functional.softplus(-logit) * (score + _LEAST_FOCUS).sqrt() * core * weight
        false = functional.softplus(logit) * (score + _LEAST_FOCUS) * ~(rim | unlabelled)
        errors = (cells[..., 1:3] - wanted[..., :2]).abs().sum(dim=2) / size + (cells[..., 3] / size).log().abs()
        terms = {
            "missed": missed,
            "false": _FALSE_WEIGHT * false,
            "place": _BOX_WEIGHT * errors * (clear & rim) * weight,
        }
        return Losses({name: term.sum(dim=1).mean() for name, term in terms.items()})


def _centres(cells: Tensor) -> Tensor:
    """[h, w, 2] in pixels, of [B, h, w, 4] cells."""
    down, across = (torch.arange(count, device=cells.device) * STRIDE + (STRIDE - 1) / 2 for count in cells.shape[1:3])
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=2)
