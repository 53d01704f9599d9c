"""AdamW whose fused kernel walks channels-last weights in place. torch's own copies them there and back on a CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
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
            amsgrad=False,
            maximize=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{name: group[name] for name in ("lr", "weight_decay", "eps")},
        )


def _in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor
