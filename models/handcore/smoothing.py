"""Smoothing one hand's joints over time, from the past alone: a One Euro filter, and steady bone lengths."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from handcore.camera import Camera, solve_translation
from handcore.hand import Hand
from handcore.skeleton import BONES, MIDDLE_BONES, bone_lengths, lengths_of

_SPEED_CUTOFF_HZ = 2.0
_LENGTHS_OVER_FRAMES = 300


@dataclass(frozen=True)
class Smoothing:
    """The One Euro filter's cutoff (Casiez et al., 2012). Its lag is 1 / (2 pi cutoff) seconds."""

    at_rest_hz: float = 2.5
    per_speed: float = 3.0  # hertz more for each hand length a second


@dataclass
class OneEuro:
    """Of [N, axes] points, each with a cutoff of its own."""

    settings: Smoothing
    value: np.ndarray | None = None
    speed: np.ndarray | float = 0.0

    def __call__(self, points: np.ndarray, seconds: float, hand_size: float) -> np.ndarray:
        if self.value is None:
            self.value = points
        elif seconds > 0:
            change = points - self.value
            self.speed = self.speed + _share(_SPEED_CUTOFF_HZ, seconds) * (change / seconds - self.speed)
            pace = lengths_of(self.speed)[..., None] / hand_size
            cutoff = self.settings.at_rest_hz + self.settings.per_speed * pace
            self.value = self.value + _share(cutoff, seconds) * change
        return self.value


def _share(cutoff_hz: float | np.ndarray, seconds: float) -> float | np.ndarray:
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * seconds))


def with_lengths(joints_mm: np.ndarray, lengths_mm: np.ndarray) -> np.ndarray:
    """Wrist-relative joints with these bone lengths. Each bone aims at its own joint, so errors do not add up."""
    targets, joints = joints_mm[1:].reshape(5, 4, 3), np.zeros((5, 5, 3))
    for bone in range(4):
        way = targets[:, bone] - joints[:, bone]
        reach = lengths_mm[bone::4] / (lengths_of(way) + 1e-9)
        joints[:, bone + 1] = joints[:, bone] + way * reach[:, None]
    return np.concatenate([joints[0, :1], joints[:, 1:].reshape(-1, 3)])


@dataclass
class PoseSmoother:
    smoothing: Smoothing
    _lengths_mm: np.ndarray = field(default_factory=lambda: np.zeros(len(BONES)))
    _frames: int = 0

    def __post_init__(self) -> None:
        self._px, self._mm, self._wrist = (OneEuro(self.smoothing) for _ in range(3))

    def __call__(self, hand: Hand, camera: Camera, seconds: float) -> Hand:
        """`seconds` have passed since the last one."""
        self._frames = min(self._frames + 1, _LENGTHS_OVER_FRAMES)
        self._lengths_mm += (bone_lengths(hand.joints_mm) - self._lengths_mm) / self._frames
        length_mm = max(float(self._lengths_mm[MIDDLE_BONES].sum()), 1.0)
        joints_mm = with_lengths(hand.joints_mm, self._lengths_mm)
        wrist_mm = solve_translation(joints_mm, camera.rays(hand.joints_px))
        return replace(
            hand,
            joints_px=self._px(hand.joints_px, seconds, max(float(np.ptp(hand.joints_px, axis=0).max()), 1.0)),
            joints_mm=with_lengths(self._mm(hand.joints_mm, seconds, length_mm), self._lengths_mm),
            wrist_mm=self._wrist(wrist_mm[None], seconds, length_mm)[0],
        )
