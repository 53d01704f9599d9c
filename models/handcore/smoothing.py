"""Steadying one hand's joints over time: filtered positions, bones of one length, and a wrist that keeps its depth."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from handcore.camera import Camera, solve_translation
from handcore.filters import OneEuro, Smoothing, share_of
from handcore.hand import Hand
from handcore.skeleton import BONES, MIDDLE_BONES, WRIST, bone_lengths, with_lengths

_LENGTHS_OVER_FRAMES = 300

_FLOW_CUTOFF_HZ, _POSING_CUTOFF_HZ, _RELEASE_HZ = 1.2, 2.0, 0.06
_MOST_HELD = 0.12  # of the depth
# A change of depth is believed if any of these is so. Speeds in the picture are in the hand's own radii a second.
_RIGID = 0.6  # its joints move among themselves more slowly than this
_ZOOM = 2.0  # it grows or shrinks this many times as fast as they do
_TRAVEL = 4.0  # its wrist moves faster than this
_THRUST = 1.2  # the depth changes by this share of itself a second


@dataclass
class DepthHold:
    """Takes out the changes of depth that come only from a change of pose.

    One camera tells depth by the hand's size, which a network misjudges by a few per cent, differently in each pose.
    No low-pass filter removes that without lag. So while the pose changes and the hand stays where it is, changes of
    depth are held back, and released over a few seconds.
    """

    _rays: np.ndarray | None = None
    _flow: np.ndarray | float = 0.0
    _depth_mm: float = 0.0
    _held_mm: float = 0.0
    _thrust: float = 0.0
    _posing: float = 0.0

    def __call__(self, wrist_mm: np.ndarray, rays: np.ndarray, seconds: float) -> np.ndarray:
        """`rays` are the joints' [21, 2] places at depth 1."""
        depth_mm = float(wrist_mm[2])
        if depth_mm <= 0:
            return wrist_mm
        if self._rays is not None and seconds > 0:
            change_mm = depth_mm - self._depth_mm
            self._flow = self._flow + share_of(_FLOW_CUTOFF_HZ, seconds) * ((rays - self._rays) / seconds - self._flow)
            self._thrust += float(share_of(_POSING_CUTOFF_HZ, seconds)) * (
                change_mm / depth_mm / seconds - self._thrust
            )
            held_mm = self._held_mm + change_mm / (1 + self._odds_of_moving(rays, self._flow, seconds))
            held_mm *= 1 - float(share_of(_RELEASE_HZ, seconds))
            self._held_mm = min(max(held_mm, -_MOST_HELD * depth_mm), _MOST_HELD * depth_mm)
        self._rays, self._depth_mm = rays, depth_mm
        return wrist_mm * (1 - self._held_mm / depth_mm)

    def _odds_of_moving(self, rays: np.ndarray, flow: np.ndarray, seconds: float) -> float:
        spread, inner = (one - one.sum(axis=0) / len(one) for one in (rays, flow))
        extent = float(np.vdot(spread, spread)) + 1e-12
        zoom = float(np.vdot(inner, spread)) / extent
        posing = math.sqrt(max(float(np.vdot(inner, inner)) / extent - zoom**2, 0))
        self._posing = max(posing, self._posing * (1 - float(share_of(_POSING_CUTOFF_HZ, seconds))), 1e-6)
        travel = math.hypot(*flow[WRIST]) / math.sqrt(extent / len(rays))
        signs = (_RIGID / self._posing, zoom / self._posing / _ZOOM, travel / _TRAVEL, self._thrust / _THRUST)
        return sum(sign**4 for sign in signs)


@dataclass
class PoseSmoother:
    smoothing: Smoothing
    _lengths_mm: np.ndarray = field(default_factory=lambda: np.zeros(len(BONES)))
    _frames: int = 0
    _hold: DepthHold = field(default_factory=DepthHold)

    def __post_init__(self) -> None:
        self._px, self._mm, self._wrist = (OneEuro(self.smoothing) for _ in range(3))

    def __call__(self, hand: Hand, camera: Camera, seconds: float, measured: bool = False) -> Hand:
        """`seconds` have passed since the last one. A `measured` wrist is from a depth picture."""
        self._frames = min(self._frames + 1, _LENGTHS_OVER_FRAMES)
        self._lengths_mm += (bone_lengths(hand.joints_mm) - self._lengths_mm) / self._frames
        length_mm = max(float(self._lengths_mm[MIDDLE_BONES].sum()), 1.0)
        if measured:
            wrist_mm, self._hold = self._wrist(hand.wrist_mm[None], seconds, length_mm)[0], DepthHold()
        else:
            rays = camera.rays(hand.joints_px)
            wrist_mm = solve_translation(with_lengths(hand.joints_mm, self._lengths_mm), rays)
            wrist_mm = self._hold(self._wrist(wrist_mm[None], seconds, length_mm)[0], rays[:, :2], seconds)
        return replace(
            hand,
            joints_px=self._px(hand.joints_px, seconds, max(float(np.ptp(hand.joints_px, axis=0).max()), 1.0)),
            joints_mm=with_lengths(self._mm(hand.joints_mm, seconds, length_mm), self._lengths_mm),
            wrist_mm=wrist_mm,
        )
