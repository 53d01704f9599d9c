"""Whole pictures, from rows that each hold one hand."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from handcore import images
from handdata.sample import Row
from handspan.env.drafts import replace_file
from handspan.store.datasets import Dataset
from handspan.store.reading import read_rows

_GROUPS_KEPT = 8
_WRITERS = 4


def by_picture(rows: Sequence[Row]) -> list[list[int]]:
    """The places of each picture's rows."""
    places: dict[object, list[int]] = {}
    for at, row in enumerate(rows):
        places.setdefault(row.picture_key, []).append(at)
    return list(places.values())


def dumped_stem(dataset: Dataset, first: Row) -> str:
    """What `data dump` calls a picture's file, from its first row."""
    return f"{dataset.name}-v{dataset.version}-{first.id}"


class Pictures:
    """A dataset's pictures, at their source's size, each named by the places of its rows."""

    def __init__(self, dataset: Dataset) -> None:
        groups = dataset.row_groups
        self._starts = np.cumsum([0, *(group.rows for group in groups)])
        self._group = lru_cache(_GROUPS_KEPT)(lambda index: read_rows([groups[index]], whole=True))

    def whole(self, places: Sequence[int]) -> np.ndarray | None:
        """None if only the regions round its hands are stored."""
        first = self._row(places[0])
        if first.picture:
            return images.decode(first.picture)
        region = first.image()
        edges = (np.array([(0, 0), first.size]) - 0.5) @ first.to_region[:, :2] + first.to_region[:, 2] + 0.5
        if not np.allclose(edges, [(0, 0), region.shape[1::-1]], atol=0.25):
            return None
        return region if region.shape[1::-1] == first.size else cv2.resize(region, first.size)

    def stored(self, places: Sequence[int]) -> np.ndarray:
        """The whole picture, or else its regions on black."""
        if (whole := self.whole(places)) is not None:
            return whole
        rows = [self._row(place) for place in places]
        canvas = np.zeros((*rows[0].size[::-1], 3), np.uint8)
        for row in rows:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(row.image(), row.to_region, row.size, canvas, flags, cv2.BORDER_TRANSPARENT)
        return canvas

    def _row(self, place: int) -> Row:
        index = int(np.searchsorted(self._starts, place, side="right")) - 1
        return self._group(index)[place - self._starts[index]]


def write_pictures(dataset: Dataset, rows: Sequence[Row], folder: Path) -> Iterator[tuple[list[int], Path]]:
    """Writes each picture as a PNG, which no tool can turn by its EXIF. Gives its rows' places and its path."""
    pictures = Pictures(dataset)

    def write(places: list[int]) -> tuple[list[int], Path]:
        path = folder / f"{dumped_stem(dataset, rows[places[0]])}.png"
        replace_file(path, images.encode_png(pictures.stored(places)))
        return places, path

    pool = ThreadPoolExecutor(_WRITERS)
    try:
        yield from pool.map(write, by_picture(rows))
    finally:
        pool.shutdown(cancel_futures=True)
