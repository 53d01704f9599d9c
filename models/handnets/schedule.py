"""How long and how fast to train. Counted in global steps, whatever the number of workers."""

import math
from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "bf16", "fp32"]
_STRIDE = 32
_GROWN_AT = 0.8  # of the steps


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 5e-4
    warmup: float = 0.05  # share of the steps
    weight_decay: float = 0.0
    freeze: tuple[str, ...] = ()
    grow_from: float = 1.0  # the share of the crop's side that the first steps train at
    precision: Precision = "auto"
    log_every: int = 20
    validate_every: int = 200
    checkpoint_every: int = 200
    seed: int = 0

    @property
    def warmup_steps(self) -> int:
        return math.ceil(self.warmup * self.steps)

    def rate(self, step: int) -> float:
        """The learning rate of step 1 to `steps`: a linear rise, then half a cosine."""
        if step <= self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        share = (step - self.warmup_steps) / (self.steps - self.warmup_steps + 1)
        return self.learning_rate * (1 + math.cos(math.pi * share)) / 2

    def crop_size(self, step: int, full: int) -> int:
        """Small crops are cheap, and enough to learn the most from. Each size has an equal share of the steps."""
        sizes = range(max(round(self.grow_from * full / _STRIDE), 2) * _STRIDE, full, _STRIDE)
        at = math.floor((step - 1) / self.steps / _GROWN_AT * len(sizes))
        return sizes[at] if at < len(sizes) else full
