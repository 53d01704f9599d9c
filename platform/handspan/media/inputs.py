"""What `handspan predict` is pointed at: pictures, videos, folders, S3 prefixes and webcams."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from handcore.errors import InputError
from handspan.env.console import say
from handspan.env.location import Location
from handspan.env.names import natural_key
from handspan.media import video
from handspan.media.photos import SUFFIXES, require_few_bytes

_OVERLAY = ".overlay"
_LIVE_PHOTO_S = 5  # an iPhone's lasts three seconds


@dataclass(frozen=True, slots=True)
class MediaSource:
    name: str  # as the user gave it
    uri: str  # an absolute path, s3://bucket/key or webcam:N
    video: bool = False

    @property
    def remote(self) -> bool:
        return Location(self.uri).remote

    @property
    def live(self) -> bool:
        return self.uri.startswith(video.WEBCAM)

    @property
    def overlay_suffix(self) -> str:
        return _OVERLAY + (".mp4" if self.video else ".jpg")

    def read(self) -> bytes:
        where = Location(self.uri)
        try:
            with where.open_itself() as file:
                require_few_bytes(size := file.seek(0, os.SEEK_END))
                file.seek(0)
                return file.read(size)
        except OSError as error:
            raise InputError(f"cannot be read: {error}") from None


def find_sources(inputs: Sequence[str]) -> list[MediaSource]:
    """In the order given, and within a folder by name, with frame2 before frame10."""
    return list({source.uri: source for text in inputs for source in _without_live_photos(_found(text))}.values())


def find_pictures(inputs: Sequence[str]) -> list[MediaSource]:
    pictures: dict[str, MediaSource] = {}
    for text in inputs:
        found = _found(text)
        if all(source.video for source in found):
            raise InputError(f"{found[0].name} is a video, and this needs pictures")
        pictures |= {source.uri: source for source in found if not source.video}
    return list(pictures.values())


def _found(text: str) -> list[MediaSource]:
    if webcam := re.fullmatch(r"(?:webcam:|/dev/video(?=[0-9]+$))(.+)|webcam:?", text, re.IGNORECASE):
        return [MediaSource(text, video.WEBCAM + (webcam[1] or "0"), video=True)]
    if not (found := _on_s3(text) if text.lower().startswith("s3://") else _on_disk(text)):
        endings = " ".join(sorted(SUFFIXES | video.SUFFIXES))
        raise InputError(f"{text} holds no pictures or videos: none ends in {endings}")
    return sorted((replace(source, video=_moves(source.uri)) for source in found), key=_by_name)


def _moves(uri: str) -> bool:
    """By its suffix. A GIF, or a file whose suffix says nothing, is a video if FFmpeg finds two frames in it."""
    suffix = PurePosixPath(uri.lower()).suffix
    if suffix != ".gif" and suffix in SUFFIXES | video.SUFFIXES:
        return suffix in video.SUFFIXES
    with suppress(InputError), video.open_video(uri) as opened:
        return not opened.may_be_a_photo and len(list(islice(opened, 2))) == 2
    return False


def _without_live_photos(sources: list[MediaSource]) -> list[MediaSource]:
    """Phones keep a short clip beside a photo, under its name. A longer video is not hidden by its thumbnail."""
    photos = {source.uri.rpartition(".")[0] for source in sources if not source.video}
    clips = {s for s in sources if s.video and s.uri.rpartition(".")[0] in photos and _is_short(s.uri)}
    if clips:
        first = min(clips, key=_by_name).name
        say(f"left out {len(clips)} short clips that share a photo's name (first: {first}); name one to include it")
    return [source for source in sources if source not in clips]


def _is_short(uri: str) -> bool:
    with suppress(InputError), video.open_video(uri) as opened:
        return 0 < opened.duration_s <= _LIVE_PHOTO_S
    return True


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
    linked = (entry for entry in path.iterdir() if entry.is_symlink() and entry.is_dir())  # as a rig's cameras may be
    found = (file for folder in (path, *linked) for file in folder.rglob("*"))
    files = (file for file in found if _wanted(file.relative_to(path).as_posix()) and not file.is_dir())
    return [MediaSource(str(file), str(file.absolute())) for file in files]


def _on_s3(text: str) -> list[MediaSource]:
    where = Location(f"s3://{text[5:].strip('/')}")
    where.check("the input ")
    if where.filesystem.get_file_info(where.path).is_file:
        return [MediaSource(where.uri, where.uri)]
    entries = where.entries(recursive=True)
    keys = (entry.path for entry in entries if entry.is_file and _wanted(entry.path.removeprefix(where.path)))
    return [MediaSource(f"s3://{key}", f"s3://{key}") for key in keys]


def _wanted(relative: str) -> bool:
    path = PurePosixPath(relative.lower())
    hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix in SUFFIXES | video.SUFFIXES and not hidden and not path.stem.endswith(_OVERLAY)


def _by_name(source: MediaSource) -> str:
    return natural_key(source.name)
