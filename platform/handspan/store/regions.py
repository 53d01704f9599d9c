"""From a reader's item to a row: open the picture, complete the labels, keep the region round the hand."""

import math
import os
import zlib
from pathlib import Path

import cv2
import numpy as np

from handcore import images
from handcore.skeleton import JOINTS, known, side_of, tight_box
from handdata.items import Item, Skip
from handdata.sample import Row, Sample
from handspan.media.photos import MAX_BYTES, MAX_PIXELS, TooLargeError, decode_photo

_REGION_BOXES = 3
_TRAINING_REGION_PX = 1024  # a longer training region is shrunk to this
_NEARLY_WHOLE = 0.6  # a region with this share of the picture is not worth encoding again
_MIN_BOX_PX = 4


def to_row(row_id: int, item: Item) -> Row | Skip:
    sample = item.sample
    try:
        data = _read(item.picture) if isinstance(item.picture, str) else item.picture(sample)
        image = shown = decode_photo(data)
        # Training decodes with OpenCV, which has no HEIF, and AVIF only in some builds. Both turn pictures themselves.
        plain = data[4:8] != b"ftyp"
        if plain and (not item.apply_exif or item.labelled_size not in (None, _size(image))):
            image = images.decode(data, apply_exif=False)
    except FileNotFoundError:
        return Skip("missing picture", sample.source)
    except TooLargeError:
        return Skip(f"picture over {MAX_BYTES // 10**6} MB or {MAX_PIXELS // 10**6} megapixels", sample.source)
    except (OSError, ValueError):  # undecodable, or a name that no file can have
        return Skip("unreadable picture", sample.source)
    if item.labelled_size not in (None, _size(image)):
        return Skip("picture size differs from the labels'", sample.source)
    if item.normalised:
        sample.joints_px = sample.joints_px * _size(image)
        sample.box_px = None if sample.box_px is None else sample.box_px * np.tile(_size(image), 2)

    _complete(sample)
    box = sample.box_px
    if box is None:
        behind = (sample.joints_mm[:, 2] <= 0).any()
        return Skip("joints behind the camera" if behind else "too few joints and no box", sample.source)
    if not _MIN_BOX_PX <= (box[2:] - box[:2]).max() <= 4 * max(_size(image)):
        return Skip("box under 4 pixels or over 4 pictures wide", sample.source)
    if (box[2:] <= 0).any() or (box[:2] >= np.subtract(_size(image), 1)).any():
        return Skip("hand outside the picture", sample.source)
    original = data if plain and (image is shown or np.array_equal(image, shown)) else None
    held_out = sample.split != "train"
    row = Row(row_id, sample, box, _size(image), *_region(image, original, box, held_out), zlib.crc32(data))
    if (held_out or sample.is_box_alone) and sample.has_hand and row.region is not original:
        row.picture = original or images.encode_jpeg(image)
    return row


def _read(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES) + 1)


def _size(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _complete(sample: Sample) -> None:
    """Fills in what follows from the labels given: 2D joints, the side and the box."""
    for joints in (sample.joints_px, sample.joints_mm):
        joints[~known(joints)] = np.nan
    if sample.camera:
        given = known(sample.joints_px)[:, None]
        sample.joints_px = np.where(given, sample.joints_px, sample.camera.project(sample.joints_mm))
    if sample.side == "unknown":
        sample.side = side_of(sample.joints_mm)
    seen = known(sample.joints_px)
    if not seen[0]:
        sample.wrist_from = "unknown"
    # A few joints say little about the hand's extent, so a box that came with them is better.
    if seen.sum() >= (2 if sample.box_px is None else JOINTS - 3):
        sample.box_px, sample.box_from = tight_box(sample.joints_px), "joints"


def _region(image: np.ndarray, original: bytes | None, box: np.ndarray, lossless: bool) -> tuple[bytes, np.ndarray]:
    """The encoded region, and the scale and shift from the picture's pixels to it."""
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).max() * _REGION_BOXES / 2
    left, top = np.maximum(np.floor(centre - half), 0).astype(int)
    right, bottom = np.ceil(centre + half).astype(int) + 1
    region = image[top:bottom, left:right]
    shrink = 1 if lossless else min(_TRAINING_REGION_PX / max(_size(region)), 1)
    if original and shrink == 1 and region.size >= _NEARLY_WHOLE * image.size:
        return original, np.eye(2, 3)
    size = [math.ceil(side * shrink) for side in _size(region)]
    scale = np.divide(size, _size(region))
    if shrink < 1:
        region = cv2.resize(region, size, interpolation=cv2.INTER_AREA)
    encoded = images.encode_png(region) if lossless else images.encode_jpeg(region)
    if original and shrink == 1 and len(original) <= len(encoded):
        return original, np.eye(2, 3)
    return encoded, np.c_[np.diag(scale), (0.5 - np.array([left, top])) * scale - 0.5]
