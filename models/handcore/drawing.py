"""Skeletons over pictures, and sheets of them."""

from collections.abc import Sequence

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.hand import Hand
from handcore.sample import Row
from handcore.skeleton import BONES, known

# Thumb to little finger, told apart with any colour vision.
FINGER_COLOURS = ((213, 94, 0), (240, 228, 66), (0, 178, 125), (86, 180, 233), (204, 121, 167))
WHITE = (255, 255, 255)
TILE = CropSettings(size=192, margin=1.5)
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


def caption(image: np.ndarray, text: str) -> np.ndarray:
    """`image` above a strip with the end of `text` that fits."""
    strip = np.full((16, image.shape[1], 3), 32, np.uint8)
    while cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.36, 1)[0][0] > image.shape[1] - 4:
        text = text[1:]
    cv2.putText(strip, text, (2, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.36, WHITE, 1, cv2.LINE_AA)
    return np.vstack([image, strip])


def row_tile(row: Row, text: str, predicted_px: np.ndarray | None = None) -> np.ndarray:
    """A row's hand with its labels; beside a prediction, the labels are the faint skeleton."""
    crop = Crop.around(row.box_px, row.camera, TILE)
    tile = row.pixels(crop)
    draw_skeleton(tile, crop.to_crop_px(row.sample.joints_px), faint=predicted_px is not None)
    if predicted_px is not None:
        draw_skeleton(tile, crop.to_crop_px(predicted_px))
    return caption(tile, text)


def sheet(tiles: Sequence[np.ndarray], columns: int = 6) -> np.ndarray:
    columns = min(columns, len(tiles))
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])


def heat_tile(pixels: np.ndarray, weights: np.ndarray, text: str) -> np.ndarray:
    """A crop under a map of non-negative `weights`, of any resolution."""
    size = (TILE.size, TILE.size)
    heat = cv2.resize((weights / max(weights.max(), 1e-12)).astype(np.float32), size)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    return caption((0.4 * cv2.resize(pixels, size) + 0.6 * colours).astype(np.uint8), text)
