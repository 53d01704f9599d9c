"""Predicting labelled rows. A model with a memory walks each track in order, and forgets at every gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.estimator import PoseEstimator, Prediction
from handcore.requests import CropRequest
from handcore.skeleton import Side
from handdata.protocols import Protocol
from handdata.sample import Row, Sample

_BATCH_ROWS = 32


def crop_requests_of(rows: Sequence[Row], settings: CropSettings, protocol: Protocol) -> list[CropRequest]:
    def cut(row: Row, crop: Crop) -> np.ndarray:
        pixels = row.pixels(crop)
        if protocol.occluded:
            _occlude(pixels, settings.size / settings.margin, np.random.default_rng(row.id))
        return pixels

    def side(row: Row) -> Side:
        return row.sample.side if protocol.given == "box and side" else "unknown"

    return [CropRequest.around(row.box_px, row.camera, settings, partial(cut, row), side(row), {}) for row in rows]


def _occlude(pixels: np.ndarray, box_px: float, rng: np.random.Generator) -> None:
    """Two plain discs, each 35% of the box across, at random places in it."""
    for _ in range(2):
        centre = (len(pixels) / 2 + rng.uniform(-0.35, 0.35, 2) * box_px).round().astype(int)
        cv2.circle(pixels, centre.tolist(), round(0.175 * box_px), rng.integers(256, size=3).tolist(), -1)


def track_order(samples: Sequence[Sample]) -> list[int]:
    """Stills as they come, then each track by frame."""
    return sorted(
        range(len(samples)), key=lambda at: (samples[at].track, samples[at].frame) if samples[at].track else ()
    )


@dataclass
class Walk:
    """A track may go on from one call to the next."""

    pose: PoseEstimator
    _last: tuple[Sample, Prediction] | None = None

    def predictions(self, requests: Sequence[CropRequest], samples: Sequence[Sample]) -> list[Prediction]:
        """In the order given, without their states."""
        walked = [at for at in track_order(samples) if samples[at].track and self.pose.start]
        alone = sorted(set(range(len(requests))).difference(walked))
        found: dict[int, Prediction] = {}
        for start in range(0, len(alone), _BATCH_ROWS):
            places = alone[start : start + _BATCH_ROWS]
            found.update(zip(places, self.pose.estimate([requests[at] for at in places]), strict=True))
        for at in walked:
            previous = self._last[1] if self._last and samples[at].continues_track(self._last[0]) else None
            [found[at]] = self.pose.estimate([previous.followed_by(requests[at]) if previous else requests[at]])
            self._last = (samples[at], found[at])
        return [replace(found[at], state={}) for at in range(len(requests))]
