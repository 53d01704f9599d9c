"""One hourglass stack with its heatmap and 3D heads."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from handcore.skeleton import JOINTS
from handnets.layers.backbone import Blocked
from handnets.layers.heatmaps import normalised, soft_argmax

# An estimate is flat: offsets from the template in units of UNIT_MM, 2D points from -1 to 1, and the side logit.
ESTIMATE_WIDTHS = (3 * JOINTS, 2 * JOINTS, 1)
UNIT_MM = 50.0
_SMALLEST_HALVED = 6


class Encoded(NamedTuple):
    features: Tensor
    estimate: Tensor
    log_maps: Tensor


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.path = nn.Sequential(*_convolution(channels, channels), *_convolution(channels, channels)[:2])
        nn.init.constant_(self.path[-1].weight, 0.2)  # type: ignore[arg-type]

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(maps + self.path(maps))


class _Hourglass(nn.Module):
    def __init__(self, channels: int, cells: int) -> None:
        super().__init__()
        deeper = cells // 2 >= _SMALLEST_HALVED and cells % 4 == 0
        inner = [_Hourglass(channels, cells // 2)] if deeper else []
        self.cells = cells
        self.below = nn.Sequential(_Residual(channels), *inner, _Residual(channels))
        self.beside = _convolution(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        below = self.below(functional.max_pool2d(maps, 2))
        return self.beside(maps) + functional.interpolate(below, (self.cells, self.cells))


class Encoder(Blocked):
    def __init__(self, size: int, channels: int, features: int) -> None:
        super().__init__()
        self.size, cells = size, size // 4
        self.stem = nn.Sequential(
            _convolution(3, channels // 2, 5, 2), _convolution(channels // 2, channels, 3, 2), _Residual(channels)
        )
        self.hourglass = nn.Sequential(_Hourglass(channels, cells), _convolution(channels, channels))
        self.to_maps = nn.Conv2d(channels, JOINTS, 1)
        self.from_maps, self.from_hourglass = nn.Conv2d(JOINTS, channels, 1), nn.Conv2d(channels, channels, 1)
        widths = [channels, channels, 2 * channels, 2 * channels, 2 * channels]
        self.shrink = nn.Sequential(*(_convolution(widths[at], widths[at + 1], stride=2) for at in range(4)))
        self.to_features = nn.Linear(widths[-1] * math.ceil(cells / 16) ** 2, features)
        self.from_points = nn.Linear(2 * JOINTS, features)
        self.to_pose = nn.Linear(features, 3 * JOINTS + 1)

    def blocks(self) -> list[list[nn.Parameter]]:
        return [list(self.stem.parameters()), list(self.hourglass.parameters())]

    def forward(self, crops: Tensor) -> Encoded:
        """From [N, 3, S, S] uint8, where S is a multiple of this encoder's size."""
        pixels = crops.float()
        if crops.shape[-1] != self.size:
            pixels = functional.avg_pool2d(pixels, crops.shape[-1] // self.size)
        before = self.stem((pixels - 115) / 60)
        after = self.hourglass(before)
        log_maps = normalised(self.to_maps(after))
        maps = log_maps.exp()
        # A Gaussian of one cell peaks at 1 / (2 pi).
        merged = before + self.from_hourglass(after) + self.from_maps(2 * math.pi * maps)
        shrunk = self.to_features(self.shrink(merged).flatten(1)).float()
        with torch.autocast(crops.device.type, enabled=False):
            points = soft_argmax(maps).flatten(1)
            features = functional.gelu(shrunk + self.from_points(3 * points))
            offsets, side = self.to_pose(features).split([3 * JOINTS, 1], dim=1)
        features = functional.layer_norm(features, features.shape[1:])
        return Encoded(features, torch.cat([offsets, points, side], dim=1), log_maps)
