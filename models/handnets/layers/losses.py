"""Distances and the side loss, as means over all rows, labelled or not."""

from torch import Tensor
from torch.nn import functional

from handnets.contract import TensorBatch

_SMOOTH = 0.03  # gives a length a gradient at zero


def lengths(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1) + _SMOOTH**2).sqrt() - _SMOOTH


def mean_distance(predicted: Tensor, labels: Tensor, known: Tensor) -> Tensor:
    return (lengths(predicted - labels) * known).mean()


def labelled_mpjpe(joints_mm: Tensor, batch: TensorBatch) -> Tensor:
    """For the log: the mean over labelled joints alone."""
    known = batch["valid_3d"]
    return ((joints_mm.detach() - batch["joints_mm"]).norm(dim=-1) * known).sum() / known.sum().clamp(min=1)


def side_loss(logit: Tensor, batch: TensorBatch) -> Tensor:
    right, known = batch["is_right"].float(), batch["valid_side"].float()
    return functional.binary_cross_entropy_with_logits(logit, right.expand_as(logit), weight=known.expand_as(logit))
