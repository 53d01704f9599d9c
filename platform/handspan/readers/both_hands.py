"""What InterHand2.6M and AssemblyHands share: 42 joints a frame, and JSON files too long to load whole."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import ijson
import numpy as np

from handcore.errors import InputError
from handcore.skeleton import Side
from handspan.readers.files import reading

_ORDER = np.array([20, 3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12, 19, 18, 17, 16])
ROWS: dict[Side, np.ndarray] = {"right": _ORDER, "left": _ORDER + 21}


def streamed(path: Path, parse: Any, prefix: str) -> Iterator[Any]:
    """`parse` is ijson's `items` or `kvitems`."""
    with reading(path), path.open("rb") as file:
        try:
            yield from parse(file, prefix, use_float=True)
        except ijson.JSONError as error:
            raise InputError(f"not valid JSON: {' '.join(str(error).split())}") from error


def frame_step(frames: Iterable[tuple[Any, int]]) -> int:
    """The smallest gap within any track, from pairs of a track and a frame, in order."""
    gaps = (after[1] - before[1] for before, after in pairwise(frames) if before[0] == after[0])
    return min(filter(None, gaps), default=1)
