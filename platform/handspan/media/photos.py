"""Users' photos to pixels, within limits that are checked before decoding."""

import io
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image

from handcore.errors import InputError
from handcore.images import decode

# Phones reach 200 megapixels, in files of up to about 60 MB.
MAX_BYTES = 80_000_000
MAX_PIXELS = 210_000_000
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "GIF")
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".heic", ".heif", ".avif", ".webp", ".tif", ".tiff", ".bmp", ".gif"}

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below a phone's


class TooLargeError(InputError):
    pass


def require_few_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise TooLargeError(f"the picture is larger than the limit of {MAX_BYTES // 10**6} MB")


def photo_size(path: Path) -> tuple[int, int]:
    """The width and height that a viewer shows, from the header alone."""
    try:
        with Image.open(path, formats=_FORMATS) as photo:
            return photo.size[::-1] if photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else photo.size
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise InputError(f"{path.name} is not a readable picture: {error}") from None


def decode_photo(data: bytes) -> np.ndarray:
    """[H, W, 3] uint8 RGB, upright as a viewer shows it."""
    require_few_bytes(len(data))
    if not data:
        raise InputError("the picture is empty: it has no bytes")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as photo:  # reads only the header
            if photo.width * photo.height > MAX_PIXELS:
                raise TooLargeError(
                    f"the picture has {photo.width}x{photo.height} pixels; the limit is {MAX_PIXELS // 10**6} million"
                )
            # OpenCV, which decodes for training and in an export, cannot read an iPhone's format.
            return np.asarray(photo.convert("RGB")) if photo.format == "HEIF" else decode(data)
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"not a picture, or its header is cut short. Give one of {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise InputError(f"the picture is damaged or cut short: {error}") from None
