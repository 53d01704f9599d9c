"""An ImageNet network from timm that gives the feature maps of some strides, and its last."""

import logging

import timm
import torch
from torch import Tensor, nn

from handcore.errors import InputError

# timm warns about the classifier's weights, which a feature extractor never uses.
logging.getLogger("timm").setLevel(logging.ERROR)


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, *, pretrained: bool, strides: tuple[int, ...] = (8,)) -> None:
        super().__init__()
        net = _create(name, pretrained)
        has = net.feature_info.reduction()  # type: ignore[union-attr,operator]
        if lacks := [stride for stride in strides if stride not in has]:
            raise InputError(f"model.backbone: '{name}' has no stride-{lacks[0]} feature map; use a convolutional one")
        self.net, self._taken = net, [*map(has.index, strides), -1]
        for key in ("mean", "std"):
            values = net.pretrained_cfg[key]  # type: ignore[index]
            self.register_buffer(key, 255 * torch.tensor(values).view(3, 1, 1))
        with torch.enable_grad():
            maps = self.eval()(torch.zeros(1, 3, 96, 96))
            self.channels = tuple(map_.shape[1] for map_ in maps)
            # HRNet has branches that feed none of these maps. DDP would wait for their gradients.
            weights = list(net.parameters())
            gradients = torch.autograd.grad([map_.sum() for map_ in maps], weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)
        self.train()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.net((pixels - self.mean) / self.std)
        return [maps[at] for at in self._taken]


def _create(name: str, pretrained: bool) -> nn.Module:
    # is_model() accepts hub and folder prefixes, with which a model folder could make loading fetch things.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"model.backbone: timm has no model '{name}'; try resnet18.a1_in1k")
    try:
        return timm.create_model(name, pretrained=pretrained, features_only=True)
    except Exception as error:
        mend = " Set model.pretrained=false to train without a download." if pretrained else ""
        raise InputError(f"model.backbone: '{name}' cannot be built: {error}.{mend}") from error
