"""Following hands through a video. One `Tracker` holds the state of one stream.

As in MediaPipe Hands (Zhang et al., 2020), a hand's last pose gives its next crop, the pose network's presence says
whether it is still there, and the detector searches only for hands that are missing. Those are matched with lost tracks
as in SORT (Bewley et al., 2016), greedily, by a cost that includes pose and side.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from handcore.camera import Camera
from handcore.depth import DepthPicture, with_depth
from handcore.detector import Detection, Detector, centre_distance, xys_of, xyxy_of
from handcore.errors import InputError
from handcore.estimator import PoseEstimator, Prediction
from handcore.filters import Smoothing
from handcore.hand import Hand
from handcore.hints import Hints, require_on_picture
from handcore.images import Picture
from handcore.odds import logit, sigmoid
from handcore.pipeline import accepted, detected_request, is_part, passes, same_hand
from handcore.requests import CropRequest, checked_image, request_at, whole_box
from handcore.track import Track

MOST_HANDS = 8
MAX_TIME_S = 1e15
_ASSUMED_FPS = 30.0
_SEARCH_EVERY_S, _SEARCH_FOR_LOST_EVERY_S = 0.3, 0.1  # while there is room for more hands
_SPARE_PROPOSALS = 3  # a search looks at this many more than it has room for, so that it keeps pace with the video
_ASTRAY = 0.15  # in hand sizes, from where the detector sees it
_SLACK = 1.1  # how much larger a pose may be than the detector's box
_FOLLOW_LOST_S = 0.15  # a hand's crop is tried for this long after it was last seen
_MAX_LOST_S = 1.0
_MAX_LOST_FRAMES = 3  # at least, however slow the stream
_SCALE_SHARE = 0.1  # of each depth picture in a track's size
_MAX_DRIFT_OCTAVES = 1.5  # of a crop's size, when there is no detector


class Networks(Protocol):
    """A `Predictor`."""

    @property
    def pose(self) -> PoseEstimator: ...

    @property
    def detector(self) -> Detector | None: ...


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
        self._time_s = self._searched_s = self._last_s = -math.inf
        self.seconds: dict[str, float] = {}  # what each stage took on the last frame

    def use(self, predictor: Networks) -> None:
        """Goes on with another model. Hands keep their identities."""
        if predictor is not self._predictor:
            self._predictor = predictor
            for track in self._tracks:
                track.prediction = replace(track.prediction, state={})

    def update(self, rgb_array: np.ndarray, time_s: float | None = None, depth: Picture = None) -> list[Hand]:
        """The hands in the next frame, by `track_id`. With no `time_s`, frames are a thirtieth of a second apart.

        `depth` is the frame's depth picture, as for `Predictor.predict`.
        """
        image = checked_image(rgb_array)
        camera, measured = self._hints.camera_for(image), DepthPicture.beside(image, depth, self._hints)
        self.seconds = {}
        box_px = self._hints.box if self._shape is None else None  # it holds for the first frame
        if box_px is not None:
            require_on_picture(box_px, *image.shape[1::-1])
        self._advance(time_s)
        if self._shape != image.shape:
            self._shape = image.shape
            self._tracks = []
        if box_px is not None:
            seen = [self._begin(self._in_first_box(image))]
        else:
            with self._timed("pose"):
                seen = self._follow(image)
            if len(seen) < self._most:
                seen += self._take_up(image, seen)
        confirmed = self._confirm(seen, given=box_px is not None)
        if self._hints.side == "unknown":
            self._settle_sides(confirmed)
        with self._timed("filter"):
            return [self._reported(track, camera, measured) for track in confirmed]

    def _advance(self, time_s: float | None) -> None:
        if time_s is None:
            time_s = self._time_s + 1 / _ASSUMED_FPS if self._shape else 0.0
        if not (isinstance(time_s, int | float | np.number) and abs(float(time_s)) < MAX_TIME_S):
            raise InputError(f"a frame's time must be a number of seconds, not {time_s!r:.80}")
        if time_s < self._time_s:
            raise InputError(f"a frame's time, {time_s:g} s, is before the last one's, {self._time_s:g} s")
        patience_s = max(_MAX_LOST_S, _MAX_LOST_FRAMES * (time_s - self._time_s))
        self._tracks = [track for track in self._tracks if time_s - track.seen_s <= patience_s]
        self._last_s, self._time_s = self._time_s, float(time_s)

    def _follow(self, image: np.ndarray) -> list[Track]:
        """Moves the tracks whose crops still show a hand. Of two that have run onto one hand, the likelier keeps it."""
        now = self._time_s
        recent = [one for one in self._tracks if one.seen_s >= min(self._last_s, now - _FOLLOW_LOST_S)]
        passing = self._passing(image, recent)
        if self._predictor.detector:  # a hand that slips from its crop is most often just beside it
            held = [track for track, _ in passing]
            slipped = [one for one in recent if one.id and one.seen_s == self._last_s and one not in held]
            passing += self._passing(image, slipped, anew=True)
        if len(passing) > 1:
            passing = [pair for pair in passing if not any(is_part(pair[1], other) for _, other in passing)]
            passing.sort(key=lambda pair: (not pair[0].id, -pair[0].seen_s, pair[0].cost(pair[1], now)))
        seen: list[Track] = []
        for track, prediction in passing:
            if len(seen) < self._most and not any(same_hand(prediction, other.prediction) for other in seen):
                track.move(prediction, now)
                seen.append(track)
        return seen

    def _passing(
        self, image: np.ndarray, tracks: Sequence[Track], anew: bool = False
    ) -> list[tuple[Track, Prediction]]:
        requests = {track: request for track in tracks if (request := self._next_request(image, track, anew))}
        answers = zip(requests, self._predictor.pose.estimate([*requests.values()]), strict=True)
        return [(track, one) for track, one in answers if passes(one, self._hints)]

    def _next_request(self, image: np.ndarray, track: Track, anew: bool) -> CropRequest | None:
        """Where the hand should be, unless that is off the picture or has strayed. `anew` asks the detector."""
        box_xys, detector, odds = track.box_at(self._time_s), self._predictor.detector, None
        x1, y1, x2, y2 = xyxy_of(box_xys).tolist()
        if not (x2 > 0 and y2 > 0 and x1 < image.shape[1] and y1 < image.shape[0]):
            return None
        if not detector:
            if abs(math.log2(box_xys[2] / xys_of(self._first_box(image))[2])) > _MAX_DRIFT_OCTAVES:
                return None
        elif anew:
            [found] = detector.refine(image, [box_xys])
            if found.score < detector.thresholds.proposal:
                return None
            box_xys, odds = found.box_xys, detector.log_odds(found)
        elif track.needs_check(self._time_s):
            box_xys, odds = self._checked(track, box_xys, detector.refine(image, [box_xys])[0], detector)
        request = request_at(image, xyxy_of(box_xys), self._hints, self._predictor.pose.crop, track.joints_in(box_xys))
        request = replace(request, state=track.prediction.state, detector_odds=odds)
        return request if track.doubts_side else request.as_side(track.side, request.state)

    def _checked(
        self, track: Track, box_xys: np.ndarray, found: Detection, detector: Detector
    ) -> tuple[np.ndarray, float]:
        """The box, and the detector's log-odds. Poses that feed on each other can creep up an arm, which this undoes.

        A confirmed hand is asked only for what a proposal is, and where there is presence it gains nothing by more.
        """
        odds = logit(found.score) - logit(detector.thresholds.proposal)
        if odds >= 0:
            track.checked_s, track.checked_px = self._time_s, min(box_xys[2], found.box_xys[2] * _SLACK)
            if centre_distance(found.box_xys, box_xys) > _ASTRAY:
                box_xys = found.box_xys
        if not track.id:
            return box_xys, detector.log_odds(found)
        return box_xys, odds if track.prediction.presence is None else min(odds, 0)

    def _take_up(self, image: np.ndarray, seen: Sequence[Track]) -> list[Track]:
        """Looks for the missing hands. Each goes on with a lost track that it fits, or else begins one."""
        now, lost = self._time_s, [track for track in self._tracks if track.id and track not in seen]
        predictions = accepted(self._candidates(image, seen, lost), self._hints)
        free = [one for one in predictions if not any(same_hand(one, track.prediction) for track in seen)]
        costs = [(self._cost(track, one), at, track) for track in lost for at, one in enumerate(free)]
        room, taken = self._most - len(seen), dict[int, Track]()
        for cost, at, track in sorted(costs, key=lambda entry: entry[0]):
            if cost < math.inf and at not in taken and track not in taken.values() and len(taken) < room:
                track.move(free[at], now)
                taken[at] = track
        new = [one for at, one in enumerate(free) if at not in taken][: room - len(taken)]
        return [*taken.values(), *map(self._begin, new)]

    def _cost(self, lost: Track, found: Prediction) -> float:
        """Infinite for a hand that is surely of the other side or, after a gap, too doubtful to begin a track."""
        if found.hand.side != lost.side and not found.mirror:
            return math.inf
        if not self._predictor.detector:
            return 0.0
        enough = lost.seen_s >= self._time_s - _FOLLOW_LOST_S or self._evidence(found) >= 0
        return lost.cost(found, self._time_s) if enough else math.inf

    def _evidence(self, prediction: Prediction) -> float:
        """For a new track. With no presence to weigh, any hand that passes is enough."""
        if prediction.presence is None:
            return math.inf
        return prediction.hand_odds - logit(self._hints.min_score) - self._predictor.pose.thresholds.begin

    def _candidates(self, image: np.ndarray, seen: Sequence[Track], lost: Sequence[Track]) -> list[Prediction]:
        """From a search of the whole picture if one is due, and from a look where each lost hand should be."""
        pose, detector, now = self._predictor.pose, self._predictor.detector, self._time_s
        if not detector:
            return [self._in_first_box(image)]
        known, found = [track.box_xys for track in seen], list[Detection]()
        due = now - self._searched_s >= (_SEARCH_FOR_LOST_EVERY_S if lost else _SEARCH_EVERY_S)
        just_lost = any(track.seen_s == self._last_s for track in lost)  # it has had its look, so the frame is spared
        lost = [track for track in lost if track.seen_s < self._last_s or not seen]
        if not seen or (due and not just_lost):
            self._searched_s = now
            with self._timed("search"):
                found = detector.search(image, known, self._most - len(seen) + _SPARE_PROPOSALS)
        if lost:
            with self._timed("check"):
                boxes_xys = [track.box_at(now) for track in lost]
                found += detector.examine(image, boxes_xys, known + [one.box_xys for one in found])
        if not found:
            return []
        with self._timed("pose"):
            return pose.estimate([detected_request(image, one, self._hints, pose, detector) for one in found])

    def _first_box(self, image: np.ndarray) -> np.ndarray:
        return whole_box(image, self._predictor.pose.crop) if self._hints.box is None else self._hints.box

    def _in_first_box(self, image: np.ndarray) -> Prediction:
        pose = self._predictor.pose
        with self._timed("pose"):
            return pose.estimate([request_at(image, self._first_box(image), self._hints, pose.crop)])[0]

    def _begin(self, prediction: Prediction) -> Track:
        track = Track(prediction, self._time_s, self._smoothing)
        self._tracks = [*self._tracks, track]
        return track

    def _confirm(self, seen: Sequence[Track], *, given: bool) -> list[Track]:
        """Those to report. A sequential test (Wald, 1945) on its scores confirms a new track, or ends it."""
        for track in seen:
            if not track.id:
                track.evidence += self._evidence(track.prediction)
                if given or track.evidence >= self._predictor.pose.thresholds.confirm:
                    track.id, self._next_id = self._next_id, self._next_id + 1
        kept = [track for track in self._tracks if track.id or (track in seen and track.evidence >= 0)]
        self._tracks = sorted(kept, key=lambda track: track.seen_s)[-2 * MOST_HANDS :]
        return sorted((track for track in seen if track.id), key=lambda track: track.id)

    def _settle_sides(self, tracks: Sequence[Track]) -> None:
        """Two hands are most often one person's, so the one that is less sure of its side leans to the opposite."""
        if len(tracks) == 2:
            weaker, surer = sorted(tracks, key=lambda track: track.side_odds)
            prior = self._predictor.pose.thresholds.opposite_sides
            weaker.lean, surer.lean = (-prior if weaker.side == surer.side else prior), 0.0
        for track in tracks:
            track.turn_if_due()

    def _reported(self, track: Track, camera: Camera, depth: DepthPicture | None) -> Hand:
        seen, scale = with_depth(track.prediction.hand, depth, self._hints) if depth else (track.prediction.hand, None)
        if scale:
            track.depth_scale += _SCALE_SHARE * (scale - track.depth_scale) if track.depth_scale else scale
        elif track.depth_scale:  # the size that earlier readings gave still holds
            seen = replace(
                seen, joints_mm=seen.joints_mm * track.depth_scale, wrist_mm=seen.wrist_mm * track.depth_scale
            )
        hand = track.smoother(seen, camera, track.elapsed_s, measured=bool(scale)) if track.smoother else seen
        if not self._predictor.detector and self._hints.box is None:
            hand = replace(hand, assumed={"box": "the hand fills the first picture"} | hand.assumed)
        if self._hints.mirrored:
            hand, seen = hand.unmirrored(), seen.unmirrored()
        hand = replace(hand, track_id=track.id, side_score=sigmoid(track.side_odds + track.lean))
        return hand.fitted_by(track.fitter, seen, self._time_s)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - began
