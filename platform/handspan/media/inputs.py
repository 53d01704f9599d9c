"""What `handspan predict` is pointed at: pictures, videos, folders, S3 prefixes and webcams."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pyarrow import fs

from handcore.errors import InputError
from handspan.env.location import Location
from handspan.media import video
from handspan.media.photos import MAX_BYTES, SUFFIXES, require_few_bytes

_OVERLAY = ".overlay"


@dataclass(frozen=True, slots=True)
class MediaSource:
    name: str  # as the user gave it
    uri: str  # an absolute path, s3://bucket/key or webcam:N

    @property
    def remote(self) -> bool:
        return Location(self.uri).remote

    @property
    def live(self) -> bool:
        return self.uri.startswith(video.WEBCAM)

    @property
    def video(self) -> bool:
        return self.live or PurePosixPath(self.uri.lower()).suffix in video.SUFFIXES

    @property
    def overlay_suffix(self) -> str:
        return _OVERLAY + (".mp4" if self.video else ".jpg")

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


def find_sources(inputs: Sequence[str]) -> list[MediaSource]:
    """In the order given, and within a folder by name, with frame2 before frame10.

    A folder's videos count only if it has no pictures: phones keep a short clip beside each photo.
    """
    sources: dict[str, MediaSource] = {}
    for text in inputs:
        if webcam := re.fullmatch(r"(?:webcam:|/dev/video(?=[0-9]+$))(.+)|webcam:?", text, re.IGNORECASE):
            found = [MediaSource(text, video.WEBCAM + (webcam[1] or "0"))]
        else:
            found = _on_s3(text) if text.lower().startswith("s3://") else _on_disk(text)
        if not found:
            endings = " ".join(sorted(SUFFIXES | video.SUFFIXES))
            raise InputError(f"{text} holds no pictures or videos: none ends in {endings}")
        found = [source for source in found if not source.video] or found
        sources |= {source.uri: source for source in sorted(found, key=_by_number)}
    return list(sources.values())


def find_pictures(inputs: Sequence[str]) -> list[MediaSource]:
    sources = find_sources(inputs)
    if videos := [source.name for source in sources if source.video]:
        raise InputError(f"{videos[0]} is a video, and this needs pictures")
    return sources


def output_stems(sources: Sequence[MediaSource]) -> list[str]:
    """Paths below the sources' common folder, so that no two are the same."""
    files = (source for source in sources if not source.live)
    paths = {source: os.path.normpath("/" + Location(source.uri).path.lstrip("/")) for source in files}
    common = os.path.commonpath([PurePosixPath(path).parent for path in paths.values()] or [PurePosixPath("/")])
    return [
        re.sub(r"\W+", "-", source.uri) if source.live else str(PurePosixPath(paths[source]).relative_to(common))
        for source in sources
    ]


def _on_disk(text: str) -> list[MediaSource]:
    path = Path(text).expanduser()
    if path.is_file():
        return [MediaSource(text, str(path.absolute()))]
    if not path.is_dir():
        raise InputError(f"there is no picture, video or folder '{text}'")
    files = (file for file in path.rglob("*") if _wanted(file.relative_to(path).as_posix()) and not file.is_dir())
    return [MediaSource(str(file), str(file.absolute())) for file in files]


def _on_s3(text: str) -> list[MediaSource]:
    where = Location(f"s3://{text[5:].strip('/')}")
    where.check("the input ")
    if where.filesystem.get_file_info(where.path).is_file:
        return [MediaSource(where.uri, where.uri)]
    entries = where.filesystem.get_file_info(fs.FileSelector(where.path, allow_not_found=True, recursive=True))
    keys = (entry.path for entry in entries if entry.is_file and _wanted(entry.path.removeprefix(where.path)))
    return [MediaSource(f"s3://{key}", f"s3://{key}") for key in keys]


def _wanted(relative: str) -> bool:
    path = PurePosixPath(relative.lower())
    hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix in SUFFIXES | video.SUFFIXES and not hidden and not path.stem.endswith(_OVERLAY)


def _by_number(source: MediaSource) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", source.name))]
