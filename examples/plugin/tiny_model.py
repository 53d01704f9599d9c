"""A whole pose model: a few convolutions, and a learned query for each joint that attends to their map.

handspan train examples/plugin/tiny.yaml --plugin examples/plugin/tiny_model.py
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from handcore.crop import CropSettings
from handcore.errors import InputError
from handcore.skeleton import JOINTS
from handnets.contract import Losses, Output, PoseModel, State, TensorBatch
from handnets.layers.losses import labelled_mpjpe, mean_distance, side_loss

_UNIT_MM = 50.0  # what an output of 1 moves a joint by


@dataclass(frozen=True)
class TinyLoss:
    joints_3d: float = 1.0  # per millimetre
    joints_2d: float = 1.0  # per pixel
    side: float = 10.0


@dataclass(frozen=True)
class TinySettings:
    """Each field is a recipe's `model.FIELD`, which a campaign can search."""

    kind: Literal["tiny"] = "tiny"
    crop_size: int = 64
    channels: tuple[int, ...] = (16, 32, 64)  # each layer halves the map
    loss: TinyLoss = field(default_factory=TinyLoss)

    views_needed = 1

    def __post_init__(self) -> None:
        if not self.channels or self.crop_size % 2 ** len(self.channels):
            raise InputError("channels needs a layer or more, and crop_size must halve once for each")

    def build(self, *, fresh: bool) -> "Tiny":
        return Tiny(self)


class Tiny(PoseModel):
    def __init__(self, settings: TinySettings) -> None:
        super().__init__(settings, CropSettings(settings.crop_size, margin=1.4))
        width, cells = settings.channels[-1], (settings.crop_size // 2 ** len(settings.channels)) ** 2
        self.features = nn.Sequential()
        for before, after in pairwise((3, *settings.channels)):
            self.features.extend([nn.Conv2d(before, after, 4, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()])
        self.places = nn.Parameter(torch.randn(cells, width))
        self.queries = nn.Parameter(torch.randn(1, JOINTS, width))
        self.attention = nn.MultiheadAttention(width, 1, batch_first=True)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3 + 2 + 1))

    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Output, State]:
        cells = self.features(crops.flatten(0, 1) / 127.5 - 1).flatten(2).transpose(1, 2) + self.places
        queries = self.queries.expand(cells.shape[0], -1, -1)
        answers = self.head(queries + self.attention(queries, cells, cells, need_weights=False)[0])
        offsets, places, side = answers.float().unflatten(0, crops.shape[:2]).split([3, 2, 1], dim=-1)
        joints_mm = self.template_mm + _UNIT_MM * offsets  # training fills in the template: its mean pose
        joints_px = (self.crop.size - 1) / 2 + self.crop.size / 2 * places
        return Output(joints_mm - joints_mm[:, :, :1], joints_px, side.mean(dim=(2, 3))), state

    def losses(self, output: Output, batch: TensorBatch) -> Losses:
        weights = self.settings.loss
        terms = {
            "joints_3d": weights.joints_3d * mean_distance(output.joints_mm, batch["joints_mm"], batch["valid_3d"]),
            "joints_2d": weights.joints_2d * mean_distance(output.joints_px, batch["joints_px"], batch["valid_2d"]),
            "side": weights.side * side_loss(output.side_logit, batch),
        }
        return Losses(terms, {"mpjpe_mm": labelled_mpjpe(output.joints_mm, batch)})
