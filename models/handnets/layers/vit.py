"""A plain vision transformer from timm as a backbone (Dosovitskiy et al., 2021; DINOv2: Oquab et al., 2024).

Shapes: N crops, G patches along a side, C the transformer's width.
"""

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from handcore.errors import InputError
from handnets.layers.backbone import PretrainedBackbone, create_network


def is_plain_vit(name: str) -> bool:
    return timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])


class VitBackbone(PretrainedBackbone):
    def __init__(self, name: str, *, pretrained: bool, crop_size: int) -> None:
        super().__init__(create_network(name, pretrained, img_size=crop_size, num_classes=0, global_pool=""))
        patch = self.net.patch_embed.patch_size[0]
        if crop_size % patch:
            below = crop_size // patch * patch
            raise InputError(
                f"model.crop_size: '{name}' has patches of {patch} pixels, which do not divide {crop_size}; "
                f"try {below} or {below + patch}"
            )
        self.grid, self.width = crop_size // patch, self.net.embed_dim
        self._early_block = max(len(self.net.blocks) // 3, 1)
        self.register_load_state_dict_pre_hook(_resample_positions)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """[N, G, G, 2C] tokens of an early block and of the last, side by side; and an [N, 2C] summary."""
        net = self.net
        tokens = net.norm_pre(net._pos_embed(net.patch_embed(self.normalised(pixels))))
        if torch.is_autocast_enabled("cpu") and tokens.is_cpu:
            tokens = tokens.bfloat16()  # on a CPU, float32 residuals cost more in memory traffic than they add
        taken = []
        for number, block in enumerate(net.blocks, 1):
            # The fused kernel's backward pass is the slower on a CPU, at these few tokens.
            block.attn.fused_attn = not tokens.is_cpu
            tokens = _residual(tokens, block.attn(block.norm1(tokens)), block.ls1)
            tokens = _residual(tokens, block.mlp(block.norm2(tokens)), block.ls2)
            if number == self._early_block:
                taken.append(net.norm(tokens))
        last = net.norm(tokens)
        patches = torch.cat([*taken, last], dim=2)[:, net.num_prefix_tokens :]
        summary = torch.cat([last[:, 0], last[:, net.num_prefix_tokens :].mean(dim=1)], dim=1)
        return patches.unflatten(1, (self.grid, self.grid)), summary.float()

    def blocks(self) -> list[list[nn.Parameter]]:
        blocks = [list(block.parameters()) for block in self.net.blocks]
        blocks[-1] += self.net.norm.parameters()
        above = {weight for block in blocks for weight in block}
        return [[weight for weight in self.parameters() if weight not in above], *blocks]


def _residual(tokens: Tensor, branch: Tensor, layer_scale: nn.Module) -> Tensor:
    """In the tokens' own precision, which timm's float32 layer scale would raise."""
    gamma = getattr(layer_scale, "gamma", None)
    return tokens + branch if gamma is None else torch.addcmul(tokens, branch, gamma.to(branch.dtype))


def _resample_positions(backbone: VitBackbone, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Lets weights that were trained at one crop size start a run at another."""
    net, key = backbone.net, f"{prefix}net.pos_embed"
    if key in weights and weights[key].shape[2] == backbone.width:
        prefix_tokens = 0 if net.no_embed_class else net.num_prefix_tokens
        weights[key] = resample_abs_pos_embed(weights[key], [backbone.grid] * 2, num_prefix_tokens=prefix_tokens)
