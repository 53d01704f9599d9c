"""The fitted hands of one video, kept on disk until it ends. Only then is each track's shape known."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handcore.hand import Hand
from handcore.rig import ANGLES
from handcore.shape import Shape
from handcore.skeleton import Side, flip_of

Y_UP = np.array([1.0, -1, -1])  # from the camera's axes to those of animation files
_RECORD = np.dtype([("time_s", float), ("wrist_mm", "f4", 3), ("rotation", "f4", (3, 3)), ("pose_deg", "f4", ANGLES)])
_CHUNK = 1024  # frames that are posed at once


@dataclass(frozen=True)
class Take:
    """One track, on one side."""

    number: int
    side: Side
    shape: Shape
    records: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.number}-{self.side}"

    @property
    def flip(self) -> np.ndarray:
        """From the rig's frame, which is a right hand's, to this hand's."""
        return flip_of(self.side)

    def chunks(self) -> Iterator[np.ndarray]:
        return (self.records[at : at + _CHUNK] for at in range(0, len(self.records), _CHUNK))

    def from_parents(self, turns: np.ndarray) -> np.ndarray:
        """The rig's [N, 5, 3, 3, 3] turns of each digit's bones, as this hand's, each from the bone before it."""
        relative = turns.copy()
        relative[:, :, 1:] = turns[:, :, :-1].swapaxes(-1, -2) @ turns[:, :, 1:]
        return relative * np.outer(self.flip, self.flip)


class Takes:
    def __init__(self) -> None:
        self._spool = tempfile.TemporaryDirectory(prefix="handspan-takes-")
        self._shapes: dict[tuple[int, Side], np.ndarray] = {}

    def add(self, hands: Sequence[Hand], time_s: float) -> None:
        """Hands with no track are numbered from 1."""
        for at, hand in enumerate(hands, 1):
            key, record = (
                (hand.track_id or at, hand.side),
                (hand.wrist_mm, hand.wrist_rotation, hand.fit.solution.pose_deg),
            )
            self._shapes[key] = hand.fit.shape.numbers
            with self._file(*key).open("ab") as file:
                file.write(np.array((time_s, *record), _RECORD).tobytes())

    def __iter__(self) -> Iterator[Take]:
        """A track whose side was corrected gives one for each side."""
        for key, numbers in sorted(self._shapes.items()):
            yield Take(*key, Shape(numbers), np.memmap(self._file(*key), _RECORD, "r"))

    def close(self) -> None:
        self._spool.cleanup()

    def _file(self, number: int, side: Side) -> Path:
        return Path(self._spool.name, f"{number}-{side}")
