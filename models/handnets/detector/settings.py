"""The detector's settings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from handcore.errors import InputError

if TYPE_CHECKING:
    from handnets.detector.model import DetectorNet


@dataclass(frozen=True)
class DetectorSettings:
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    pretrained: bool = True
    width: int = 48

    def __post_init__(self) -> None:
        if self.width < 8:
            raise InputError("width must be at least 8")

    def build(self, *, fresh: bool) -> "DetectorNet":
        from handnets.detector.model import DetectorNet

        return DetectorNet(self, pretrained=fresh and self.pretrained)
