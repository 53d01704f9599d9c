"""What training, evaluation and serving may assume of a model.

Shapes: B rows, T pictures of each, H and W the crop's size. Everything is in the crop's frame.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from handcore.backends import NEXT
from handcore.crop import CropSettings
from handcore.errors import InputError, choices
from handcore.estimator import FINE_BUDGET
from handcore.skeleton import JOINTS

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
    """What `fit` trains and a backend runs: the network of any part."""

    settings: Any  # a frozen dataclass of JSON values, whose `build` made it
    frozen: tuple[str, ...] = ()
    steps_done = 0  # of its stage
    progress = 1.0  # the share of its stage's steps that training has done, for losses that change over time

    @abstractmethod
    def on_batch(self, forward: Callable[..., Any], batch: TensorBatch) -> Any:
        """What `losses` reads. `forward` is this network, perhaps wrapped to train on several workers."""

    @abstractmethod
    def infer(self, pictures: Tensor, state: State) -> dict[str, Tensor]:
        """What a `handcore.backends.Backend` computes, in tensors."""

    def start(self) -> State:
        """One row of the state before a stream's first picture. A network with no memory has none.

        One that can skip work reads its setting from the key `handcore.estimator.FINE_BUDGET`.
        """
        return {}

    @abstractmethod
    def losses(self, output: Any, batch: TensorBatch) -> Losses:
        """Means over all rows, labelled or not, so that the gradient does not depend on the worker count."""

    def require_parts(self, parts: tuple[str, ...]) -> None:
        known = [name for name, part in self.named_children() if list(part.parameters())]
        layers = dict(self.named_modules(remove_duplicate=False))  # by path, such as backbone.net.blocks.0
        if unknown := [name for name in parts if name not in known and not ("." in name and name in layers)]:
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
    gives_presence = False

    def __init__(self, settings: Any, crop: CropSettings) -> None:
        super().__init__()
        self.settings = settings
        self.crop = crop
        self.register_buffer("template_mm", torch.zeros(JOINTS, 3))

    def on_batch(self, forward: Callable[..., Any], batch: TensorBatch) -> Output:
        # Pixels travel as uint8, and their [H, W, 3] layout is already channels-last.
        return forward(batch["crops"].permute(0, 1, 4, 2, 3), {}, batch["continues_track"])[0]

    def infer(self, pictures: Tensor, state: State) -> dict[str, Tensor]:
        output, state = self(as_clips(pictures), state)
        tensors = {
            "joints_mm": output.joints_mm,
            "joints_px": output.joints_px,
            "side_logit": output.side_logit,
            **{f"{name}_mm": pose for name, pose in output.intermediate_mm.items()},
            "fine": output.fine,
            "expected_error": output.expected_error_mm,
            "presence_logit": output.presence_logit,
        }
        given = {name: tensor[:, 0] for name, tensor in tensors.items() if tensor is not None}
        return given | {NEXT + name: tensor for name, tensor in state.items() if name != FINE_BUDGET}

    @abstractmethod
    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Output, State]:
        """From [B, T, 3, H, W] uint8 RGB. The model normalises pixels itself.

        An empty `state` starts every row anew. So does a false entry of `continues_track` [B, T], in the middle of a
        row.
        """

    def joint_maps(self, crops: Tensor) -> Tensor | None:
        """[B, 21, h, w] maps of where the model looks for each joint in [B, T, 3, H, W], if it has any."""
        return None


def as_clips(crops: Tensor) -> Tensor:
    """[N, H, W, 3] crops as [N, 1, 3, H, W]."""
    return crops.permute(0, 3, 1, 2)[:, None]
