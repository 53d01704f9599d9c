"""Following hands through a video. One `Tracker` holds the state of one stream."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from handcore.camera import Camera
from handcore.detector import SCORE_THRESHOLD, Detection, centre_distance, nms, relative_error, xys_of, xyxy_of
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints, require_on_picture
from handcore.predictor import Predictor, checked_image
from handcore.skeleton import other_side, tight_box
from handcore.smoothing import PoseSmoother, Smoothing
from handcore.track import SidePredictions, Track

MOST_HANDS = 8
_ASSUMED_FPS = 30.0
# The score at which a followed hand counts as seen, from a pose that is sure of itself to one that is not.
_RELATIVE_ERRORS, _KEEP_SCORE_THRESHOLDS = (0.18, 0.35), (0.2, SCORE_THRESHOLD)
_SEARCH_EVERY_S = 0.3  # at least this often the detector checks the tracks, and looks for more if there is room
_MAX_LOST_S = 1.0
_MAX_LOST_FRAMES = 3  # at least, however slow the stream
_ALONE, _NEAR_ENOUGH = 1.5, 0.12  # in hand sizes
_MERGED = 0.3  # two tracks this near, in hand sizes, are looking at one hand


@dataclass(frozen=True, eq=False)
class _Candidate(Detection):
    of: Track | None = None  # the track that led to it
    predictions: SidePredictions | None = None  # as that track, if the pose model has run here already

    @property
    def sure(self) -> bool:
        """Enough to begin a track on, or to take a hidden one up again."""
        return self.score >= SCORE_THRESHOLD


class Tracker:
    def __init__(
        self,
        predictor: Predictor,
        *,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: Any = None,
        mirrored: bool = False,
        max_hands: int = 2,
        smooth: bool | Smoothing = True,
    ) -> None:
        """The first five are as for `Predictor.predict`. A `box`, in the first frame, or a `side` means one hand.

        With `smooth` false, hands are as the model gives them: not filtered, and with bones that vary.
        """
        if not (isinstance(max_hands, int | np.integer) and 1 <= max_hands <= MOST_HANDS):
            raise InputError(f"the most hands to follow must be from 1 to {MOST_HANDS}, not {max_hands!r:.80}")
        self._hints = Hints.of(box, intrinsics, side, hand_length, mirrored)
        self._smoothing = smooth if isinstance(smooth, Smoothing) else Smoothing() if smooth else None
        self._most = max_hands if box is None and side is None else 1
        self._predictor, self._next_id = predictor, 1
        self._tracks: list[Track] = []
        self._shape: tuple[int, ...] | None = None
        self._time_s = self._searched_s = -math.inf
        self.seconds: dict[str, float] = {}  # what each stage took on the last frame

    def use(self, predictor: Predictor) -> None:
        """Goes on with another model. Hands keep their identities."""
        if predictor is not self._predictor:
            self._predictor = predictor
            for track in self._tracks:
                track.prediction = replace(track.prediction, state={})

    def update(self, rgb_array: np.ndarray, time_s: float | None = None) -> list[Hand]:
        """The hands in the next frame, by `track_id`. With no `time_s`, frames are a thirtieth of a second apart."""
        image, self.seconds = checked_image(rgb_array), {}
        first = self._shape is None
        if first and self._hints.box is not None:
            require_on_picture(self._hints.box, *image.shape[1::-1])
        self._advance(time_s)
        if self._shape != image.shape:
            self._shape, self._tracks = image.shape, []
        if self._predictor.detector and not (first and self._hints.box is not None):
            with self._timed("pose"):
                tried = self._predict_poses(image)
            foreseen = tried and all(track.matches_motion(own, self._time_s) for track, (own, _) in tried.items())
            if foreseen:
                candidates = [
                    _Candidate(t.predict_position(self._time_s), 1.0, t, predictions)
                    for t, predictions in tried.items()
                ]
            else:
                candidates = self._detect(image, tried)
        else:
            candidates = [self._without_detector(image)]
        with self._timed("pose"):
            followed = self._associate(image, candidates)
        with self._timed("filter"):
            camera = self._hints.camera or Camera.assumed(*image.shape[1::-1])
            return [self._reported(track, camera, seconds) for track, seconds in followed if track.confirmed]

    def _advance(self, time_s: float | None) -> None:
        if time_s is None:
            time_s = self._time_s + 1 / _ASSUMED_FPS if self._shape else 0.0
        if not (isinstance(time_s, int | float | np.number) and abs(float(time_s)) < 1e15):
            raise InputError(f"a frame's time must be a number of seconds, not {time_s!r:.80}")
        if time_s < self._time_s:
            raise InputError(f"a frame's time, {time_s:g} s, is before the last one's, {self._time_s:g} s")
        patience_s = max(_MAX_LOST_S, _MAX_LOST_FRAMES * (time_s - self._time_s))
        self._tracks = [track for track in self._tracks if time_s - track.seen_s <= patience_s and track.hits >= 0]
        self._time_s = float(time_s)

    @property
    def _search_due(self) -> bool:
        return self._time_s - self._searched_s >= _SEARCH_EVERY_S

    def _predict_poses(self, image: np.ndarray) -> dict[Track, SidePredictions]:
        """Each hand's pose where it is expected, if all were plain to see and well apart. It may spare the detector."""
        if self._search_due or not all(track.settled for track in self._tracks):
            return {}
        expected = {track: _Candidate(track.predict_position(self._time_s), 1.0, track) for track in self._tracks}
        if any(centre_distance(a.box_xys, b.box_xys) < _ALONE for a, b in combinations(expected.values(), 2)):
            return {}
        return {track: self._answers(image, one, track, False) for track, one in expected.items()}

    def _detect(self, image: np.ndarray, tried: dict[Track, SidePredictions]) -> list[_Candidate]:
        """Checks each track's place, and searches the whole picture only if a hand may be missing."""
        detector = self._predictor.detector
        assert detector
        expected = [track.predict_position(self._time_s) for track in self._tracks]
        with self._timed("check"):
            refined = detector.refine(image, expected)
        there = [one for one, t in zip(refined, self._tracks, strict=True) if one.score >= _keep_threshold(t)]
        candidates = []
        for one in nms(there, _MERGED):
            track, box_xys = self._tracks[refined.index(one)], expected[refined.index(one)]
            if track in tried and centre_distance(one.box_xys, box_xys) < _NEAR_ENOUGH:
                candidates.append(_Candidate(box_xys, one.score, track, tried[track]))
                continue
            # The last pose gives the crop. The detector's coarser place counts for more, the more that they differ.
            pull = np.clip(0.2 + 2 * centre_distance(one.box_xys, box_xys), 0, 1)
            candidates.append(_Candidate(box_xys + pull * (one.box_xys - box_xys), one.score, track))
        lost = any(not track.is_lost and all(one.of is not track for one in candidates) for track in self._tracks)
        if self._search_due or lost or not candidates:
            self._searched_s = self._time_s
            if len(candidates) < self._most:
                with self._timed("search"):
                    found = detector.find(image, [one.box_xys for one in candidates])
                candidates += [_Candidate(one.box_xys, one.score) for one in found[:MOST_HANDS]]
        return candidates

    def _without_detector(self, image: np.ndarray) -> _Candidate:
        """With nothing to say that the hand is still there, a crop that strays starts again where it began."""
        box = self._predictor.whole_box(image) if self._hints.box is None else self._hints.box
        home, size = xys_of(box), image.shape[1::-1]
        if not self._tracks:
            return _Candidate(home, 1.0)
        box_xys = self._tracks[0].box_xys
        near = (box_xys[:2] >= 0).all() and (box_xys[:2] < size).all() and abs(math.log2(box_xys[2] / home[2])) < 1.5
        return _Candidate(box_xys if near else home, 1.0, self._tracks[0])

    def _associate(self, image: np.ndarray, candidates: Sequence[_Candidate]) -> list[tuple[Track, float]]:
        """The tracks that go on or begin, each with the time since it was last seen."""
        now = self._time_s
        pairs = [
            (track, one)
            for track in self._tracks
            for one in candidates
            if one.of is track
            or (
                centre_distance(one.box_xys, track.predict_position(now)) < track.gating_radius(now)
                and (one.sure or not track.is_lost)
            )
        ]
        contested = any(len(set(members)) < len(pairs) for members in zip(*pairs, strict=True))
        predictions = [self._answers(image, one, track, contested or track.is_lost) for track, one in pairs]
        costs = [
            track.association_cost(*both, one.box_xys, now)
            for (track, one), both in zip(pairs, predictions, strict=True)
        ]
        followed: dict[Track, float] = {}
        free = list(candidates)
        for at in np.argsort(costs):
            (track, one), both = pairs[at], predictions[at]
            if track not in followed and one in free and len(followed) < self._most:
                followed[track] = now - track.seen_s
                free.remove(one)
                track.move(track.vote_handedness(*both), one.score, now)
        for track in self._tracks:
            track.is_lost = track not in followed
        if len(followed) < self._most:
            followed |= dict.fromkeys(self._start_tracks(image, [one for one in free if one.sure], len(followed)), 0.0)
        return sorted(followed.items(), key=lambda item: item[0].id)

    def _start_tracks(self, image: np.ndarray, candidates: Sequence[_Candidate], followed: int) -> list[Track]:
        queries, tracks = [self._predictor.request_for(image, one, self._hints) for one in candidates], []
        for prediction in self._predictor.likeliest(self._predictor.predict_crops(queries), self._hints)[
            : self._most - followed
        ]:
            box_xys = xys_of(tight_box(prediction.hand.joints_px))
            smoother = PoseSmoother(self._smoothing) if self._smoothing else None
            tracks.append(Track(self._next_id, prediction, box_xys, self._time_s, smoother))
            tracks[-1].update_hits(prediction.score)
            self._next_id += 1
        self._tracks = [*self._tracks, *tracks][-2 * MOST_HANDS :]
        return tracks

    def _answers(self, image: np.ndarray, one: _Candidate, track: Track, both: bool) -> SidePredictions:
        """As the track's side, with its state; and as the other side, if that is in question."""
        if one.predictions and one.of is track and not both:
            return one.predictions
        like_px = track.joints_at(one.box_xys) if one.of is track and not track.is_lost else None
        query = self._predictor.request_at(image, xyxy_of(one.box_xys), self._hints, {}, like_px)
        side = track.prediction.hand.side
        queries = [query.as_side(side, track.prediction.state)]
        if len(query.crops) > 1 and (both or track.handedness_due()):
            queries.append(query.as_side(other_side(side), {}))
        own, *other = self._predictor.predict_crops(queries)
        return own, other[0] if other else None

    def _reported(self, track: Track, camera: Camera, seconds: float) -> Hand:
        hand = track.smoother(track.prediction.hand, camera, seconds) if track.smoother else track.prediction.hand
        if not self._predictor.detector and self._hints.box is None:
            hand = replace(hand, assumed={"box": "the hand fills the first picture"} | hand.assumed)
        return replace(hand.unmirrored() if self._hints.mirrored else hand, track_id=track.id)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - began


def _keep_threshold(track: Track) -> float:
    return (
        SCORE_THRESHOLD
        if track.is_lost
        else float(np.interp(relative_error(track.prediction.hand), _RELATIVE_ERRORS, _KEEP_SCORE_THRESHOLDS))
    )
