"""AdamW, with a learning rate for each block of a backbone and weight decay on matrices alone."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from handnets.layers.backbone import Blocked
from handnets.loop.schedule import Schedule

_EMBEDDINGS = ("pos_embed", "cls_token", "reg_token", "dist_token")


def optimiser_for(model: nn.Module, schedule: Schedule, device: torch.device) -> torch.optim.Optimizer:
    """A group's `rate` multiplies the schedule's learning rate (layer-wise decay: Clark et al., 2020)."""
    rates = {
        weight: schedule.backbone_rate * schedule.layer_decay**depth
        for backbone in model.modules()
        if isinstance(backbone, Blocked)
        for depth, block in enumerate(reversed(backbone.blocks()))
        for weight in block
    }
    members = defaultdict(list)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            decays = weight.ndim > 1 and not name.endswith(_EMBEDDINGS)
            members[rates.get(weight, 1.0), decays].append(weight)
    groups = [
        {"params": weights, "rate": rate, "weight_decay": schedule.weight_decay if decays else 0.0}
        for (rate, decays), weights in members.items()
    ]
    kind = AdamW if device.type == "cpu" else torch.optim.AdamW
    return kind(groups, betas=(0.9, schedule.beta2), fused=True)


class AdamW(torch.optim.AdamW):
    """Walks channels-last weights in place. On a CPU, torch's own fused step copies them there and back."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for weight in weights:
                if not self.state[weight]:
                    moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                    self.state[weight] = {"step": weight.new_zeros(()), **moments}
            states = [self.state[weight] for weight in weights]
            adamw(
                [_in_memory_order(weight) for weight in weights],
                [_in_memory_order(weight.grad) for weight in weights],
                [_in_memory_order(state["exp_avg"]) for state in states],
                [_in_memory_order(state["exp_avg_sq"]) for state in states],
                [],
                [state["step"] for state in states],
                fused=True,
                found_inf=getattr(self, "found_inf", None),  # a GradScaler sets it
                amsgrad=False,
                maximize=False,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{name: group[name] for name in ("lr", "weight_decay", "eps")},
            )


def _in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor
