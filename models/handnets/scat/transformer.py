"""The shrinking transformer: 21 joint tokens in, a 3D offset for each out."""

import torch
from torch import Tensor, nn

from handcore.skeleton import JOINTS


def sine_encoding(width: int) -> Tensor:
    angles = torch.arange(JOINTS)[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class Block(nn.Module):
    """Pre-norm attention with a residual, then an MLP that does the shrinking."""

    def __init__(self, width: int, out_width: int, heads: int, attention_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * attention_width, bias=False)
        self.merge = nn.Linear(attention_width, width)
        hidden = 3 * width // 4
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU())
        self.shrink = nn.Linear(hidden, out_width)

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # Spelt out because the fused attention kernels have no double backward, which pose length needs.
        weights = (q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5).softmax(dim=-1)
        tokens = tokens + self.merge((weights @ v).transpose(1, 2).flatten(2))
        return self.shrink(self.mlp(tokens))


class JointTransformer(nn.Module):
    position: Tensor

    def __init__(self, width: int, heads: int, attention_width: int, mask_rate: float, positional: bool) -> None:
        super().__init__()
        self.mask_rate = mask_rate
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.register_buffer("position", sine_encoding(width) * positional, persistent=False)
        widths = (width, width // 2, width // 4, 3)
        blocks = [Block(widths[i], widths[i + 1], heads, attention_width >> i) for i in range(3)]
        self.blocks = nn.Sequential(*blocks)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.blocks((self._masked(tokens) if self.training else tokens) + self.position)

    def _masked(self, tokens: Tensor) -> Tensor:
        """Masked joint modelling: each row loses a random share of its tokens, from none to `mask_rate`."""
        rows, device = tokens.shape[0], tokens.device
        count = (torch.rand(rows, 1, device=device) * self.mask_rate * JOINTS).round()
        masked = torch.rand(rows, JOINTS, device=device).argsort(dim=1) < count
        # Through where() even at rate 0, so that DDP always sees the mask token used.
        return torch.where(masked[..., None], self.mask_token, tokens)
