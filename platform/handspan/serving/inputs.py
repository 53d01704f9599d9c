"""The pictures that `handspan predict` is pointed at: files, folders and S3 prefixes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pyarrow import fs

from handcore.errors import InputError
from handspan.location import Location
from handspan.photos import MAX_BYTES, SUFFIXES, require_few_bytes

OVERLAY_SUFFIX = ".overlay.jpg"


@dataclass(frozen=True, slots=True)
class Picture:
    name: str  # as the user gave it
    uri: str  # an absolute path, or s3://bucket/key

    @property
    def remote(self) -> bool:
        return Location(self.uri).remote

    def read(self) -> bytes:
        where = Location(self.uri)
        try:
            if where.remote:
                with where.filesystem.open_input_file(where.path) as file:
                    require_few_bytes(file.size())
                    return bytes(file.read())
            with Path(self.uri).open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot be read: {error}") from None


def find_pictures(inputs: Sequence[str]) -> list[Picture]:
    """In the order given, and within a folder by name, with frame2 before frame10."""
    pictures: dict[str, Picture] = {}
    for text in inputs:
        found = _on_s3(text) if text.lower().startswith("s3://") else _on_disk(text)
        if not found:
            raise InputError(f"{text} holds no pictures: none ends in {' '.join(sorted(SUFFIXES))}")
        pictures |= {picture.uri: picture for picture in sorted(found, key=_by_number)}
    return list(pictures.values())


def overlay_names(pictures: Sequence[Picture]) -> list[str]:
    """Paths below the pictures' common folder, so that no two are the same."""
    paths = [os.path.normpath("/" + Location(picture.uri).path.lstrip("/")) for picture in pictures]
    common = os.path.commonpath([PurePosixPath(path).parent for path in paths])
    return [f"{PurePosixPath(path).relative_to(common)}{OVERLAY_SUFFIX}" for path in paths]


def _on_disk(text: str) -> list[Picture]:
    path = Path(text).expanduser()
    if path.is_file():
        return [Picture(text, str(path.absolute()))]
    if not path.is_dir():
        raise InputError(f"there is no picture or folder '{text}'")
    files = (file for file in path.rglob("*") if _wanted(file.relative_to(path).as_posix()) and not file.is_dir())
    return [Picture(str(file), str(file.absolute())) for file in files]


def _on_s3(text: str) -> list[Picture]:
    where = Location(f"s3://{text[5:].strip('/')}")
    where.check("the input ")
    if where.filesystem.get_file_info(where.path).is_file:
        return [Picture(where.uri, where.uri)]
    entries = where.filesystem.get_file_info(fs.FileSelector(where.path, allow_not_found=True, recursive=True))
    keys = (entry.path for entry in entries if entry.is_file and _wanted(entry.path.removeprefix(where.path)))
    return [Picture(f"s3://{key}", f"s3://{key}") for key in keys]


def _wanted(relative: str) -> bool:
    path = PurePosixPath(relative.lower())
    hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix in SUFFIXES and not hidden and not path.name.endswith(OVERLAY_SUFFIX)


def _by_number(picture: Picture) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", picture.name))]
