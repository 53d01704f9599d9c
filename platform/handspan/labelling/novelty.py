"""Telling a hand that adds nothing: it lies as a kept one does, in a picture that looks the same."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from handcore.skeleton import JOINTS, tight_box

_MOVED = 0.03  # the joints' mean, as a share of the hand's box
_CHANGED = 14.0  # the thumbnail's mean, of 255
_THUMBNAIL_PX = 6
_REMEMBERED = 2000


@dataclass(frozen=True)
class Look:
    joints_px: np.ndarray
    thumbnail: np.ndarray

    @classmethod
    def of(cls, rgb: np.ndarray, joints_px: np.ndarray) -> "Look":
        corner = np.array(rgb.shape[1::-1]) - 1
        (left, top), (right, bottom) = np.clip(tight_box(joints_px).reshape(2, 2), 0, corner).astype(int)
        box = rgb[top : bottom + 1, left : right + 1]
        return cls(joints_px, cv2.resize(box, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA))


class Kept:
    """The latest hands that were kept."""

    def __init__(self) -> None:
        self._looks: deque[Look] = deque(maxlen=_REMEMBERED)
        self._joints_px = np.empty((0, JOINTS, 2))

    def add(self, look: Look) -> None:
        self._looks.append(look)
        self._joints_px = np.concatenate([self._joints_px, look.joints_px[None]])[-_REMEMBERED:]

    def __contains__(self, look: Look) -> bool:
        moved = np.linalg.norm(self._joints_px - look.joints_px, axis=-1).mean(axis=-1)
        near = np.flatnonzero(moved < _MOVED * np.ptp(look.joints_px, axis=0).max())
        return any(cv2.absdiff(self._looks[at].thumbnail, look.thumbnail).mean() < _CHANGED for at in near)
