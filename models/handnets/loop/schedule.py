"""How long and how fast to train. Counted in global steps, whatever the number of workers."""

import math
from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "bf16", "fp16", "fp32"]


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 5e-4
    warmup: float = 0.05  # share of the steps
    weight_decay: float = 0.0
    beta2: float = 0.999
    backbone_rate: float = 1.0  # of its top block, as a multiple of `learning_rate`
    layer_decay: float = 1.0  # the factor for each block below that
    grad_clip: float | None = None  # the largest global norm
    ema: float | None = None  # the decay of the averaged weights, each step
    accumulate: int = 1  # the parts that a batch is split into
    freeze: tuple[str, ...] = ()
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
