"""SCAT's settings. The defaults are the paper's."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from handcore.errors import InputError
from handnets.loss_weights import require_weights

if TYPE_CHECKING:
    from handnets.contract import PoseModel


@dataclass(frozen=True)
class ScatLoss:
    joints_3d: float = 100_000.0  # mean squared error, in metres
    joints_2d: float = 10.0  # mean absolute error, in pixels of a 224 crop
    pose_length: float = 10.0
    pose_length_form: Literal["absolute", "relative"] = "absolute"  # (L - a)^2, or (L / a - 1)^2
    pose_length_every: int = 1  # lazy regularisation: every n-th step, at n times the weight
    coarse: float = 0.0  # the 3D loss on the coarse pose
    consistency: float = 0.0  # the 3D loss between a row's pictures, less the motion that their labels show
    consistency_ramp: float = 0.0  # the share of the steps over which its weight rises from zero
    form_3d: Literal["squared", "distance"] = "squared"  # of the three 3D losses
    side: float = 10.0

    def __post_init__(self) -> None:
        require_weights(self)
        if self.pose_length_every < 1:
            raise InputError("pose_length_every must be at least 1")


@dataclass(frozen=True)
class ScatSettings:
    kind: Literal["scat"] = "scat"
    backbone: str = "resnet50.a1_in1k"
    pretrained: bool = True
    crop_size: int = 224
    crop_margin: float = 1.4
    heads: int = 8
    attention_width: int = 1024  # over all heads of the first block; it halves in each later one
    positional_encoding: bool = True
    mask_rate: float = 0.1
    iterations: int = 3
    loss: ScatLoss = field(default_factory=ScatLoss)

    def __post_init__(self) -> None:
        if not 96 <= self.crop_size <= 512 or self.crop_size % 32:
            raise InputError("crop_size must be a multiple of 32 from 96 to 512")
        if self.heads < 1 or self.attention_width < 1 or self.attention_width % (4 * self.heads):
            raise InputError("attention_width must be a multiple of 4 x heads, both above zero")
        if not (0 <= self.mask_rate <= 1 and self.iterations >= 0 and 1 <= self.crop_margin <= 2.5):
            raise InputError("mask_rate must be within 0-1, crop_margin within 1-2.5, iterations zero or more")

    @property
    def views_needed(self) -> int:
        return 2 if self.loss.consistency else 1

    def build(self, *, fresh: bool) -> "PoseModel":
        from handnets.scat.model import Scat

        return Scat(self, pretrained=fresh and self.pretrained)
