"""The hands that each camera of a rig sees by itself, from which its start, its unit and its pose are worked out."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

import numpy as np

from handcore.calibration import Calibration
from handcore.predictor import Predictor
from handcore.skeleton import JOINTS
from handcore.triangulation import View
from handspan.env.console import progress
from handspan.media.footage import Recording

# Sightings are [cameras, moments, 2, 21, 3]: the right hand and the left, in each camera's frame, NaN where unseen.
# Every camera's moments count from its own start.


def seen(sightings: np.ndarray) -> np.ndarray:
    """Which hands are there."""
    return np.isfinite(sightings[..., 0, 0])


def row_of(views: Iterable[View], cameras: Sequence[Calibration]) -> np.ndarray:
    """One moment's sightings. Of a camera's views of one side, the last counts."""
    row, names = np.full((len(cameras), 2, JOINTS, 3), np.nan, np.float32), [one.name for one in cameras]
    for view in views:
        row[names.index(view.calibration.name), int(view.hand.side == "left")] = view.calibration.to_camera(
            view.points_mm
        )
    return row


def watch(predictor: Predictor, recording: Recording, first: int, most: int) -> Generator[np.ndarray, None, None]:
    """The sightings so far: after `first` moments in which two cameras see a hand, then twice as many, up to `most`.

    They begin when any camera first sees one, and the last are given however the footage ends.
    """
    cameras = recording.cameras
    trackers = [predictor.tracker(intrinsics=one, smooth=False) for one in cameras]
    rows: dict[int, np.ndarray] = {}
    shared, given, wanted = 0, 0, first
    with (
        closing(recording.moments(offsets_s=[0.0] * len(cameras))) as moments,
        progress(f"watch {recording.name}", None) as bar,
    ):
        for moment in moments:
            views = (
                View(camera, hand)
                for camera, tracker, frame in zip(cameras, trackers, moment.frames, strict=True)
                for hand in reversed(tracker.update(frame.rgb, moment.time_s) if frame else [])
            )
            row = row_of(views, cameras)
            if seeing := seen(row).any(axis=1).sum():
                rows[moment.number] = row
                while next(iter(rows)) < moment.number - 2 * most:
                    del rows[next(iter(rows))]
            shared += int(seeing > 1)
            bar.update(moment.number + 1)
            if shared == wanted:
                yield _stacked(rows, len(cameras))
                given, wanted = moment.number, min(2 * wanted, most)
                if shared == most:
                    return
    if max(rows, default=given + 1) > given or not given:
        yield _stacked(rows, len(cameras))


def _stacked(rows: dict[int, np.ndarray], cameras: int) -> np.ndarray:
    first = min(rows, default=0)
    sightings = np.full((cameras, max(rows, default=0) - first + 1, 2, JOINTS, 3), np.nan)
    for number, row in rows.items():
        sightings[:, number - first] = row
    return sightings


def overlap(first: np.ndarray, second: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Two cameras' rows for the moments that they share, if the second started `lag` moments after the first."""
    length = max(len(first) - abs(lag), 0)
    return first[max(lag, 0) :][:length], second[max(-lag, 0) :][:length]
