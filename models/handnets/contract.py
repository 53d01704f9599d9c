"""What training, evaluation and serving may assume of a model.

Shapes: B rows, T pictures of each, H and W the crop's size. Everything is in the crop's frame.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from handcore.crop import CropSettings
from handcore.skeleton import JOINTS
from handnets.catalog import ModelSettings

State = dict[str, Tensor]
TensorBatch = dict[str, Tensor]  # the keys of handcore.batches.Batch


@dataclass
class Output:
    joints_mm: Tensor  # [B, T, 21, 3], relative to the wrist
    joints_px: Tensor  # [B, T, 21, 2]
    side_logit: Tensor  # [B, T], "this looks like a right hand"
    intermediate_mm: dict[str, Tensor] = field(default_factory=dict)  # earlier poses, scored too
    extras: dict[str, Tensor] = field(default_factory=dict)  # for the model's own losses()


@dataclass
class Losses:
    terms: dict[str, Tensor]  # weighted; their sum is minimised
    watched: dict[str, Tensor] = field(default_factory=dict)  # only logged


class PoseModel(nn.Module, ABC):
    clip_length = 1
    progress = 1.0  # the share of its stage's steps that training has done, for losses that change over time
    template_mm: Tensor  # [21, 3], the mean training pose

    def __init__(self, settings: ModelSettings, crop: CropSettings) -> None:
        super().__init__()
        self.settings = settings
        self.crop = crop
        self.register_buffer("template_mm", torch.zeros(JOINTS, 3))

    @abstractmethod
    def forward(self, crops: Tensor, state: State) -> tuple[Output, State]:
        """From [B, T, 3, H, W] uint8 RGB. The model normalises pixels itself."""

    @abstractmethod
    def losses(self, output: Output, batch: TensorBatch) -> Losses:
        """Means over all rows, labelled or not, so that the gradient does not depend on the worker count."""

    def joint_maps(self, crops: Tensor) -> Tensor | None:
        """[B, 21, h, w] maps of where the model looks for each joint in [B, T, 3, H, W], if it has any."""
        return None
