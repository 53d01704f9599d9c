"""Bytes to RGB pixels and back."""

import cv2
import numpy as np

from handcore.errors import InputError


def decode(data: bytes, *, apply_exif: bool = True) -> np.ndarray:
    """[H, W, 3] uint8 RGB, turned by the EXIF orientation as a viewer would unless `apply_exif` is off."""
    flags = cv2.IMREAD_COLOR_RGB | (0 if apply_exif else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError("not a readable picture: it is empty, cut short, too large or in an unknown format")
    return image


def encode_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def encode_jpeg(image: np.ndarray, quality: int = 95) -> bytes:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
