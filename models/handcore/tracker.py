"""Following hands through a video. One `Tracker` holds the state of one stream.

This is tracking by detection as in SORT (Bewley et al., 2016): tracks predict their positions, are matched with the
detections inside their gates, and are confirmed or dropped by their hits. Matching is greedy, and its cost includes
pose and handedness. As in MediaPipe Hands (Zhang et al., 2020), the detector rests while the pose model keeps hold.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from handcore.camera import Camera
from handcore.detector import (
    SCORE_THRESHOLD,
    Detection,
    Detector,
    centre_distance,
    nms,
    relative_error,
    xys_of,
    xyxy_of,
)
from handcore.errors import InputError
from handcore.estimator import PoseEstimator
from handcore.hand import Hand
from handcore.hints import Hints, require_on_picture
from handcore.pipeline import accepted, detected_request
from handcore.requests import checked_image, request_at, whole_box
from handcore.skeleton import other_side
from handcore.smoothing import PoseSmoother, Smoothing
from handcore.track import UNSCORED, SidePredictions, Track, xys_of_pose

MOST_HANDS = 8
MAX_TIME_S = 1e15
_ASSUMED_FPS = 30.0
# A followed hand counts as seen at a score that rises through these as its expected error, in hand lengths, does.
_KEEP_SCORE_THRESHOLDS = (0.2, SCORE_THRESHOLD)
_RELATIVE_ERRORS = (0.18, 0.35)
_SEARCH_EVERY_S = 0.3  # at least this often the detector checks the tracks, and looks for more if there is room
_SEARCHED_PROPOSALS = 12  # in one frame, so that a search keeps pace with the video
_MAX_LOST_S = 1.0
_MAX_LOST_FRAMES = 3  # at least, however slow the stream
_MAX_DRIFT_OCTAVES = 1.5  # of a crop's size, when there is no detector

# Distances are in hand sizes.
_WELL_APART = 1.5
_NEAR_ENOUGH = 0.12  # to keep the pose that was run at the predicted position
_MERGED = 0.3  # two tracks this near are looking at one hand
# The detector's share in a followed hand's box, and its growth with the distance from the predicted position.
_DETECTOR_SHARE = 0.2
_DETECTOR_SHARE_PER_SIZE = 2


class Networks(Protocol):
    """A `Predictor`."""

    @property
    def pose(self) -> PoseEstimator: ...

    @property
    def detector(self) -> Detector | None: ...


@dataclass(frozen=True, eq=False)
class _Candidate(Detection):
    of: Track | None = None  # the track that led to it
    predictions: SidePredictions | None = None  # as that track, if the pose model has run here already
    detected: bool = True  # if not, it is the caller's box or the whole picture

    @property
    def sure(self) -> bool:
        """Enough to begin a track on, or to take a lost one up again."""
        return self.score >= SCORE_THRESHOLD


class Tracker:
    def __init__(
        self, predictor: Networks, *, max_hands: int = 2, smooth: bool | Smoothing = True, **hints: Any
    ) -> None:
        """`hints` are the arguments of `Predictor.predict`. A `box`, in the first frame, or a `side` means one hand.

        With `smooth` false, hands are as the model gives them: not filtered, and with bones that vary.
        """
        if not (isinstance(max_hands, int | np.integer) and 1 <= max_hands <= MOST_HANDS):
            raise InputError(f"the most hands to follow must be from 1 to {MOST_HANDS}, not {max_hands!r:.80}")
        self._predictor = predictor
        self._hints = Hints.of(**hints)
        self._most = max_hands if self._hints.box is None and self._hints.side == "unknown" else 1
        self._smoothing: Smoothing | None = None
        if smooth:
            self._smoothing = smooth if isinstance(smooth, Smoothing) else Smoothing()
        self._tracks: list[Track] = []
        self._next_id = 1
        self._shape: tuple[int, ...] | None = None
        self._time_s = self._searched_s = -math.inf
        self.seconds: dict[str, float] = {}  # what each stage took on the last frame

    def use(self, predictor: Networks) -> None:
        """Goes on with another model. Hands keep their identities."""
        if predictor is not self._predictor:
            self._predictor = predictor
            for track in self._tracks:
                track.prediction = replace(track.prediction, state={})

    def update(self, rgb_array: np.ndarray, time_s: float | None = None) -> list[Hand]:
        """The hands in the next frame, by `track_id`. With no `time_s`, frames are a thirtieth of a second apart."""
        image = checked_image(rgb_array)
        camera = self._hints.camera_for(image)
        self.seconds = {}
        box_px = self._hints.box if self._shape is None else None  # it holds for the first frame
        if box_px is not None:
            require_on_picture(box_px, *image.shape[1::-1])
        self._advance(time_s)
        if self._shape != image.shape:
            self._shape = image.shape
            self._tracks = []
        if self._predictor.detector and box_px is None:
            candidates = self._candidates(image)
        else:
            candidates = [self._without_detector(image)]
        with self._timed("pose"):
            followed = self._associate(image, candidates)
        with self._timed("filter"):
            return [self._reported(track, camera, seconds) for track, seconds in followed if track.confirmed]

    def _advance(self, time_s: float | None) -> None:
        if time_s is None:
            time_s = self._time_s + 1 / _ASSUMED_FPS if self._shape else 0.0
        if not (isinstance(time_s, int | float | np.number) and abs(float(time_s)) < MAX_TIME_S):
            raise InputError(f"a frame's time must be a number of seconds, not {time_s!r:.80}")
        if time_s < self._time_s:
            raise InputError(f"a frame's time, {time_s:g} s, is before the last one's, {self._time_s:g} s")
        patience_s = max(_MAX_LOST_S, _MAX_LOST_FRAMES * (time_s - self._time_s))
        self._tracks = [track for track in self._tracks if time_s - track.seen_s <= patience_s and track.hits >= 0]
        self._time_s = float(time_s)

    @property
    def _search_due(self) -> bool:
        return self._time_s - self._searched_s >= _SEARCH_EVERY_S

    def _candidates(self, image: np.ndarray) -> list[_Candidate]:
        """The tracks' predicted positions if their poses bear those out, and otherwise what the detector sees."""
        now = self._time_s
        with self._timed("pose"):
            poses = self._predict_poses(image)
        if poses and all(track.matches_motion(own, now) for track, (own, _) in poses.items()):
            return [_Candidate(track.predict_position(now), UNSCORED, track, both) for track, both in poses.items()]
        candidates = self._check_tracks(image, poses)
        just_lost = any(not track.is_lost and all(one.of is not track for one in candidates) for track in self._tracks)
        if self._search_due or just_lost or not candidates:
            self._searched_s = now
            if len(candidates) < self._most:
                candidates += self._search(image, candidates)
        return candidates

    def _predict_poses(self, image: np.ndarray) -> dict[Track, SidePredictions]:
        """Each hand's pose at its predicted position, if all are settled and well apart."""
        if self._search_due or not all(track.settled for track in self._tracks):
            return {}
        expected = {track: _Candidate(track.predict_position(self._time_s), UNSCORED, track) for track in self._tracks}
        if any(centre_distance(a.box_xys, b.box_xys) < _WELL_APART for a, b in combinations(expected.values(), 2)):
            return {}
        return {track: self._poses(image, one, track, both_sides=False) for track, one in expected.items()}

    def _check_tracks(self, image: np.ndarray, poses: dict[Track, SidePredictions]) -> list[_Candidate]:
        """The hands that the detector sees at the tracks' predicted positions."""
        assert self._predictor.detector
        with self._timed("check"):
            boxes_xys = [track.predict_position(self._time_s) for track in self._tracks]
            track_of = dict(zip(self._predictor.detector.refine(image, boxes_xys), self._tracks, strict=True))
        candidates = []
        for one in nms([one for one, track in track_of.items() if one.score >= _keep_threshold(track)], _MERGED):
            track = track_of[one]
            box_xys = track.predict_position(self._time_s)
            distance = track.distance_to(one.box_xys, self._time_s)
            if track in poses and distance < _NEAR_ENOUGH:
                candidates.append(_Candidate(box_xys, one.score, track, poses[track]))
            else:  # the last pose frames a hand better than the detector does, unless the hand has moved away from it
                share = min(_DETECTOR_SHARE + _DETECTOR_SHARE_PER_SIZE * distance, 1)
                candidates.append(_Candidate(box_xys + share * (one.box_xys - box_xys), one.score, track))
        return candidates

    def _search(self, image: np.ndarray, known: Sequence[_Candidate]) -> list[_Candidate]:
        assert self._predictor.detector
        with self._timed("search"):
            found = self._predictor.detector.find(image, [one.box_xys for one in known], _SEARCHED_PROPOSALS)
        return [_Candidate(one.box_xys, one.score) for one in found[:MOST_HANDS]]

    def _without_detector(self, image: np.ndarray) -> _Candidate:
        """With nothing to say that the hand is still there, a crop that strays starts again where it began."""
        first_xys = xys_of(whole_box(image, self._predictor.pose.crop) if self._hints.box is None else self._hints.box)
        if not self._tracks:
            return _Candidate(first_xys, UNSCORED, detected=False)
        track = self._tracks[0]
        centre_px, size_px = track.box_xys[:2], track.box_xys[2]
        on_picture = (centre_px >= 0).all() and (centre_px < image.shape[1::-1]).all()
        held = on_picture and abs(math.log2(size_px / first_xys[2])) < _MAX_DRIFT_OCTAVES
        return _Candidate(track.box_xys if held else first_xys, UNSCORED, track)

    def _associate(self, image: np.ndarray, candidates: Sequence[_Candidate]) -> list[tuple[Track, float]]:
        """Greedy matching. Gives the tracks that go on or begin, each with the time since it was last seen."""
        now = self._time_s
        pairs = [(track, one) for track in self._tracks for one in candidates if self._in_gate(track, one)]
        # If a track or a candidate is in two pairs, handedness helps to tell the hands apart.
        contested = any(len(set(members)) < len(pairs) for members in zip(*pairs, strict=True))
        poses = [self._poses(image, one, track, both_sides=contested or track.is_lost) for track, one in pairs]
        costs = [
            track.association_cost(*both, one.box_xys, now) for (track, one), both in zip(pairs, poses, strict=True)
        ]
        followed: dict[Track, float] = {}
        free = list(candidates)
        for at in np.argsort(costs):
            track, one = pairs[at]
            if track not in followed and one in free and len(followed) < self._most:
                followed[track] = now - track.seen_s
                free.remove(one)
                track.move(track.vote_handedness(*poses[at]), one.score, now)
        for track in self._tracks:
            track.is_lost = track not in followed
        if room := self._most - len(followed):
            followed |= dict.fromkeys(self._start_tracks(image, [one for one in free if one.sure], room), 0.0)
        return sorted(followed.items(), key=lambda item: item[0].id)

    def _in_gate(self, track: Track, one: _Candidate) -> bool:
        if one.of is track:
            return True
        near = track.distance_to(one.box_xys, self._time_s) < track.gating_radius(self._time_s)
        return near and (one.sure or not track.is_lost)

    def _start_tracks(self, image: np.ndarray, candidates: Sequence[_Candidate], room: int) -> list[Track]:
        pose, hints = self._predictor.pose, self._hints
        requests = [
            detected_request(image, one, hints, pose)
            if one.detected
            else request_at(image, xyxy_of(one.box_xys), hints, pose.crop)
            for one in candidates
        ]
        predictions = accepted(pose.estimate(requests), hints, pose)
        tracks = []
        for prediction in predictions[:room]:
            smoother = PoseSmoother(self._smoothing) if self._smoothing else None
            track = Track(self._next_id, prediction, xys_of_pose(prediction), self._time_s, smoother)
            track.update_hits(prediction.score)
            tracks.append(track)
            self._next_id += 1
        self._tracks = [*self._tracks, *tracks][-2 * MOST_HANDS :]  # the oldest go, if many are lost
        return tracks

    def _poses(self, image: np.ndarray, one: _Candidate, track: Track, *, both_sides: bool) -> SidePredictions:
        """As the track's side, with its state; and as the other side, if that is in question."""
        if one.predictions and one.of is track and not both_sides:
            return one.predictions
        like_px = track.joints_at(one.box_xys) if one.of is track and not track.is_lost else None
        request = request_at(image, xyxy_of(one.box_xys), self._hints, self._predictor.pose.crop, like_px)
        side = track.prediction.hand.side
        requests = [request.as_side(side, track.prediction.state)]
        if len(request.crops) > 1 and (both_sides or track.handedness_due()):
            requests.append(request.as_side(other_side(side), {}))
        own, *other = self._predictor.pose.estimate(requests)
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
    if track.is_lost:
        return SCORE_THRESHOLD
    return float(np.interp(relative_error(track.prediction.hand), _RELATIVE_ERRORS, _KEEP_SCORE_THRESHOLDS))
