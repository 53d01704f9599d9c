"""Finding held-out rows that look like a row of another split: copies of a picture, and neighbouring frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handdata.sample import SPLITS, Row

_SIDE = 12
_LEAST_CORRELATION = 0.92  # a photo's nearest among hundreds of unrelated ones is about 0.75, and seldom over 0.9
_MOST_DISTANCE = 0.04  # the mean between joints, as a share of the box
_CHUNK = 4096


@dataclass(frozen=True, slots=True)
class Likeness:
    """What is kept of a row, to compare it with others."""

    split: int
    thumbnail: np.ndarray  # of the box, with zero mean and unit length; all zero if it is blank
    pose: np.ndarray  # 2D joints as shares of the box

    @classmethod
    def of(cls, row: Row, box_pixels: np.ndarray | None) -> "Likeness":
        thumbnail: np.ndarray = np.zeros(_SIDE**2, np.float32)
        if box_pixels is not None:
            grey = cv2.cvtColor(box_pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
            thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
            thumbnail -= thumbnail.mean()
            thumbnail *= (thumbnail.std() > 1) / max(np.linalg.norm(thumbnail), 1e-6)
        pose = (row.sample.joints_px - row.box_px[:2]) / (row.box_px[2:] - row.box_px[:2]).max()
        return cls(SPLITS.index(row.sample.split), thumbnail.astype(np.float16), pose.astype(np.float16))


def twins_of(rows: Sequence[Likeness]) -> dict[int, int | None]:
    """For each row that has an earlier split to compare with, the place of its near-duplicate there, or None."""
    splits = np.array([row.split for row in rows])
    thumbnails = np.array([row.thumbnail for row in rows])
    twins: dict[int, int | None] = {}
    for split in np.unique(splits)[1:]:
        later, earlier = np.flatnonzero(splits == split), np.flatnonzero(splits < split)
        best, nearest = np.zeros(len(later), np.float32), np.zeros(len(later), int)
        for start in range(0, len(earlier), _CHUNK):
            others = earlier[start : start + _CHUNK]
            theirs = thumbnails[others].astype(np.float32).T
            for at in range(0, len(later), _CHUNK):
                part = slice(at, at + _CHUNK)
                scores = thumbnails[later[part]].astype(np.float32) @ theirs
                places = scores.argmax(axis=1)
                top = scores[np.arange(len(places)), places]
                nearest[part] = np.where(top > best[part], others[places], nearest[part])
                best[part] = np.maximum(top, best[part])
        for place, score, other in zip(later.tolist(), best, nearest.tolist(), strict=True):
            twins[place] = other if score >= _LEAST_CORRELATION and _posed_alike(rows[place], rows[other]) else None
    return twins


def _posed_alike(first: Likeness, second: Likeness) -> bool:
    distances = np.linalg.norm(first.pose.astype(float) - second.pose, axis=1)
    distances = distances[np.isfinite(distances)]
    return not len(distances) or bool(distances.mean() <= _MOST_DISTANCE)
