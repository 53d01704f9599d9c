"""Video files and webcams to frames as a player shows them, with their times, and frames back to a file."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from handcore.errors import InputError
from handspan.env.location import Location
from handspan.media.display import Display

WEBCAM = "webcam:"
SUFFIXES = {
    *(".mp4", ".mov", ".m4v", ".3gp", ".3g2", ".mj2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".f4v", ".ogv"),
    *(".mpg", ".mpeg", ".vob", ".mts", ".m2ts", ".ts", ".mxf", ".dv", ".y4m", ".ivf", ".apng"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".m2v", ".mjpeg", ".mjpg"),
}
_WITH_DURATION = ("mov", "matroska", "avi", "asf", "flv")  # in the header. For the others FFmpeg estimates one
_BARE = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe")  # streams without a container, or times
# Not playlists, which would have FFmpeg open whatever files and addresses they name.
_FORMATS = ",".join((*_WITH_DURATION, *_BARE, "mpeg,mpegts,ogg,mxf,dv,yuv4mpegpipe,ivf,nut,gif,apng"))
_WEBCAMS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
_TICKS = 90_000  # a second, in written files
_END_SLACK_S = 0.15  # a whole file's last packet ends about where its header says
_JOIN_S = 10  # in an MPEG stream, `ffmpeg` takes a longer gap for a join
_MOST_STATED_RATE = 300  # without a steady rate, FFmpeg reports the clock's, such as 1000
_TIMED_PACKETS = 120
_SEEK_EARLY_S = 0.5  # frames just before a key frame may depend on the one before that


@dataclass(frozen=True)
class Frame:
    number: int
    time_s: float  # since the first
    rgb: np.ndarray


class Video:
    """Iterating gives every frame that can be read, and then raises `InputError` if the file was damaged."""

    def __init__(self, container: Any) -> None:
        if not container.streams.video or container.streams.best("video").codec_context is None:
            raise InputError("it has no video that can be decoded")
        self._container, self._stream = container, container.streams.best("video")
        self._display = Display(self._stream.sample_aspect_ratio)
        self._display.size_of(self._stream)
        self._format = container.format.name.split(",")[0]
        self._packets: Iterator[Any] = container.demux()
        self.rate = self._rate()
        self.duration_s = (container.duration or 0) / av.time_base
        if self._format == "avi":  # whose duration FFmpeg guesses from the bytes that are left
            self.duration_s = float(self._stream.frames * self._stream.time_base)
        self.frames = self._stream.frames or round(self.duration_s * self.rate) or None
        if self._format == "avi" and self.rate != self._stream.average_rate:  # it counts ticks, most of them empty
            self.frames = round(self.duration_s * self.rate) or None

    @property
    def may_be_a_photo(self) -> bool:
        """A phone's JPEG holds further JPEGs, for depth or HDR, and so reads as a stream of them."""
        return self._format in ("mjpeg", "jpeg_pipe")

    @property
    def seekable(self) -> bool:
        """Whether an index leads to frames that know their own times."""
        in_order = not self._stream.codec_context.has_b_frames
        return self.duration_s > 0 and (self._format in ("mov", "matroska") or (self._format == "avi" and in_order))

    def __iter__(self) -> Iterator[Frame]:
        return self.since(0)

    def since(self, start_s: float) -> Iterator[Frame]:
        """The frames from that time on. After a seek, their numbers follow from the rate."""
        number, last_s = -1, None
        first_s, longest_s = None, _JOIN_S if self._format in ("mpeg", "mpegts") else math.inf
        try:
            if start_s > _SEEK_EARLY_S and self.seekable:
                first_s = self._seek(start_s - _SEEK_EARLY_S)
            for frame in self._decoded():
                stamp_s = None if self._format in _BARE else frame.time
                first_s = stamp_s if first_s is None else first_s
                time_s = 0.0 if stamp_s is None else stamp_s - first_s
                if last_s is not None and not 0 < time_s - last_s < longest_s:  # a missing stamp, or joined files
                    time_s = last_s + 1 / self.rate
                    first_s = None if stamp_s is None else stamp_s - time_s
                number, last_s = round(time_s * self.rate) if last_s is None else number + 1, time_s
                if time_s >= start_s:
                    yield Frame(number, time_s, self._display.rgb(frame))
        except (av.FFmpegError, EOFError, OSError) as error:
            where = "before its first frame" if last_s is None else f"after frame {number}, at {last_s:.2f} s"
            raise InputError(f"the video is cut short or damaged {where}: {_cause(error)}") from None
        if last_s is None and start_s <= 0:
            raise InputError("it has no frames")

    def _seek(self, time_s: float) -> float | None:
        """Goes to the key frame before that time. Gives the first frame's stamp, from which times count."""
        first_s = next((frame.time for frame in self._decoded()), None)
        self._container.seek(int(((first_s or 0) + time_s) / self._stream.time_base), stream=self._stream)
        self._packets = self._container.demux()
        return first_s

    def _rate(self) -> Fraction:
        stream = self._stream
        stated = (stream.codec_context.framerate if self._format in _BARE else None) or stream.average_rate
        rate = Fraction(stated or stream.guessed_rate or 30)
        return rate if rate <= _MOST_STATED_RATE else self._timed_rate(3) or rate

    def camera_rate(self) -> Fraction:
        """`rate` is an average, which dropped frames lower. This is not."""
        timed, guessed = None if self._format in _BARE else self._timed_rate(1.5), self._stream.guessed_rate
        return guessed if timed and guessed and abs(guessed / timed - 1) < 0.01 else timed or self.rate

    def _timed_rate(self, pause: float) -> Fraction | None:
        """Of the first frames, without the steps that are `pause` times the usual one."""
        stream, ahead, stamps = self._stream, [], []
        with suppress(av.FFmpegError, OSError):  # the check of the duration reports a file that breaks off here
            for packet in islice(self._packets, 10 * _TIMED_PACKETS):
                ahead.append(packet)
                stamps += [packet.pts] if packet.stream is stream and packet.pts is not None else []
                if len(stamps) == _TIMED_PACKETS:
                    break
        self._packets = chain(ahead, self._packets)
        if not (steps := np.diff(np.unique(stamps))).size:
            return None
        step = steps[steps <= pause * np.median(steps)].mean() * stream.time_base
        return Fraction(1 / step).limit_denominator(1001)

    def _decoded(self) -> Iterator[Any]:
        """As a player does, it goes on past damage. A packet marked as corrupt is cut short only if it is the last."""
        early_s, reached_s = max(-float(self._container.start_time or 0) / av.time_base, 0.0), 0.0
        doubtful: list[Any] = []
        begun, lost = False, 0
        for packet in self._packets:
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached_s = max(reached_s, float((stamp + (packet.duration or 0)) * packet.time_base) + early_s)
            if packet.stream is not self._stream or not packet.size:
                continue
            ready, doubtful = (doubtful, [packet]) if packet.is_corrupt else ([*doubtful, packet], [])
            for one in ready:
                try:
                    frames = one.decode()
                except av.InvalidDataError:
                    frames, lost = [], lost + begun  # a recording may start between key frames
                begun |= bool(frames)
                yield from frames
        yield from self._stream.decode(None)  # the frames that the decoder still holds
        if doubtful:
            raise EOFError("a frame is incomplete")
        if self._format in _WITH_DURATION and reached_s < self.duration_s - max(_END_SLACK_S, 2 / float(self.rate)):
            raise EOFError(f"its header says that it lasts {self.duration_s:.2f} s")
        if lost:
            raise InputError(f"the video is damaged: {lost} of its frames could not be decoded, and are left out")


@contextmanager
def open_video(uri: str) -> Iterator[Video]:
    """An absolute path, `s3://bucket/key`, or `webcam:N`."""
    with ExitStack() as stack:
        try:
            if uri.startswith(WEBCAM):
                kind, device = _WEBCAMS.get(sys.platform, _WEBCAMS["linux"])
                container = av.open(device.format(uri.removeprefix(WEBCAM)), format=kind, options={"framerate": "30"})
            else:
                file = stack.enter_context(Location(uri).open_itself())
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
