"""One Euro filters (Casiez et al., 2012), which use the past alone: of points, and of a rotation."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from handcore.skeleton import lengths_of

_SPEED_CUTOFF_HZ = 2.0
_FASTEST_TURN = math.radians(750)  # a second. A wrist hardly turns faster, but a wrong pose does


@dataclass(frozen=True)
class Smoothing:
    """The filters' cutoff. Their lag is 1 / (2 pi cutoff) seconds."""

    at_rest_hz: float = 2.5
    per_speed: float = 3.0  # hertz more for each hand length a second; a radian of turning counts as half of one


def share_of(cutoff_hz: float | np.ndarray, seconds: float) -> float | np.ndarray:
    """How much of a change a low-pass filter takes up in this time."""
    return 1 - 1 / (1 + 2 * math.pi * cutoff_hz * seconds)


@dataclass
class OneEuro:
    """Of [N, axes] points, each with a cutoff of its own."""

    settings: Smoothing
    value: np.ndarray | None = None
    speed: np.ndarray | float = 0.0

    def __call__(self, points: np.ndarray, seconds: float, hand_size: float) -> np.ndarray:
        self.value = points if self.value is None else self.value + self.step(points - self.value, seconds, hand_size)
        return self.value

    def step(self, change: np.ndarray, seconds: float, hand_size: float) -> np.ndarray:
        """The part of a change to make now."""
        if seconds <= 0:
            return 0 * change
        self.speed = self.speed + share_of(_SPEED_CUTOFF_HZ, seconds) * (change / seconds - self.speed)
        pace = lengths_of(self.speed)[..., None] / hand_size
        return share_of(self.settings.at_rest_hz + self.settings.per_speed * pace, seconds) * change


RADIANS_PER_HAND = 2.0  # a turn moves the hand's middle by half its length for each


@dataclass
class RotationFilter:
    """It turns towards each new rotation along the shortest arc."""

    settings: Smoothing
    value: np.ndarray | None = None
    _filter: OneEuro = field(init=False)

    def __post_init__(self) -> None:
        self._filter = OneEuro(self.settings)

    def __call__(self, rotation: np.ndarray, seconds: float) -> np.ndarray:
        if self.value is not None:
            turn = self._filter.step(cv2.Rodrigues(rotation @ self.value.T)[0].ravel(), seconds, RADIANS_PER_HAND)
            turn *= min(_FASTEST_TURN * seconds / (math.hypot(*turn) + 1e-12), 1)
            rotation = cv2.Rodrigues(turn)[0] @ self.value
        self.value = rotation
        return rotation
