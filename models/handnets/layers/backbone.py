"""Pretrained networks from timm: what all share, and the convolutional ones."""

import logging
from abc import ABC, abstractmethod
from typing import Any

import timm
import torch
from timm.layers import Conv2dSame
from torch import Tensor, nn

from handcore.errors import InputError

# timm warns about the classifier's weights, which a feature extractor never uses.
logging.getLogger("timm").setLevel(logging.ERROR)


class Blocked(nn.Module, ABC):
    """A feature extractor, to which `train.backbone_rate` and `train.layer_decay` apply."""

    @abstractmethod
    def blocks(self) -> list[list[nn.Parameter]]:
        """Each block's weights, from the pixels up."""


class PretrainedBackbone(Blocked):
    mean: Tensor
    std: Tensor

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(net.pretrained_cfg[key]).view(3, 1, 1))

    def normalised(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


class Backbone(PretrainedBackbone):
    """Gives the feature maps of some strides, and its last."""

    def __init__(self, name: str, *, pretrained: bool, strides: tuple[int, ...] = (8,)) -> None:
        super().__init__(create_network(name, pretrained, features_only=True))
        for path, layer in list(self.net.named_modules()):
            if isinstance(layer, Conv2dSame):
                self.net.set_submodule(path, _FixedPadding(layer))
        has = self.net.feature_info.reduction()
        if lacks := [stride for stride in strides if stride not in has]:
            raise InputError(f"model.backbone: '{name}' has no stride-{lacks[0]} feature map; use a convolutional one")
        self._taken = [*map(has.index, strides), -1]
        with torch.enable_grad():
            maps = self.eval()(torch.zeros(1, 3, 96, 96))
            self.channels = tuple(map_.shape[1] for map_ in maps)
            # HRNet has branches that feed none of these maps. DDP would wait for their gradients.
            weights = list(self.net.parameters())
            gradients = torch.autograd.grad([map_.sum() for map_ in maps], weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)
        self.train()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.net(self.normalised(pixels))
        return [maps[at] for at in self._taken]

    def blocks(self) -> list[list[nn.Parameter]]:
        """A block is a stage. Single layers, such as the stem's, join the block before them."""
        blocks: list[list[nn.Parameter]] = [[]]
        for name, child in self.net.named_children():
            for stage in child if name in ("blocks", "stages") else [child]:
                if any(list(layer.parameters()) for layer in stage.children()):
                    blocks.append([])
                blocks[-1] += stage.parameters()
        return blocks


class _FixedPadding(nn.Module):
    """TensorFlow's "same" padding, for sides that the stride divides, as those of all our pictures are.

    timm works it out from each picture's size, and exporting that for pictures of any size does not end.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self._options: dict[str, Any] = {"stride": layer.stride, "dilation": layer.dilation, "groups": layer.groups}
        sides = zip(layer.kernel_size, layer.dilation, layer.stride, strict=True)
        down, across = (max((kernel - 1) * dilation + 1 - stride, 0) for kernel, dilation, stride in sides)
        self._padding = (across // 2, across - across // 2, down // 2, down - down // 2)

    def forward(self, maps: Tensor) -> Tensor:
        padded = nn.functional.pad(maps, self._padding)
        if not (self._options["groups"] > 1 and maps.is_cpu and maps.dtype == torch.bfloat16):
            return nn.functional.conv2d(padded, self.weight, self.bias, **self._options)
        with torch.autocast("cpu", enabled=False):  # in bfloat16, oneDNN's backward pass takes up to 15 times as long
            return nn.functional.conv2d(padded.float(), self.weight, self.bias, **self._options).to(maps.dtype)


def create_network(name: str, pretrained: bool, **options: Any) -> nn.Module:
    # is_model() accepts hub and folder prefixes, with which a model folder could make loading fetch things.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"model.backbone: timm has no model '{name}'; try resnet18.a1_in1k")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:
        mend = " Set model.pretrained=false to train without a download." if pretrained else ""
        raise InputError(f"model.backbone: '{name}' cannot be built: {error}.{mend}") from error
