"""Whether a frame needs the fine encoder: Gaussian kernels on how far the coarse features have moved."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from handcore.estimator import FINE_BUDGET
from handcore.skeleton import JOINTS
from handnets.ace.encoder import UNIT_MM
from handnets.contract import State

KERNELS = 4
CUES = 2 * KERNELS + 4
_KERNEL_WIDTH = 16
_POSE_KERNEL_MM = 12.0
_LOGIT_UNIT = 4.0  # so that a short schedule can move the logits as far as they need
_HOT, _COLD, _COOLING = 5.0, 0.5, 0.9
# A budget is kept as credit, in fine frames. Each frame earns the budget, and credit raises the gate's logit.
_MOST_CREDIT, _NEUTRAL_CREDIT = 6.0, -0.5
_FIRST_DEBT, _DEBT_PER_FRAME, _MOST_DEBT = 0.8, 0.015, 2.0  # a burst of motion may borrow; a short stream only little
_LOGITS_PER_CREDIT = 0.7
_NEUTRAL_BUDGET_LOGIT = -1.5  # the budget at which the gate's own choice is not shifted


class Gate(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.metric = nn.Linear(features, KERNELS * _KERNEL_WIDTH, bias=False)
        with torch.no_grad():  # from a wide kernel to a narrow one
            self.metric.weight.mul_(2.0 ** torch.arange(KERNELS).repeat_interleave(_KERNEL_WIDTH)[:, None])
        self.log_widths_mm = nn.Parameter(torch.full((3,), math.log(_POSE_KERNEL_MM)))
        self.to_logits = nn.Linear(CUES, 2)
        nn.init.zeros_(self.to_logits.weight)
        nn.init.zeros_(self.to_logits.bias)

    def cues(self, features: Tensor, estimate: Tensor, state: State) -> Tensor:
        """Agreements from 0 to 1, and how recent the last fine frame is.

        The coarse features are held against those of that frame and of the frame before, and so is the coarse pose.
        The last agreement is between the two encoders on that frame: where they differed, they soon will again.
        """
        moves = self.metric(features[:, None] - torch.stack([state["anchor"].detach(), state["previous"]], dim=1))
        learned = (-moves.unflatten(2, (KERNELS, _KERNEL_WIDTH)).square().mean(dim=-1)).exp().flatten(1)
        since = estimate - state["held"] + state["correction"]
        gaps = torch.stack([since, estimate - state["rough"], state["correction"]], dim=1).detach()
        offsets = gaps[..., : 3 * JOINTS].unflatten(2, (JOINTS, 3))
        gaps_mm2 = (offsets - offsets[:, :, :1]).square().sum(dim=-1).mean(dim=-1) * UNIT_MM**2
        return torch.cat(
            [learned, (-gaps_mm2 / (2 * self.log_widths_mm.exp() ** 2)).exp(), (-state["age"] / 4).exp()], dim=1
        )

    def forward(self, cues: Tensor) -> Tensor:
        """[B, 2] logits: for the fine encoder, and against it."""
        return _LOGIT_UNIT * self.to_logits(cues - 0.5)


def temperature(progress: float, epochs: int) -> float:
    return max(_HOT * _COOLING ** math.floor(progress * epochs), _COLD)


def sampled(logits: Tensor, tau: float) -> Tensor:
    """[B, 1] of 0 or 1, with the gradient of the soft sample."""
    return functional.gumbel_softmax(logits, tau, hard=True)[:, :1]


def decided(logits: Tensor, state: State) -> tuple[Tensor, State]:
    """The choice at inference, and the account after it. A budget of 0 is never, 1 always, and below 0 no budget."""
    gate_logit, budget = logits[:, :1] - logits[:, 1:], state[FINE_BUDGET]
    credit = (state["credit"] + budget).clamp(max=_MOST_CREDIT)
    debt = (state["debt"] + _DEBT_PER_FRAME).clamp(_FIRST_DEBT, _MOST_DEBT)
    shift = (
        budget.clamp(1e-4, 1 - 1e-4).logit() - _NEUTRAL_BUDGET_LOGIT + _LOGITS_PER_CREDIT * (credit - _NEUTRAL_CREDIT)
    )
    wanted = ((budget < 0) & (gate_logit > 0)) | ((budget > 0) & (gate_logit + shift > 0) & (credit + debt >= 1))
    fine = ((wanted | (state["anchored"] == 0) | (budget >= 1)) & (budget != 0)).float()
    return fine, {"credit": torch.maximum(credit - fine, -debt), "debt": debt}
