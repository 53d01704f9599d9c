"""What a rig's calibration leaves open, read from the hand: when each camera started, and the unit of its lengths.

Two cameras' rays to one joint lie in one plane with the line between the cameras, but only at the same instant.
"""

import math
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from handcore.calibration import Calibration
from handcore.errors import InputError
from handcore.multiview import RigTracker
from handcore.predictor import Predictor
from handcore.skeleton import hand_length_of, unit
from handcore.triangulation import across, nearest_points
from handcore.world_hand import WorldHand
from handspan.env.console import say
from handspan.inference.sightings import overlap, row_of, seen, watch
from handspan.media.footage import Recording, RigMoment

UNITS = {"millimetres": 1.0, "centimetres": 10.0, "metres": 1000.0}
_FIRST_LOOK, _LONGEST_LOOK = 30, 480  # moments
_UNIT_LOOK = 8
_RECHECK_EVERY, _RECHECK_OVER = 10, 30
_LEAST_OVERLAP, _LEAST_OVERLAP_SHARE = 10, 0.3
_MOST_GAP_MM = 40.0  # a larger gap between rays counts as this
_MEETING_MM = 14.0  # the mean gap between rays that meet
_CLEAR = 0.65  # the best lag's gap, over that of a typical lag
_NO_BETTER = 0.85  # the best lag's gap, over that of the stated one
_UNIT_TOLERANCE = 1.7
_TYPICAL_BASELINE_MM = 700.0


@dataclass(frozen=True)
class Link:
    """The second camera started `lag` moments after the first."""

    first: int
    second: int
    lag: float
    gap_mm: float


def mm_per_unit(text: str) -> float:
    """From `--unit`: a name, or a number of millimetres such as a chessboard square's."""
    word = text.strip().lower().replace("meter", "metre").removesuffix("s")
    names = {"mm": 1.0, "cm": 10.0, "m": 1000.0} | {name.removesuffix("s"): mm for name, mm in UNITS.items()}
    try:
        size = names.get(word) or float(word.replace(",", "."))
    except ValueError:
        size = math.nan
    if not 0 < size < math.inf:
        raise InputError(f"--unit must be mm, cm, m or a number of millimetres, not {text!r:.80}")
    return size


def settled(predictor: Predictor, recording: Recording, unit_mm: float | None, sync: bool) -> Recording:
    """The recording with its cameras in millimetres and in step. It says what it found."""
    if unplaced := [one.name for one in recording.cameras if one.world_to_camera is None]:
        raise InputError(
            f"the calibration has no rotation or translation for {', '.join(unplaced)}. `handspan calibrate` finds them"
        )
    for a, b in combinations(recording.cameras, 2):
        if np.allclose(a.centre, b.centre):
            raise InputError(
                f"the calibration puts {a.name} and {b.name} in one place. `handspan calibrate` places them"
            )
    stated = lags = np.array(recording.offsets_s) * float(recording.rate)
    if sync or not unit_mm:
        looks = (_FIRST_LOOK, _LONGEST_LOOK) if sync else (_UNIT_LOOK, _UNIT_LOOK + math.ceil(stated.max()))
        with closing(watch(predictor, recording, *looks)) as windows:
            for sightings in windows:
                if sync:
                    before, (lags, linked) = lags, in_step(recording.cameras, sightings, stated)
                    # A short look may match by chance, so a new start must be found twice.
                    if linked and np.abs(lags - before).max() < 1:
                        break
        unit_mm = unit_mm or _inferred_unit(recording.cameras, sightings, lags)
    rate, first = float(recording.rate), recording.cameras[int(lags.argmin())]
    for one, lag in zip(recording.cameras, lags, strict=True):
        if lag >= 0.5:
            say(f"camera {one.name} starts {lag:.1f} frames, or {lag / rate:.3f} s, after {first.name}")
    return replace(recording, cameras=tuple(one.scaled(unit_mm) for one in recording.cameras)).starting_at(lags / rate)


def followed(
    tracker: RigTracker, recording: Recording, sync: bool, first: int = 0, stop: int | None = None
) -> Generator[tuple[RigMoment, list[WorldHand]], None, None]:
    """Each moment's hands. A camera that lost frames and left no gap runs ahead: with `sync`, it then waits."""
    cameras, offsets_s = recording.cameras, recording.offsets_s
    rows: deque[np.ndarray] = deque(maxlen=_RECHECK_OVER)
    suspected = level = np.zeros(len(cameras))
    with closing(recording.moments(first, stop, offsets_s)) as moments:
        for moment in moments:
            yield moment, tracker.update([frame.rgb if frame else None for frame in moment.frames])
            rows.append(row_of(tracker.views, cameras))
            if not sync or moment.number % _RECHECK_EVERY:
                continue
            # Whole frames only, and one that lies between two stays as it is.
            before, suspected = suspected, np.floor(in_step(cameras, np.stack(rows, axis=1), level)[0] + 0.25)
            if 0 < np.count_nonzero(suspected) <= len(cameras) / 2 and (suspected == before).all():
                for at in np.flatnonzero(suspected):
                    offsets_s[at] += suspected[at] / float(recording.rate)
                    say(f"camera {cameras[at].name} is {suspected[at]:.0f} frames ahead at {moment.number}, and waits")
                rows.clear()
                suspected = level


def in_step(
    cameras: Sequence[Calibration], sightings: np.ndarray, stated: np.ndarray, keeps_stated: bool = True
) -> tuple[np.ndarray, bool]:
    """Each camera's start in moments, from 0, and whether the hand shows them all.

    Where it does not, `stated` holds; with `keeps_stated`, also where no other start is clearly better.
    """
    links = []
    for a, b in combinations(range(len(cameras)), 2):
        gaps = _gaps_by_lag(cameras[a], cameras[b], sightings[a], sightings[b])
        if gaps and (link := _link(a, b, gaps, stated[b] - stated[a] if keeps_stated else None)):
            links.append(link)
    lags, groups = stated.astype(float), np.arange(len(cameras))
    for link in sorted(links, key=lambda link: link.gap_mm):
        if groups[link.first] != groups[link.second]:
            moved = groups == groups[link.second]
            lags[moved] += link.lag - (lags[link.second] - lags[link.first])
            groups[moved] = groups[link.first]
    main = groups == np.bincount(groups).argmax()
    lags[main] -= np.median((lags - stated)[main])  # most cameras were right, so the unlinked ones go with those
    return lags - lags.min(), bool(main.all())


def lags_to_try(first: np.ndarray, second: np.ndarray) -> list[int]:
    """Those at which two cameras share enough moments with a hand."""
    a, b = (seen(one).any(axis=1).astype(int) for one in (first, second))
    shared = np.correlate(a, b, "full")
    enough = shared >= max(_LEAST_OVERLAP, _LEAST_OVERLAP_SHARE * min(a.sum(), b.sum()))
    return (np.flatnonzero(enough) - (len(b) - 1)).tolist()


def _gaps_by_lag(a: Calibration, b: Calibration, first: np.ndarray, second: np.ndarray) -> dict[int, float]:
    """The mean gap between the rays, for the hands that fit best. It needs no unit: distances are the cameras' own."""
    baseline = unit(b.centre - a.centre)
    ours, theirs = (across(baseline, points @ one.pose[:, :3]) for one, points in ((a, first), (b, second)))
    reach_mm, ours, theirs = np.linalg.norm(ours, axis=-1), unit(ours), unit(theirs)
    gaps, counts = {}, {}
    for lag in lags_to_try(first, second):
        (one, other), reach = overlap(ours, theirs, lag), overlap(reach_mm, reach_mm, lag)[0]
        turns = np.sqrt(np.maximum(2 - 2 * np.einsum("thji,tkji->thkj", one, other), 0))
        best = np.fmin.reduce((turns * reach[:, :, None]).mean(axis=-1).reshape(-1, 4), axis=1)
        gaps[lag], counts[lag] = np.nanmean(np.minimum(best, _MOST_GAP_MM)), np.isfinite(best).sum()
    # The fewer the moments, the likelier a small gap is chance.
    most = max(counts.values(), default=0)
    return {lag: float(gap * (most / counts[lag]) ** 0.3) for lag, gap in gaps.items()}


def _link(first: int, second: int, gaps: dict[int, float], stated: float | None) -> Link | None:
    """None if the rays meet at no lag, or at most, as those of a still hand do."""
    best = min(gaps, key=gaps.__getitem__)
    if not gaps[best] < min(_MEETING_MM, _CLEAR * np.median(list(gaps.values()))):
        return None
    if stated is not None and gaps[best] >= _NO_BETTER * gaps.get(round(stated), math.inf):
        return Link(first, second, stated, gaps[best])
    before, after = (gaps.get(best + step, math.nan) ** 2 - gaps[best] ** 2 for step in (-1, 1))
    between = np.nan_to_num((before - after) / (2 * (before + after) + 1e-12))  # a parabola's lowest point
    return Link(first, second, best + float(between), gaps[best])


def _inferred_unit(cameras: Sequence[Calibration], sightings: np.ndarray, lags: np.ndarray) -> float:
    """The one in which the triangulated hand is about as long as the model sees it."""
    sizes = []
    for a, b in combinations(range(len(cameras)), 2):
        pair, centres = (cameras[a], cameras[b]), np.array([cameras[a].centre, cameras[b].centre])
        both = np.array(overlap(sightings[a], sightings[b], round(lags[b] - lags[a])))
        both = both[:, seen(both).all(axis=0)]
        rays = np.array([unit(own.reshape(-1, 3)) @ one.pose[:, :3] for own, one in zip(both, pair, strict=True)])
        joints = nearest_points(centres, rays, np.ones(rays.shape[:2])).reshape(both.shape[1:])
        sizes += (hand_length_of(both).mean(axis=0) / np.maximum(hand_length_of(joints), 1e-12)).tolist()
    baseline = np.median([np.linalg.norm(a.centre - b.centre) for a, b in combinations(cameras, 2)])
    size = float(np.median(sizes) if sizes else _TYPICAL_BASELINE_MM / baseline)
    name = min(UNITS, key=lambda name: abs(math.log(UNITS[name] / size)))
    if sizes and abs(math.log(UNITS[name] / size)) > math.log(_UNIT_TOLERANCE):
        raise InputError(
            f"by the hand's size, the calibration's unit is about {size:.3g} mm, which is not millimetres, centimetres "
            "or metres. Give --unit; or the cameras' names or poses are wrong"
        )
    say(f"the calibration is in {name}, by {'the hand' if sizes else 'the rig'}'s size; --unit states it")
    return UNITS[name]
