"""From each joint's 2D position and image features to a token that knows the whole hand."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handcore.skeleton import INDEX_MCP, JOINTS, WRIST
from handnets.lifter.settings import HEAD_WIDTH

_SHAPE_WIDTH = 256
# Stored weights depend on these.
_POINT_GAIN, _AFFINITY_UNIT = 3, 10


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // HEAD_WIDTH
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Linear(width, width)
        self.affinity = nn.Parameter(torch.zeros(self.heads, JOINTS, JOINTS))  # of one joint for another
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.before(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        bias = (_AFFINITY_UNIT * self.affinity).to(query.dtype)
        attended = functional.scaled_dot_product_attention(query, key, value, bias)  # [N, heads, 21, HEAD_WIDTH]
        tokens = tokens + self.after(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class LiftingTransformer(nn.Module):
    def __init__(self, width: int, blocks: int, context: int) -> None:
        super().__init__()
        self.from_look = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.from_place = nn.Linear(4, width)
        self.from_shape = nn.Sequential(
            nn.Linear(5 * JOINTS, _SHAPE_WIDTH), nn.GELU(), nn.Linear(_SHAPE_WIDTH, _SHAPE_WIDTH)
        )
        self.from_context = nn.Sequential(nn.LayerNorm(context), nn.Linear(context, _SHAPE_WIDTH))
        self.to_joints = nn.Linear(_SHAPE_WIDTH, JOINTS * width)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(blocks)), nn.LayerNorm(width))

    def forward(
        self, points: Tensor, entropy: Tensor, joint_features: Tensor, context: Tensor, feature_mask: Tensor
    ) -> Tensor:
        """[N, 21, width] tokens, from `points` [N, 21, 2] and their heatmaps' `entropy` [N, 21, 1].

        `joint_features` [N, 21, width] and `context` [N, C] count only where `feature_mask` [N, 1] is 1.
        """
        centred = _POINT_GAIN * (points - points.mean(dim=1, keepdim=True))
        shape = self.from_shape(torch.cat([centred, _rotation_aligned(centred), entropy], dim=2).flatten(1))
        whole = self.to_joints(functional.gelu(shape + feature_mask * self.from_context(context)))
        own = self.from_place(torch.cat([centred, entropy, feature_mask[:, None].expand_as(entropy)], dim=2))
        seen = feature_mask[:, None] * self.from_look(joint_features)
        return self.blocks(whole.unflatten(1, (JOINTS, -1)).float() + own + seen)


def _rotation_aligned(points: Tensor) -> Tensor:
    """Turned so that the palm points one way. Depth does not depend on that turn, which would be slow to learn."""
    palm = points[:, INDEX_MCP::4].mean(dim=1, keepdim=True) - points[:, WRIST : WRIST + 1]
    cos, sin = (palm / (palm.square().sum(dim=2, keepdim=True) + 0.1).sqrt()).unbind(dim=2)
    x, y = points.unbind(dim=2)
    return torch.stack([x * cos + y * sin, y * cos - x * sin], dim=2)
