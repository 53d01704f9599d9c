"""Skeletons over pictures."""

from collections.abc import Sequence

import cv2
import numpy as np

from handcore.hand import Hand
from handcore.skeleton import BONES, known

# Thumb to little finger, told apart with any colour vision.
FINGER_COLOURS = ((213, 94, 0), (240, 228, 66), (0, 178, 125), (86, 180, 233), (204, 121, 167))
WHITE = (255, 255, 255)
_SUBPIXEL_BITS = 4


def draw_skeleton(image: np.ndarray, joints_px: np.ndarray, *, faint: bool = False) -> None:
    """Draws the known joints in place: a colour per finger, or thin and white if `faint`."""
    drawn = known(joints_px) & (np.abs(joints_px) < 1e5).all(axis=1)
    if not drawn.any():
        return
    width = 1 if faint else max(2, round(np.ptp(joints_px[drawn], axis=0).max() / 90))
    points = np.round(np.where(drawn[:, None], joints_px, 0) * 2**_SUBPIXEL_BITS).astype(int).tolist()
    for index, (parent, child) in enumerate(BONES):
        colour = WHITE if faint else FINGER_COLOURS[index // 4]
        if drawn[parent] and drawn[child]:
            cv2.line(image, points[parent], points[child], colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        for joint, fill in ((parent, WHITE if parent == 0 else colour), (child, colour)):
            if drawn[joint]:
                radius = (width + 1) << _SUBPIXEL_BITS
                cv2.circle(image, points[joint], radius, fill, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def with_hands(image: np.ndarray, hands: Sequence[Hand]) -> np.ndarray:
    """A copy with each hand's skeleton, and a tracked hand's number and side."""
    canvas, scale = image.copy(), max(max(image.shape) / 1400, 0.4)
    for hand in hands:
        draw_skeleton(canvas, hand.joints_px)
        if hand.track_id is not None:
            corner = np.clip(hand.joints_px.min(axis=0) - (0, 8), (0, 24 * scale), image.shape[1::-1]).astype(int)
            label = (f"{hand.track_id} {hand.side}", corner.tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale)
            cv2.putText(canvas, *label, (0, 0, 0), round(6 * scale), cv2.LINE_AA)
            cv2.putText(canvas, *label, WHITE, max(round(2 * scale), 1), cv2.LINE_AA)
    return canvas
