"""Video files and webcams to upright frames with their times, and frames back to a file."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from handcore.errors import InputError
from handspan.env.location import Location
from handspan.media.photos import MAX_PIXELS

WEBCAM = "webcam:"
SUFFIXES = {".mp4", ".mov", ".m4v", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv"}
# Not playlists, which would have FFmpeg open whatever files and addresses they name.
_FORMATS = "mov,matroska,avi,mpeg,mpegts,asf"
_WEBCAMS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
_TICKS = 90_000  # a second, in written files
_END_SLACK_S = 0.15  # a whole file's last packet ends about where its header says


@dataclass(frozen=True)
class Frame:
    number: int
    time_s: float  # since the first
    rgb: np.ndarray


class Video:
    """Iterating gives every frame that can be read, and then raises `InputError` if the file broke off."""

    def __init__(self, container: Any) -> None:
        if not container.streams.video or container.streams.best("video").codec_context is None:
            raise InputError("it has no video that can be decoded")
        self._container, self._stream = container, container.streams.best("video")
        if self._stream.width * self._stream.height > MAX_PIXELS:
            raise InputError(f"its frames are over the limit of {MAX_PIXELS // 10**6} million pixels")
        self.rate = Fraction(self._stream.average_rate or self._stream.guessed_rate or 30)
        self._duration_s = (container.duration or 0) / av.time_base
        if container.format.name == "avi":  # whose duration FFmpeg guesses from the bytes that are left
            self._duration_s = float(self._stream.frames * self._stream.time_base)
        self.frames = self._stream.frames or round(self._duration_s * self.rate) or None

    def __iter__(self) -> Iterator[Frame]:
        last: Frame | None = None
        first_s, stretch = None, float(self._stream.sample_aspect_ratio or 1)
        try:
            for frame in self._decoded():
                first_s = frame.time if first_s is None else first_s
                time_s = 0.0 if frame.time is None else frame.time - first_s
                if last and time_s <= last.time_s:  # a missing stamp, or files joined end to end
                    time_s = last.time_s + 1 / self.rate
                    first_s = None if frame.time is None else frame.time - time_s
                rgb = frame.to_ndarray(format="rgb24", width=round(frame.width * stretch))
                upright = np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))
                yield (last := Frame(last.number + 1 if last else 0, time_s, upright))
        except (av.FFmpegError, EOFError, OSError) as error:
            where = f"after frame {last.number}, at {last.time_s:.2f} s" if last else "before its first frame"
            raise InputError(f"the video is cut short or damaged {where}: {_cause(error)}") from None
        if last is None:
            raise InputError("it has no frames")

    def _decoded(self) -> Iterator[Any]:
        early_s, reached_s = max(-float(self._container.start_time or 0) / av.time_base, 0.0), 0.0
        for packet in self._container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached_s = max(reached_s, float((stamp + (packet.duration or 0)) * packet.time_base) + early_s)
            if packet.stream is self._stream and packet.is_corrupt:
                yield from self._stream.decode(None)  # the whole frames that the decoder still holds
                raise EOFError("a frame is incomplete")
            if packet.stream is self._stream:
                yield from packet.decode()
        if reached_s < self._duration_s - max(_END_SLACK_S, 2 / float(self.rate)):
            raise EOFError(f"its header says that it lasts {self._duration_s:.2f} s")


@contextmanager
def open_video(uri: str) -> Iterator[Video]:
    """An absolute path, `s3://bucket/key`, or `webcam:N`."""
    with ExitStack() as stack:
        try:
            if uri.startswith(WEBCAM):
                kind, device = _WEBCAMS.get(sys.platform, _WEBCAMS["linux"])
                container = av.open(device.format(uri.removeprefix(WEBCAM)), format=kind, options={"framerate": "30"})
            else:
                where = Location(uri)
                file = stack.enter_context(where.filesystem.open_input_file(where.path))
                container = av.open(file, "r", options={"format_whitelist": _FORMATS}, metadata_errors="replace")
        except (av.FFmpegError, OSError, ValueError) as error:
            what = (
                "the webcam cannot be opened"
                if uri.startswith(WEBCAM)
                else "not a video, or cut short before its index"
            )
            raise InputError(f"{what}: {_cause(error)}") from None
        yield Video(stack.enter_context(container))


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


class VideoWriter:
    """H.264 in MP4, with each frame at its own time. The file is begun at the first frame."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self._path, self._rate, self._ticks = path, rate, -1
        self._stream: Any = None

    def write(self, rgb: np.ndarray, time_s: float) -> None:
        if self._stream is None:
            container = av.open(f"file:{self._path}", "w", format="mp4")
            self._stream = container.add_stream("libx264", self._rate, options={"preset": "veryfast", "bf": "0"})
            self._stream.height, self._stream.width = (side + side % 2 for side in rgb.shape[:2])  # as H.264 needs
            self._stream.codec_context.time_base = Fraction(1, _TICKS)
        frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
        self._ticks = max(round(time_s * _TICKS), self._ticks + 1)
        frame.pts, frame.time_base = self._ticks, Fraction(1, _TICKS)
        self._stream.container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._stream is not None:
            with self._stream.container as container:
                container.mux(self._stream.encode(None))
