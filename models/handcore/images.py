"""Bytes to RGB pixels and back."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from handcore.errors import InputError

Picture = Any  # an RGB array, a PIL image or a path


def decode(data: bytes, *, apply_exif: bool = True) -> np.ndarray:
    """[H, W, 3] uint8 RGB, turned by the EXIF orientation as a viewer would unless `apply_exif` is off."""
    return _decoded(data, cv2.IMREAD_COLOR_RGB | (0 if apply_exif else cv2.IMREAD_IGNORE_ORIENTATION))


def _decoded(data: bytes, flags: int) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError("not a readable picture: it is empty, cut short, too large or in an unknown format")
    return image


def decode_depth(data: bytes) -> np.ndarray:
    """A PNG's or a TIFF's own numbers."""
    return _decoded(data, cv2.IMREAD_UNCHANGED)


def depths_of(depth: Picture) -> Any:
    """A path is read; an array, or None, stays as it is."""
    return pixels_of(depth, decode_depth) if isinstance(depth, str | os.PathLike) else depth


def pixels_of(picture: Picture, decoder: Callable[[bytes], np.ndarray] = decode) -> np.ndarray:
    """A file or a PIL image is turned as a viewer shows it, so the two give the same pixels."""
    if isinstance(picture, str | os.PathLike):
        try:
            return decoder(Path(picture).expanduser().read_bytes())
        except (OSError, ValueError, InputError) as error:
            raise InputError(f"{os.fspath(picture)!s:.300}: {getattr(error, 'strerror', None) or error}") from None
    if hasattr(picture, "getexif"):
        from PIL import ImageOps

        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright if upright.mode[0] in "IF" else upright.convert("RGB"))  # which would clip those
    return np.asarray(picture)


def encode_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def encode_jpeg(image: np.ndarray, quality: int = 95) -> bytes:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
