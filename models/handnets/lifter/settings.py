"""The lifter's settings."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from handcore.errors import InputError
from handnets.loss_weights import require_weights

if TYPE_CHECKING:
    from handnets.contract import PoseModel

HEAD_WIDTH = 32


@dataclass(frozen=True)
class LifterLoss:
    """In millimetres of mean joint error, which has weight 1."""

    joints_2d: float = 2.0  # mean distance, in per cent of the crop
    heatmaps: float = 6.0
    expected_error: float = 2.0
    side: float = 10.0
    guessed_side: float = 0.0  # on rows of unknown side
    bones: float = 0.0  # their lengths: joint errors alone shorten any bone whose direction is in doubt
    fingertips: float = 0.0  # where each is from the thumb's tip
    presence: float = 10.0  # if the model has that output

    def __post_init__(self) -> None:
        require_weights(self)


@dataclass(frozen=True)
class LifterSettings:
    kind: Literal["lifter"] = "lifter"
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    crop_size: int = 96
    crop_margin: float = 1.25
    upright: bool = False
    presence: bool = False  # every pass also says whether the crop shows a hand
    width: int = 128  # of the feature map and of a joint's token
    blocks: int = 2
    blind_rate: float = 0.1  # the share of training rows that are lifted from their 2D joints alone
    loss: LifterLoss = field(default_factory=LifterLoss)

    def __post_init__(self) -> None:
        if not 64 <= self.crop_size <= 512:
            raise InputError("crop_size must be from 64 to 512")
        if self.width < HEAD_WIDTH or self.width % HEAD_WIDTH:
            raise InputError(f"width must be a multiple of {HEAD_WIDTH}")
        if not (0 <= self.blind_rate < 1 and self.blocks >= 0 and 1 <= self.crop_margin <= 2.5):
            raise InputError("blind_rate must be from 0 to below 1, crop_margin within 1-2.5, blocks zero or more")

    @property
    def views_needed(self) -> int:
        return 1

    def build(self, *, fresh: bool) -> "PoseModel":
        from handnets.lifter.model import Lifter

        return Lifter(self, pretrained=fresh and self.pretrained)
