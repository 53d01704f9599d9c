"""What is remembered of one hand from frame to frame."""

from dataclasses import dataclass, field

import numpy as np

from handcore.detector import centre_distance, passes_threshold, relative_error, xys_of
from handcore.predictor import Prediction
from handcore.skeleton import tight_box
from handcore.smoothing import PoseSmoother

SidePredictions = tuple[Prediction, Prediction | None]  # as a track's side, and as the other if that was tried

_SIDE_FRAMES = 6  # a new hand is tried as both sides on this many frames
_SIDE_EVERY = (15, 3)  # and later at these intervals, when sure and when not
_VOTE, _SURE_OF_SIDE, _TURNED = 3.0, 24.0, -6.0
_SPEED_MEMORY_S = 0.08
_COASTS_S = 0.4
_LOW_UNCERTAINTY = 0.12  # the doubt below which a pose model is taken at its word
_AS_EXPECTED = 0.12  # in hand sizes
_HITS_TO_CONFIRM, _MAX_HITS = 6, 60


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
    hits: int = 0  # that it is a hand: a face passes for one on some frames, but not on most
    confirmed: bool = False

    def update_hits(self, score: float) -> None:
        """From the detector's score for the latest answer. That is 1 if the detector was not asked."""
        hand = self.prediction.hand
        gain = (
            _HITS_TO_CONFIRM
            if score >= 1 or relative_error(hand) < _LOW_UNCERTAINTY
            else 1
            if passes_threshold(score, hand)
            else -2
        )
        self.hits = min(self.hits + gain, _MAX_HITS)
        self.confirmed = (self.confirmed or self.hits >= _HITS_TO_CONFIRM) and self.hits >= 0

    @property
    def settled(self) -> bool:
        return not self.is_lost and self.frames >= _SIDE_FRAMES and _has_low_uncertainty(self.prediction)

    def matches_motion(self, prediction: Prediction, time_s: float) -> bool:
        box_xys = xys_of(tight_box(prediction.hand.joints_px))
        return _has_low_uncertainty(prediction) and bool(
            centre_distance(box_xys, self.predict_position(time_s)) < _AS_EXPECTED
        )

    def predict_position(self, time_s: float) -> np.ndarray:
        return self.box_xys + np.append(self.speed * min(time_s - self.seen_s, _COASTS_S), 0)

    def joints_at(self, box_xys: np.ndarray) -> np.ndarray:
        return (self.prediction.hand.joints_px - self.box_xys[:2]) * (box_xys[2] / self.box_xys[2]) + box_xys[:2]

    def gating_radius(self, time_s: float) -> float:
        """How far from its expected place it may be, in hand sizes."""
        return 0.8 + min(4 * (time_s - self.seen_s), 1.7)

    def handedness_due(self) -> bool:
        uneasy = self.side_votes < _SURE_OF_SIDE / 2 or self.prediction.side_logit < 0
        return self.frames < _SIDE_FRAMES or self.side_votes < _VOTE or self.frames % _SIDE_EVERY[uneasy] == 0

    def association_cost(self, own: Prediction, other: Prediction | None, box_xys: np.ndarray, time_s: float) -> float:
        """How little a hand at `box_xys` is like this one, from its answers as this one's side and as the other."""
        moved_mm = np.linalg.norm(own.hand.joints_mm - self.prediction.hand.joints_mm, axis=1).mean()
        against = -_vote(own, other) / _VOTE * np.clip(self.side_votes / (2 * _VOTE), 0, 1)
        return float(centre_distance(box_xys, self.predict_position(time_s)) + moved_mm / 80 + 0.4 * against)

    def vote_handedness(self, own: Prediction, other: Prediction | None) -> Prediction:
        """The answer for the side that has had the most votes. One frame never turns a hand that has had several."""
        self.side_votes = min(self.side_votes + _vote(own, other), _SURE_OF_SIDE)
        if other and self.side_votes < (_TURNED if self.frames >= _SIDE_FRAMES else 0):
            self.side_votes = -self.side_votes
            self.smoother = self.smoother and PoseSmoother(self.smoother.smoothing)
            return other
        return own

    def move(self, prediction: Prediction, score: float, time_s: float) -> None:
        box_xys, seconds = xys_of(tight_box(prediction.hand.joints_px)), time_s - self.seen_s
        if seconds > 0:
            speed = (box_xys - self.box_xys)[:2] / seconds
            self.speed = speed + (self.speed - speed) * _SPEED_MEMORY_S / (_SPEED_MEMORY_S + seconds)
        self.prediction, self.box_xys, self.seen_s, self.is_lost = prediction, box_xys, time_s, False
        self.frames += 1
        self.update_hits(score)


def _has_low_uncertainty(prediction: Prediction) -> bool:
    """Never, from a model that does not predict its error."""
    return 0 < relative_error(prediction.hand) < _LOW_UNCERTAINTY


def _vote(own: Prediction, other: Prediction | None) -> float:
    """A pose that the model doubts says little about its side."""
    if not other:
        return 0.0
    weight = np.interp(
        min(relative_error(own.hand), relative_error(other.hand)), (_LOW_UNCERTAINTY, 2 * _LOW_UNCERTAINTY), (1, 0.1)
    )
    return float(weight * np.clip(own.side_logit - other.side_logit, -_VOTE, _VOTE))
