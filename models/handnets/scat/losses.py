"""SCAT's three losses, and the side, coarse and consistency terms that Handspan adds."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handnets.contract import Losses, Output, TensorBatch
from handnets.layers.losses import labelled_mpjpe, lengths, side_loss
from handnets.layers.ranks import from_every_rank
from handnets.scat.settings import ScatLoss

_PAPER_CROP = 224
_AVERAGE_RATE = 0.01
_DISTANCE_SCALE_M = 0.02  # brings a distance to the size of a squared error, so both forms take the same weights


class PoseLength(nn.Module):
    """L: how far the offsets move, in a random direction, for a change of the tokens. a: L's average."""

    average: Tensor

    def __init__(self, every: int) -> None:
        super().__init__()
        self._every = every
        self.register_buffer("average", torch.zeros(()))

    def forward(self, offsets_m: Tensor, tokens: Tensor, steps_done: int) -> dict[str, Tensor]:
        if steps_done % self._every:
            return {"length": self.average.clone(), "average_length": self.average.clone()}
        direction = functional.normalize(torch.randn_like(offsets_m).flatten(1)).view_as(offsets_m)
        [gradient] = torch.autograd.grad((offsets_m * direction).sum(), tokens, create_graph=True)
        length = gradient.flatten(1).norm(dim=1)
        mean = from_every_rank(length).mean()
        average = torch.where(self.average > 0, self.average.lerp(mean, _AVERAGE_RATE), mean)
        self.average.copy_(average)
        return {"length": length, "average_length": average}


def scat_losses(output: Output, batch: TensorBatch, weights: ScatLoss, crop_size: int, progress: float) -> Losses:
    valid_3d, valid_2d = batch["valid_3d"][..., None], batch["valid_2d"][..., None]
    error_mm = (output.joints_mm - batch["joints_mm"]) * valid_3d
    coarse_mm = (output.intermediate_mm["coarse"] - batch["joints_mm"]) * valid_3d
    error_px = (output.joints_px - batch["joints_px"]) * valid_2d * (_PAPER_CROP / crop_size)
    in_3d = _squared if weights.form_3d == "squared" else _distance
    terms = {
        "joints_3d": weights.joints_3d * in_3d(error_mm),
        "joints_2d": weights.joints_2d * error_px.abs().mean(),
        "side": weights.side * side_loss(output.side_logit, batch),
    }
    watched = {
        "mpjpe_mm": labelled_mpjpe(output.joints_mm, batch),
        "coarse_mpjpe_mm": labelled_mpjpe(output.intermediate_mm["coarse"], batch),
    }
    if weights.coarse:
        terms["coarse"] = weights.coarse * in_3d(coarse_mm)
    if weights.consistency and output.joints_mm.shape[1] > 1:
        ramp = min(progress / weights.consistency_ramp, 1) if weights.consistency_ramp else 1
        terms["consistency"] = weights.consistency * ramp * in_3d(_jitter_mm(output, batch))
    if "length" in output.extras:
        length, average = output.extras["length"], output.extras["average_length"]
        unit = average.clamp(min=1e-12) if weights.pose_length_form == "relative" else 1
        terms["pose_length"] = (
            weights.pose_length * weights.pose_length_every * ((length - average) / unit).square().mean()
        )
        watched["pose_length"] = length.detach().mean()
    return Losses(terms, watched)


def _squared(error_mm: Tensor) -> Tensor:
    return (error_mm / 1000).square().mean()


def _distance(error_mm: Tensor) -> Tensor:
    """Unlike a square, it still pulls at errors of a millimetre or two, which is the size of jitter."""
    return (lengths(error_mm) / 1000).mean() * _DISTANCE_SCALE_M


def _jitter_mm(output: Output, batch: TensorBatch) -> Tensor:
    """How joints move from one picture of a row to the next, less any labelled motion, in the source camera's axes."""
    seen, labelled = batch["valid_2d"], batch["valid_3d"]
    comparable = (
        batch["continues_track"][:, 1:, None] & seen[:, 1:] & seen[:, :-1] & (labelled[:, 1:] == labelled[:, :-1])
    )
    return ((output.joints_mm - batch["joints_mm"]) @ batch["axes"]).diff(dim=1) * comparable[..., None]
