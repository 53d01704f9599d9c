"""What a camera recorded, as a video or as pictures; and a rig's footage, moment by moment."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count, pairwise
from pathlib import Path, PurePosixPath

from handcore.calibration import Calibration
from handcore.camera import Camera
from handcore.errors import InputError
from handspan.env.console import say
from handspan.media.calibrations import camera_named, one_camera, read_calibrations
from handspan.media.inputs import MediaSource, find_sources
from handspan.media.photos import decode_photo
from handspan.media.video import Frame, open_video

PICTURE_RATE = Fraction(30)  # stands in for the rate of pictures, which have no times
_REACH = 0.75  # of a frame: how far from a moment it may have been taken. Over a half, since clocks jitter


@dataclass(frozen=True)
class Footage:
    sources: tuple[MediaSource, ...]  # one video, or pictures
    rate: Fraction
    duration_s: float  # 0 if the video does not say
    places: tuple[int, ...] = ()  # each picture's frame number; a gap is a dropped frame
    seekable: bool = True

    @classmethod
    def of_video(cls, source: MediaSource) -> "Footage":
        with _naming(source), open_video(source.uri) as video:
            return cls((source,), video.camera_rate(), video.duration_s, seekable=video.seekable)

    @classmethod
    def of_pictures(cls, sources: Sequence[MediaSource], places: Sequence[int]) -> "Footage":
        return cls(tuple(sources), PICTURE_RATE, float((places[-1] + 1) / PICTURE_RATE), tuple(places))

    def source_of(self, frame: int) -> MediaSource:
        return self.sources[bisect_left(self.places, frame)]

    def frames(self, start_s: float = 0.0) -> Generator[Frame, None, None]:
        """A picture that cannot be read is named, and counts as dropped."""
        if not self.places:
            with _naming(self.sources[0]), open_video(self.sources[0].uri) as video:
                yield from video.since(start_s)
        for at in range(bisect_left(self.places, start_s * self.rate), len(self.places)):
            try:
                rgb = decode_photo(self.sources[at].read())
            except InputError as error:
                say(f"left out {self.sources[at].name}: {error}")
                continue
            yield Frame(self.places[at], float(self.places[at] / self.rate), rgb)


@dataclass(frozen=True)
class RigMoment:
    number: int
    time_s: float
    frames: list[Frame | None]  # of each camera


@dataclass(frozen=True)
class Recording:
    """A rig's footage, or one camera's. Its moments begin with the earliest camera, at the slowest one's rate."""

    name: str
    footage: tuple[Footage, ...]
    cameras: tuple[Calibration, ...]

    @property
    def uri(self) -> str:
        return _uri(self.name)

    @property
    def rate(self) -> Fraction:
        return min(one.rate for one in self.footage)

    @property
    def offsets_s(self) -> list[float]:
        earliest = min(one.time_offset_s for one in self.cameras)
        return [one.time_offset_s - earliest for one in self.cameras]

    @property
    def length(self) -> int:
        """About how many moments it has; 0 if a video does not say."""
        ends_s = [one.duration_s + offset_s for one, offset_s in zip(self.footage, self.offsets_s, strict=True)]
        return round(max(ends_s) * self.rate) if all(one.duration_s for one in self.footage) else 0

    def starting_at(self, offsets_s: Sequence[float]) -> "Recording":
        cameras = (replace(one, time_offset_s=float(at)) for one, at in zip(self.cameras, offsets_s, strict=True))
        return replace(self, cameras=tuple(cameras))

    def moments(
        self, first: int = 0, stop: int | None = None, offsets_s: list[float] | None = None
    ) -> Generator[RigMoment, None, None]:
        """Each has every camera's nearest frame, or None where that camera has none.

        `offsets_s` stand in for the cameras' own, and the caller may raise them as it goes.
        """
        offsets_s = offsets_s or self.offsets_s
        with ExitStack() as stack:
            players = []
            for one, offset_s in zip(self.footage, offsets_s, strict=True):
                frames = one.frames(float((first - 1) / self.rate) - offset_s)
                players.append(_Player(stack.enter_context(closing(frames)), float(_REACH / one.rate)))
            for number in count(first) if stop is None else range(first, stop):
                time_s = float(number / self.rate)
                clocks = [(player, time_s - offset_s) for player, offset_s in zip(players, offsets_s, strict=True)]
                if any(nearest := [player.at(own_s) for player, own_s in clocks]):
                    yield RigMoment(number, time_s, nearest)
                elif all(player.ended_by(own_s) for player, own_s in clocks):
                    return


class _Player:
    def __init__(self, frames: Iterator[Frame], reach_s: float) -> None:
        self._frames, self._reach_s = frames, reach_s
        self._now, self._next = next(frames, None), next(frames, None)

    def at(self, own_s: float) -> Frame | None:
        while self._now and self._next and self._now.time_s + self._next.time_s < 2 * own_s:
            self._now, self._next = self._next, next(self._frames, None)
        return self._now if self._now and abs(self._now.time_s - own_s) < self._reach_s else None

    def ended_by(self, own_s: float) -> bool:
        return self._next is None and (self._now is None or self._now.time_s < own_s)


def find_inputs(
    inputs: Sequence[str], calibration: Path | None, camera: str | None
) -> tuple[list[Recording], list[MediaSource], Calibration | None]:
    """The rigs among the inputs; then the other pictures and videos, and the calibration's camera for those."""
    cameras = read_calibrations(calibration) if calibration else []
    rigs = {text: rig for text in inputs if camera is None and (rig := find_rig(text, cameras))}
    sources = find_sources([text for text in inputs if text not in rigs])
    try:
        lens = one_camera(cameras, camera, [source.uri for source in sources]) if cameras and sources else None
    except InputError as error:
        how = "A rig is one folder, with a video or a folder of pictures named after each camera"
        raise InputError(f"{error}. {how}" if camera is None else str(error)) from None
    return list(rigs.values()), sources, lens


def rig_footage(folder: str) -> dict[str, list[MediaSource]]:
    """What a folder holds under each camera's name: a video, or a subfolder's files. Nothing, if it is no folder."""
    found: dict[str, list[MediaSource]] = {}
    for source in find_sources([folder]):
        parts = PurePosixPath(source.uri[len(_uri(folder)) :].lstrip("/")).parts
        if len(parts) > 1 or (parts and source.video):
            found.setdefault(parts[0] if len(parts) > 1 else PurePosixPath(parts[0]).stem, []).append(source)
    return found


def find_rig(folder: str, cameras: Sequence[Calibration]) -> Recording | None:
    """None unless the folder has footage from two of the cameras. They keep the calibration's order."""
    found = rig_footage(folder) if len(cameras) > 1 else {}
    named = {name: camera for name in found if (camera := camera_named(name, cameras))}
    named = {name: one for name, one in named.items() if name == one.name or one.name not in named}
    if len(set(named.values())) < 2:
        return None
    for camera, times in Counter(named.values()).items():
        if times > 1:
            takes = " and ".join(name for name in named if named[name] is camera)
            raise InputError(f"{folder} has {takes} for the camera {camera.name}: keep each take in its own folder")
    if absent := [one.name for one in cameras if one not in named.values()]:
        say(f"{folder} has no footage from {', '.join(absent)}")
    if others := [name for name in found if name not in named]:
        say(f"{folder}: left out {', '.join(others)}, which the calibration does not name")
    names = sorted(named, key=lambda name: cameras.index(named[name]))
    return recording_of(folder, [found[name] for name in names], [named[name] for name in names])


def footage_of(name: str, cameras: Sequence[Sequence[MediaSource]]) -> list[Footage]:
    """From each camera's video or pictures."""
    for own in cameras:
        if own[0].live:
            raise InputError(f"{own[0].name} is a webcam: record it to a file first")
        if len(own) > 1 and any(one.video for one in own):
            raise InputError(f"{name} has {own[0].name} and {own[1].name} for one camera: give one video, or pictures")
    places = iter(_places([own for own in cameras if not own[0].video]))
    return [Footage.of_video(own[0]) if own[0].video else Footage.of_pictures(own, next(places)) for own in cameras]


def recording_of(
    name: str, sources: Sequence[Sequence[MediaSource]], cameras: Sequence[Calibration | None]
) -> Recording:
    """Each camera is scaled to the size of its first frame. For None, the usual lens is assumed."""
    footage, fitted = footage_of(name, sources), []
    for own, camera in zip(footage, cameras, strict=True):
        with closing(own.frames()) as frames:
            first = next(frames, None)
        with _naming(own.sources[0]):
            if first is None:
                raise InputError("none of this camera's pictures can be read")
            size = (first.rgb.shape[1], first.rgb.shape[0])
            fitted.append((camera or Calibration("", Camera.assumed(*size))).for_size(size))
    return Recording(name, tuple(footage), tuple(fitted))


def _uri(name: str) -> str:
    return name.rstrip("/") if name.lower().startswith("s3://") else str(Path(name).expanduser().absolute())


def _places(cameras: Sequence[Sequence[MediaSource]]) -> list[Sequence[int]]:
    """Pictures with the same number in their names are one moment. If the cameras share few, their order counts."""
    numbers = [_frame_numbers(own) for own in cameras]
    every = sorted({number for own in numbers for number in own})
    if not all(numbers) or len(every) > 1.5 * max(map(len, numbers), default=0):
        return [range(len(own)) for own in cameras]
    rank = {number: at for at, number in enumerate(every)}
    return [[rank[number] for number in own] for own in numbers]


def _frame_numbers(pictures: Sequence[MediaSource]) -> list[int]:
    """The number that rises from name to name, such as the 7 of `7_cam2.jpg`. Empty if there is none."""
    columns = zip(*(map(int, re.findall(r"[0-9]+", PurePosixPath(one.uri).stem)) for one in pictures), strict=False)
    return next((list(column) for column in columns if all(a < b for a, b in pairwise(column))), [])


@contextmanager
def _naming(source: MediaSource) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
