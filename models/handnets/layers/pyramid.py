"""A feature pyramid. A network holds its two lists of layers itself, since stored weights are named after them."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


def pyramid_layers(channels: Sequence[int], width: int) -> tuple[nn.ModuleList, nn.ModuleList]:
    """A lateral for each of a backbone's maps, and a blend for each but the coarsest."""
    laterals = [nn.Sequential(nn.Conv2d(count, width, 1, bias=False), nn.BatchNorm2d(width)) for count in channels]
    blends = [
        nn.Sequential(nn.ReLU(), nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width))
        for _ in channels[1:]
    ]
    return nn.ModuleList(laterals), nn.ModuleList(blends)


def top_down(maps: Sequence[Tensor], laterals: nn.ModuleList, blends: nn.ModuleList) -> Tensor:
    """At the size of the first map, which is the finest."""
    *finer, features = (lateral(level) for lateral, level in zip(laterals, maps, strict=True))
    for level, blend in zip(finer[::-1], blends, strict=True):
        features = blend(level + functional.interpolate(features, level.shape[2:]))
    return features
