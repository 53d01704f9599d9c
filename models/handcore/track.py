"""One tracked hand: its constant-velocity motion, the evidence that it is a hand, and its handedness."""

from dataclasses import dataclass, field

import numpy as np

from handcore.detector import centre_distance, passes_threshold, relative_error, xys_of
from handcore.estimator import Prediction
from handcore.skeleton import tight_box
from handcore.smoothing import PoseSmoother

SidePredictions = tuple[Prediction, Prediction | None]  # as a track's side, and as the other if that was tried
UNSCORED = 1.0  # the score of a hand that the detector was not asked about

# Motion. Distances are in hand sizes.
_SPEED_MEMORY_S = 0.08
_MAX_COAST_S = 0.4  # a lost hand is assumed to move on for this long
_AS_PREDICTED = 0.12
_GATE = 0.8
_GATE_GROWTH_PER_S = 4
_MAX_GATE_GROWTH = 1.7

# The association cost is a distance, plus terms for a change of pose and of side.
_POSE_CHANGE_UNIT_MM = 80
_OTHER_SIDE_COST = 0.4

# Confirmation. A face passes for a hand on some frames, but not on most, so a miss outweighs a hit.
_HITS_TO_CONFIRM = 6
_MAX_HITS = 60
_MISS_COST = 2
_LOW_UNCERTAINTY = 0.12  # a pose that expects less error than this, in hand lengths, needs no detector to back it

# Handedness. A frame's vote is the difference between the side logits of its crop and its mirror.
_SIDE_FRAMES = 6  # a new hand is tried as both sides on this many frames
_SIDE_EVERY_WHEN_SURE = 15
_SIDE_EVERY_WHEN_UNSURE = 3
_MAX_VOTE = 3.0
_MAX_SIDE_VOTES = 24.0
_VOTES_TO_TURN = -6.0
_UNCERTAIN_VOTE_WEIGHT = 0.1


@dataclass(eq=False)
class Track:
    id: int
    prediction: Prediction
    box_xys: np.ndarray
    seen_s: float
    smoother: PoseSmoother | None
    speed: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    frames: int = 1
    is_lost: bool = False
    side_votes: float = 0.0  # for the side that it has
    hits: int = 0  # less its misses; below zero the track is dropped
    confirmed: bool = False  # only then is it reported

    def update_hits(self, score: float) -> None:
        """From the detector's score for the latest prediction."""
        hand = self.prediction.hand
        if score >= UNSCORED or relative_error(hand) < _LOW_UNCERTAINTY:
            gain = _HITS_TO_CONFIRM
        elif passes_threshold(score, hand):
            gain = 1
        else:
            gain = -_MISS_COST
        self.hits = min(self.hits + gain, _MAX_HITS)
        self.confirmed = (self.confirmed or self.hits >= _HITS_TO_CONFIRM) and self.hits >= 0

    @property
    def settled(self) -> bool:
        return not self.is_lost and self.frames >= _SIDE_FRAMES and _has_low_uncertainty(self.prediction)

    def matches_motion(self, prediction: Prediction, time_s: float) -> bool:
        """Whether a pose is sure of itself, and lies where the hand's speed would have taken it."""
        return _has_low_uncertainty(prediction) and self.distance_to(xys_of_pose(prediction), time_s) < _AS_PREDICTED

    def predict_position(self, time_s: float) -> np.ndarray:
        return self.box_xys + np.append(self.speed * min(time_s - self.seen_s, _MAX_COAST_S), 0)

    def distance_to(self, box_xys: np.ndarray, time_s: float) -> float:
        """From its predicted position, in hand sizes."""
        return float(centre_distance(box_xys, self.predict_position(time_s)))

    def joints_at(self, box_xys: np.ndarray) -> np.ndarray:
        """Its last [21, 2] joints, moved and scaled into another box."""
        return (self.prediction.hand.joints_px - self.box_xys[:2]) * (box_xys[2] / self.box_xys[2]) + box_xys[:2]

    def gating_radius(self, time_s: float) -> float:
        """How far from its predicted position it may be, in hand sizes."""
        return _GATE + min(_GATE_GROWTH_PER_S * (time_s - self.seen_s), _MAX_GATE_GROWTH)

    def handedness_due(self) -> bool:
        """Whether to spend a second crop, on this frame, on the other side."""
        if self.prediction.presence is not None:  # such a network tells the side in every pass
            return self.prediction.side_logit < 0
        if self.frames < _SIDE_FRAMES or self.side_votes < _MAX_VOTE:
            return True
        unsure = self.side_votes < _MAX_SIDE_VOTES / 2 or self.prediction.side_logit < 0
        return self.frames % (_SIDE_EVERY_WHEN_UNSURE if unsure else _SIDE_EVERY_WHEN_SURE) == 0

    def association_cost(self, own: Prediction, other: Prediction | None, box_xys: np.ndarray, time_s: float) -> float:
        """How little a hand in `box_xys` is like this one, from its poses as this one's side and as the other."""
        moved_mm = np.linalg.norm(own.hand.joints_mm - self.prediction.hand.joints_mm, axis=1).mean()
        sure_of_side = np.clip(self.side_votes / (2 * _MAX_VOTE), 0, 1)
        against_side = -_vote(own, other) / _MAX_VOTE * sure_of_side  # from -1 to 1
        distance = self.distance_to(box_xys, time_s)
        return float(distance + moved_mm / _POSE_CHANGE_UNIT_MM + _OTHER_SIDE_COST * against_side)

    def vote_handedness(self, own: Prediction, other: Prediction | None) -> Prediction:
        """The pose for the side that has had the most votes. One frame never turns a hand that has had several."""
        self.side_votes = min(self.side_votes + _vote(own, other), _MAX_SIDE_VOTES)
        if other and self.side_votes < (_VOTES_TO_TURN if self.frames >= _SIDE_FRAMES else 0):
            self.side_votes = -self.side_votes
            self.smoother = self.smoother and PoseSmoother(self.smoother.smoothing)
            return other
        return own

    def move(self, prediction: Prediction, score: float, time_s: float) -> None:
        box_xys = xys_of_pose(prediction)
        if (seconds := time_s - self.seen_s) > 0:
            speed = (box_xys - self.box_xys)[:2] / seconds
            self.speed = speed + (self.speed - speed) * _SPEED_MEMORY_S / (_SPEED_MEMORY_S + seconds)
        self.prediction = prediction
        self.box_xys = box_xys
        self.seen_s = time_s
        self.is_lost = False
        self.frames += 1
        self.update_hits(score)


def xys_of_pose(prediction: Prediction) -> np.ndarray:
    return xys_of(tight_box(prediction.hand.joints_px))


def _has_low_uncertainty(prediction: Prediction) -> bool:
    """Never, from a model that does not predict its error."""
    return 0 < relative_error(prediction.hand) < _LOW_UNCERTAINTY


def _vote(own: Prediction, other: Prediction | None) -> float:
    """For `own`'s side. An uncertain pose says little about its side, so its vote counts for less."""
    if not other:
        return 0.0 if own.presence is None else float(np.clip(own.side_logit, -_MAX_VOTE, _MAX_VOTE))
    error = min(relative_error(own.hand), relative_error(other.hand))
    weight = np.interp(error, (_LOW_UNCERTAINTY, 2 * _LOW_UNCERTAINTY), (1, _UNCERTAIN_VOTE_WEIGHT))
    return float(weight * np.clip(own.side_logit - other.side_logit, -_MAX_VOTE, _MAX_VOTE))
