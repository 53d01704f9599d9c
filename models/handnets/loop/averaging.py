"""An exponential moving average of a network's weights and statistics (Polyak averaging)."""

import copy

import torch

from handnets.contract import Network

_WARMUP_STEPS = 10


class Average:
    def __init__(self, model: Network, decay: float) -> None:
        self.model, self._decay = copy.deepcopy(model).requires_grad_(False), decay
        self._pairs = list(zip(self.model.state_dict().values(), model.state_dict().values(), strict=True))

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Early steps decay faster, or a short run's average would be mostly its starting weights."""
        decay = min(self._decay, step / (step + _WARMUP_STEPS))
        for mean, now in self._pairs:
            if mean.is_floating_point():
                mean.lerp_(now, 1 - decay)
            else:
                mean.copy_(now)
