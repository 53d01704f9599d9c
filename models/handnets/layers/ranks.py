"""What must see the whole batch when several workers each hold a share of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def several_ranks() -> bool:
    return dist.is_initialized() and dist.get_world_size() > 1


def from_every_rank(rows: Tensor) -> Tensor:
    """Each rank's rows, one after another, with no gradient."""
    if not several_ranks():
        return rows.detach()
    parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, rows.detach().contiguous())
    return torch.cat(parts)


def share_batch_statistics(model: nn.Module, device: torch.device) -> AbstractContextManager[Any]:
    """Makes batch norm use every rank's rows. Forward passes must run inside what this returns."""
    if not several_ranks():
        return nullcontext()
    if device.type == "cpu":
        return _SharedStatistics()
    convert_sync_batchnorm(model)
    return nullcontext()


class _SharedStatistics(TorchFunctionMode):
    """torch's `SyncBatchNorm` runs only on GPUs."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.batch_norm and kwargs["training"]:
            return _batch_norm(*args, **kwargs)
        return func(*args, **kwargs)


def _batch_norm(
    maps: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    values, ranks = maps.float().movedim(1, -1), dist.get_world_size()
    rows = values.flatten(0, -2)
    own_mean = rows.mean(dim=0)
    own_var = (rows - own_mean).square().mean(dim=0)
    # In float64, since the variance is a small difference of two large sums.
    sums = _Sum.apply(torch.stack([own_mean.double(), own_var + own_mean.double().square()])) / ranks
    mean, variance = sums[0].float(), (sums[1] - sums[0].square()).float()
    if running_mean is not None and running_var is not None:
        count = len(rows) * ranks
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    gain = (variance + eps).rsqrt() * (1 if weight is None else weight)
    return torch.addcmul((0 if bias is None else bias) - mean * gain, values, gain).movedim(-1, 1).to(maps.dtype)


class _Sum(torch.autograd.Function):
    """Over the ranks. Every rank's loss depends on the sum, so its gradient is summed too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _Sum.apply(gradients[0])
