"""ACE-Net's settings. The sizes are the supplement's for STB."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from handcore.errors import InputError
from handnets.loss_weights import require_weights

if TYPE_CHECKING:
    from handnets.contract import PoseModel


@dataclass(frozen=True)
class AceLoss:
    """In millimetres of mean joint error, which has weight 1."""

    fine_use: float = 3.0  # the price of running the fine encoder on a frame
    gate_entropy: float = 0.3  # keeps the gate's logit in proportion to the gain, so that it ranks frames
    joints_2d: float = 0.5  # mean distance, in per cent of the crop
    heatmaps: float = 4.0
    side: float = 5.0

    def __post_init__(self) -> None:
        require_weights(self)


@dataclass(frozen=True)
class AceSettings:
    kind: Literal["ace"] = "ace"
    crop_size: int = 256  # the fine encoder's
    crop_margin: float = 1.4
    fine_channels: int = 64
    coarse_size: int = 64
    coarse_channels: int = 32
    features: int = 128  # of both encoders, and of the recurrent state
    temperature_epochs: int = 40  # a stage counts as this many epochs, each of which cools the Gumbel-softmax
    fine_budget: float | None = None  # at inference, the most that the fine share may be; None: the gate decides
    loss: AceLoss = field(default_factory=AceLoss)

    def __post_init__(self) -> None:
        if not 64 <= self.crop_size <= 512 or self.crop_size % 32:
            raise InputError("crop_size must be a multiple of 32 from 64 to 512")
        if not 16 <= self.coarse_size <= self.crop_size or self.coarse_size % 4 or self.crop_size % self.coarse_size:
            raise InputError("coarse_size must be a multiple of 4, at least 16, that divides crop_size")
        if min(self.fine_channels, self.coarse_channels, self.features) < 8 or self.temperature_epochs < 1:
            raise InputError("channels and features must be at least 8, and temperature_epochs at least 1")
        if not (1 <= self.crop_margin <= 2.5 and 0 <= (self.fine_budget or 0) <= 1):
            raise InputError("crop_margin must be within 1-2.5, and fine_budget within 0-1")

    @property
    def views_needed(self) -> int:
        return 1

    def build(self, *, fresh: bool) -> "PoseModel":
        from handnets.ace.model import AceNet

        return AceNet(self)
