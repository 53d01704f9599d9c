"""Per-joint heatmaps over a square crop: the points that they stand for, and their loss."""

import torch
from torch import Tensor


def _centres(cells: int, like: Tensor) -> Tensor:
    return (torch.arange(cells, device=like.device, dtype=like.dtype) + 0.5) * (2 / cells) - 1


def to_px(points: Tensor, size: int) -> Tensor:
    """From coordinates in which the crop spans -1 to 1."""
    return (points + 1) * (size / 2) - 0.5


def from_px(points_px: Tensor, size: int) -> Tensor:
    return (points_px + 0.5) * (2 / size) - 1


def normalised(logits: Tensor) -> Tensor:
    """[..., h, w] log-probabilities, in float32."""
    return logits.float().flatten(-2).log_softmax(dim=-1).unflatten(-1, logits.shape[-2:])


def soft_argmax(maps: Tensor) -> Tensor:
    """[..., 2] mean x and y, from -1 to 1, of [..., h, w] probabilities."""
    centres = _centres(maps.shape[-1], maps)
    return torch.stack([(maps.sum(dim=axis) * centres).sum(dim=-1) for axis in (-2, -1)], dim=-1)


def heatmap_loss(log_maps: Tensor, points: Tensor, known: Tensor, sigma_cells: float) -> Tensor:
    """Cross-entropy against a Gaussian round each known point that lies in the crop."""
    cells = log_maps.shape[-1]
    offsets = (_centres(cells, points) - points[..., None]) * (cells / 2 / sigma_cells)
    across, down = (-offsets.square() / 2).softmax(dim=-1).unbind(dim=-2)
    entropy = -((log_maps * across[..., None, :]).sum(dim=-1) * down).sum(dim=-1)
    return (entropy * (known & (points.abs() < 1).all(dim=-1))).mean()
