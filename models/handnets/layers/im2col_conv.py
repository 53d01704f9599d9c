"""A faster CPU path for the last convolutions of a backbone, whose weights far outnumber their pixels.

oneDNN reorders a convolution's weights on every call, forwards and backwards. On a small map that costs more than the
arithmetic. Gathering the patches and multiplying by the weights where they lie gives the same numbers.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_PIXELS_PER_CHANNEL = 2  # of a batch's output; above this oneDNN is faster


class PatchConv(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        rows, _, height, width = maps.shape
        stride = self.stride[0]
        small = rows * height * width <= _PIXELS_PER_CHANNEL * self.out_channels * stride**2
        if not (self.training and maps.is_cpu and small):
            return super().forward(maps)
        padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifted = [padded[:, y : y + height : stride, x : x + width : stride] for y in range(3) for x in range(3)]
        weights = self.weight.permute(0, 2, 3, 1).flatten(1)  # a view, for channels-last weights
        return functional.linear(torch.cat(shifted, dim=-1), weights, self.bias).permute(0, 3, 1, 2)


def use_patches(network: nn.Module) -> None:
    """Gives every plain 3x3 convolution of `network` that path. Its weights and their names stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.stride[0] == layer.stride[1]:
            shape = (layer.kernel_size, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
            if shape == ((3, 3), (1, 1), (1, 1), 1, "zeros"):
                layer.__class__ = PatchConv
