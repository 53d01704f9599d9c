"""From a decoded video frame to the picture that a player shows, through FFmpeg's filters."""

from fractions import Fraction
from typing import Any

import av
import numpy as np

from handcore.errors import InputError
from handspan.media.photos import MAX_PIXELS

_HDR = (16, 18)  # the transfer functions PQ and HLG, by their numbers in H.273
# Reference white becomes white, so that skin is as bright as in a photo. The perceptual intent darkens it by a third.
_TO_SRGB = ":out_transfer=iec61966-2-1:out_primaries=bt709:intent=relative_colorimetric"


class Display:
    """Stretches, turns and mirrors frames, and maps HDR to sRGB. A joined stream may change what it needs."""

    def __init__(self, pixel_aspect: Fraction | None) -> None:
        self._stretch = pixel_aspect or 1
        self._made_for: tuple[Any, ...] = ()
        self._graph: Any = None

    def size_of(self, frame: Any) -> tuple[int, int]:
        """A frame's or a stream's width and height in square pixels, if they are within the limit."""
        width = max(round(frame.width * self._stretch), 1)
        if max(width, frame.width) * frame.height > MAX_PIXELS:
            raise InputError(f"its frames are over the limit of {MAX_PIXELS // 10**6} million pixels")
        return width, frame.height

    def rgb(self, frame: Any) -> np.ndarray:
        kind = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, frame.color_trc)
        if kind != self._made_for:
            self._made_for, self._graph = kind, self._graph_for(frame)
        self._graph.push(frame)
        return np.ascontiguousarray(self._graph.pull().to_ndarray())

    def _graph_for(self, frame: Any) -> Any:
        source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        scale = "{}:{}:flags=bilinear".format(*self.size_of(frame))
        filters = [
            ("buffer", f"{source}:colorspace={frame.colorspace}:range={frame.color_range}"),
            ("scale", scale + _TO_SRGB * (frame.color_trc in _HDR)),
            ("format", "rgb24"),
            *_orientation(frame),
            ("buffersink", None),
        ]
        graph = av.filter.Graph()
        graph.link_nodes(*(graph.add(name, options) for name, options in filters)).configure()
        return graph


def _orientation(frame: Any) -> list[tuple[str, str | None]]:
    """The display matrix takes (x, y) to (ax + cy, bx + dy). Its angle alone would not tell a mirror from a turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    turned = abs(b) > abs(a)
    across, down = (c, b) if turned else (a, d)
    wanted = {("transpose", "cclock_flip"): turned, ("hflip", None): across < 0, ("vflip", None): down < 0}
    return [step for step, needed in wanted.items() if needed]
