"""One tracked hand: its constant-velocity motion, the evidence that it is a hand, and its side."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from handcore.detector import centre_distance, xys_of
from handcore.estimator import Prediction
from handcore.filters import Smoothing
from handcore.kinematics import Fitter
from handcore.skeleton import Side, lengths_of, tight_box
from handcore.smoothing import PoseSmoother

_SPEED_MEMORY_S = 0.08
_MAX_COAST_S = 0.4  # a lost hand is assumed to move on for this long
_GATE = ((0, 0.4), (0.8, 2.5))  # seconds since a hand was seen, and how far from its course it may be, in hand sizes
# In matching, each of these counts as much as a hand size of distance.
_POSE_CHANGE_MM, _SIDE_CHANGE = 80, 8.0

_CHECK_EVERY_S, _CHECK_GROWTH = 0.3, 1.2

_SIDE_MEMORY = 30  # frames
_MAX_VOTE = 4.0  # log-odds, so that no frame outweighs many
_TURN_MARGIN = 0.5  # log-odds


@dataclass(eq=False)
class Track:
    prediction: Prediction  # the last one that passed
    seen_s: float
    smoothing: Smoothing | None
    id: int = 0  # given once it is confirmed; only then is it reported
    evidence: float = 0.0  # towards that
    frames: int = 1
    elapsed_s: float = 0.0  # between its last two sightings
    speed: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    lean: float = 0.0  # the log-odds for its side that come from the other hand in view

    def __post_init__(self) -> None:
        self.box_xys = xys_of_pose(self.prediction)
        self.checked_s, self.checked_px = self.seen_s, self.box_xys[2]  # when the detector last saw it, and its size
        self.side_odds = self._vote(self.prediction)  # the running mean of its frames'
        self.depth_scale = 0.0  # its size over the network's guess, once a depth picture has shown it
        self._begin_filters()

    def _begin_filters(self) -> None:
        self.smoother, self.fitter = self.smoothing and PoseSmoother(self.smoothing), Fitter(self.smoothing)

    @property
    def side(self) -> Side:
        return self.prediction.hand.side

    @property
    def doubts_side(self) -> bool:
        """The more frames it has had, the more it takes."""
        return self.side_odds + self.lean < -_TURN_MARGIN * min(self.frames / _SIDE_MEMORY, 1)

    def needs_check(self, time_s: float) -> bool:
        """Whether the detector should look at it. Presence spares a confirmed hand that, unless it has grown."""
        if self.prediction.presence is None or not self.id:
            return True
        return time_s - self.checked_s >= _CHECK_EVERY_S or self.box_xys[2] > _CHECK_GROWTH * self.checked_px

    def box_at(self, time_s: float) -> np.ndarray:
        x, y = self.speed * min(time_s - self.seen_s, _MAX_COAST_S)
        return self.box_xys + np.array([x, y, 0])

    def joints_in(self, box_xys: np.ndarray) -> np.ndarray:
        """Its last [21, 2] joints, moved and scaled into another box."""
        return (self.prediction.hand.joints_px - self.box_xys[:2]) * (box_xys[2] / self.box_xys[2]) + box_xys[:2]

    def cost(self, prediction: Prediction, time_s: float) -> float:
        """How little a hand is like this one, by its place, pose and side. It is infinite outside the track's gate."""
        distance = float(centre_distance(xys_of_pose(prediction), self.box_at(time_s)))
        if distance > np.interp(time_s - self.seen_s, *_GATE):
            return math.inf
        change_mm = lengths_of(prediction.hand.joints_mm - self.prediction.hand.joints_mm).mean()
        agreement = self._vote(prediction) * max(self.side_odds, 0) / _MAX_VOTE
        return distance + float(change_mm) / _POSE_CHANGE_MM - agreement / _SIDE_CHANGE

    def move(self, prediction: Prediction, time_s: float) -> None:
        """To a prediction that is of its side, or that has that side as its mirror."""
        box_xys, self.elapsed_s = xys_of_pose(prediction), time_s - self.seen_s
        if self.elapsed_s > 0:
            speed = (box_xys - self.box_xys)[:2] / self.elapsed_s
            self.speed = speed + (self.speed - speed) * _SPEED_MEMORY_S / (_SPEED_MEMORY_S + self.elapsed_s)
        self.frames += 1
        self.side_odds += (self._vote(prediction) - self.side_odds) / min(self.frames, _SIDE_MEMORY)
        self.prediction = prediction if prediction.hand.side == self.side else prediction.turned()
        self.box_xys, self.seen_s = box_xys, time_s

    def turn_if_due(self) -> None:
        if self.doubts_side and self.prediction.mirror:
            self.prediction = replace(self.prediction.turned(), state={})
            self.side_odds, self.lean = -self.side_odds, -self.lean
            self._begin_filters()

    def _vote(self, prediction: Prediction) -> float:
        odds = prediction.side_odds if prediction.hand.side == self.side else -prediction.side_odds
        return min(max(odds, -_MAX_VOTE), _MAX_VOTE)


def xys_of_pose(prediction: Prediction) -> np.ndarray:
    return xys_of(tight_box(prediction.hand.joints_px))
