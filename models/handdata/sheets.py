"""Sheets of captioned tiles, to look at labels and predictions."""

from collections.abc import Sequence

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.drawing import WHITE, draw_skeleton
from handdata.sample import Row

TILE = CropSettings(size=192, margin=1.5)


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


def picture_tile(
    image: np.ndarray, boxes: Sequence[tuple[np.ndarray, bool]], hands_px: np.ndarray, text: str
) -> np.ndarray:
    """A whole picture with these hands, and each box in white, or in red if it was missed."""
    height, width = 3 * TILE.size // 2, 2 * TILE.size
    scale = min(width / image.shape[1], height / image.shape[0])
    size = np.maximum(np.multiply(image.shape[1::-1], scale).astype(int), 1)
    tile = np.zeros((height, width, 3), np.uint8)
    tile[: size[1], : size[0]] = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
    for box_px, missed in boxes:
        first, last = (scale * box_px).round().astype(int).reshape(2, 2).tolist()
        cv2.rectangle(tile, first, last, (255, 40, 40) if missed else WHITE, 1 + int(missed))
    for joints_px in hands_px:
        draw_skeleton(tile, scale * joints_px)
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


def evenly(count: int, among: int) -> list[int]:
    """Up to `count` evenly spaced places below `among`."""
    return np.linspace(0, among - 1, min(count, among)).round().astype(int).tolist()
