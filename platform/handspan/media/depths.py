"""Depth pictures as files, and which colour picture or frame each belongs to."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from handcore.errors import InputError
from handcore.images import decode_depth
from handspan.env.names import natural_key
from handspan.media.inputs import MediaSource
from handspan.media.photos import TooLargeError, require_few_bytes

MAX_DEPTH_PIXELS = 25_000_000
_SUFFIXES = (".png", ".tif", ".tiff", ".npy")


def decode_depth_picture(data: bytes) -> np.ndarray:
    require_few_bytes(len(data))
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "TIFF")) as picture:  # reads only the header
            pixels = picture.width * picture.height
    except (OSError, ValueError, EOFError, SyntaxError):
        raise InputError("the depth picture is not a PNG or a TIFF, or its header is cut short") from None
    if pixels > MAX_DEPTH_PIXELS:
        raise TooLargeError(f"the depth picture has more than {MAX_DEPTH_PIXELS // 10**6} million pixels")
    return decode_depth(data)


@dataclass(frozen=True)
class DepthFile:
    path: Path
    step_mm: float | None  # what one of its numbers stands for, if the caller says

    def read(self) -> np.ndarray:
        try:
            data = MediaSource(str(self.path), str(self.path)).read()
            readings = np.load(io.BytesIO(data)) if self.path.suffix.lower() == ".npy" else decode_depth_picture(data)
        except (InputError, ValueError, EOFError) as error:
            raise InputError(f"{self.path.name}: {error}") from None
        readings = np.asarray(readings)
        scalable = readings.dtype.kind in "uif" and readings.itemsize > 1  # any other is refused when it is used
        return readings * np.float32(self.step_mm / 1000) if self.step_mm and scalable else readings


def depth_files(
    path: Path, step_mm: float | None, sources: Sequence[MediaSource]
) -> dict[MediaSource, list[DepthFile]]:
    """In natural order: one for each picture, or all for the frames of one video."""
    path = path.expanduser().absolute()
    if not path.exists():
        raise InputError(f"--depth: there is no file or folder '{path}'")
    found = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and not file.name.startswith("."))
    paths = sorted(found, key=lambda file: natural_key(str(file))) if path.is_dir() else [path]
    files = [DepthFile(one, step_mm) for one in paths]
    if shared := {str(one) for one in paths} & {source.uri for source in sources}:
        raise InputError(f"--depth: {min(shared)} is also an input. Keep colour and depth in separate folders")
    if any(source.video for source in sources):
        if len(sources) > 1 or sources[0].live or not path.is_dir():
            raise InputError("--depth takes pictures, or one video file with a folder that has a file for each frame")
        return {sources[0]: files}
    if len(files) != len(sources):
        raise InputError(f"--depth has {len(files)} files of {', '.join(_SUFFIXES)}, for {len(sources)} pictures")
    return {source: [file] for source, file in zip(sources, files, strict=True)}
