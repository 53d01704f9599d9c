"""What training, evaluation and serving may assume of a model.

Shapes: B rows, T pictures of each, H and W the crop's size. Everything is in the crop's frame.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from handcore.crop import CropSettings
from handcore.errors import InputError, choices
from handcore.skeleton import JOINTS
from handnets.catalog import ModelSettings

State = dict[str, Tensor]  # each [B, width], float32
TensorBatch = dict[str, Tensor]  # the keys of handdata.batches.Batch


@dataclass
class Output:
    joints_mm: Tensor  # [B, T, 21, 3], relative to the wrist
    joints_px: Tensor  # [B, T, 21, 2]
    side_logit: Tensor  # [B, T], "this looks like a right hand"
    intermediate_mm: dict[str, Tensor] = field(default_factory=dict)  # earlier poses, scored too
    fine: Tensor | None = None  # [B, T], 1 where a model that can skip work did all of it
    expected_error_mm: Tensor | None = None  # [B, T, 21]
    presence_logit: Tensor | None = None  # [B, T], "this crop shows a hand"
    extras: dict[str, Tensor] = field(default_factory=dict)  # for the model's own losses()


@dataclass
class Losses:
    terms: dict[str, Tensor]  # weighted; their sum is minimised
    watched: dict[str, Tensor] = field(default_factory=dict)  # only logged


class Network(nn.Module, ABC):
    """What `fit` trains: a pose model, or the detector."""

    frozen: tuple[str, ...] = ()
    progress = 1.0  # the share of its stage's steps that training has done, for losses that change over time

    @abstractmethod
    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Any, State]: ...

    @abstractmethod
    def losses(self, output: Any, batch: TensorBatch) -> Losses:
        """Means over all rows, labelled or not, so that the gradient does not depend on the worker count."""

    def require_parts(self, parts: tuple[str, ...]) -> None:
        known = [name for name, part in self.named_children() if list(part.parameters())]
        if unknown := [name for name in parts if name not in known]:
            raise InputError(f"train.freeze: the model has no part '{unknown[0]}'. {choices(unknown[0], known)}")
        if set(known) <= set(parts):
            raise InputError("train.freeze leaves nothing to train")

    def freeze(self, parts: tuple[str, ...]) -> None:
        """Keeps the weights and the batch statistics of these parts as they are."""
        self.frozen = parts
        for name in parts:
            self.get_submodule(name).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.frozen:
            self.get_submodule(name).eval()
        return self


class PoseModel(Network):
    template_mm: Tensor  # [21, 3], the mean training pose

    def __init__(self, settings: ModelSettings, crop: CropSettings) -> None:
        super().__init__()
        self.settings = settings
        self.crop = crop
        self.register_buffer("template_mm", torch.zeros(JOINTS, 3))

    def start(self) -> State:
        """One row of the state before a stream's first picture. A model with no memory has none.

        A model that can skip work reads its setting from the key `handcore.predictor.FINE_BUDGET`.
        """
        return {}

    @abstractmethod
    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Output, State]:
        """From [B, T, 3, H, W] uint8 RGB. The model normalises pixels itself.

        An empty `state` starts every row anew. So does a false entry of `continues_track` [B, T], in the middle of a
        row.
        """

    def joint_maps(self, crops: Tensor) -> Tensor | None:
        """[B, 21, h, w] maps of where the model looks for each joint in [B, T, 3, H, W], if it has any."""
        return None
