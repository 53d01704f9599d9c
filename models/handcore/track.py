"""What is remembered of one hand from frame to frame."""

from dataclasses import dataclass, field

import numpy as np

from handcore.detector import apart, credible, doubt, place_of
from handcore.predictor import Answer
from handcore.skeleton import tight_box
from handcore.smoothing import Steadier

Answers = tuple[Answer, Answer | None]  # as a track's side, and as the other if that was tried

_SIDE_FRAMES = 6  # a new hand is tried as both sides on this many frames
_SIDE_EVERY = (15, 3)  # and later at these intervals, when sure and when not
_VOTE, _SURE_OF_SIDE, _TURNED = 3.0, 24.0, -6.0
_SPEED_MEMORY_S = 0.08
_COASTS_S = 0.4
_PLAIN = 0.12  # the doubt below which a pose model is taken at its word
_AS_EXPECTED = 0.12  # in hand sizes
_BELIEVED, _MOST_TRUST = 6, 60


@dataclass(eq=False)
class Track:
    id: int
    answer: Answer
    place: np.ndarray
    seen_s: float
    steadier: Steadier | None
    speed: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    frames: int = 1
    hidden: bool = False
    side_votes: float = 0.0  # for the side that it has
    trust: int = 0  # that it is a hand: a face passes for one on some frames, but not on most
    believed: bool = False

    def weigh_trust(self, score: float) -> None:
        """From the finder's score for the latest answer. That is 1 if the finder was not asked."""
        hand = self.answer.hand
        gain = _BELIEVED if score >= 1 or doubt(hand) < _PLAIN else 1 if credible(score, hand) else -2
        self.trust = min(self.trust + gain, _MOST_TRUST)
        self.believed = (self.believed or self.trust >= _BELIEVED) and self.trust >= 0

    @property
    def settled(self) -> bool:
        return not self.hidden and self.frames >= _SIDE_FRAMES and _plain(self.answer)

    def foresaw(self, answer: Answer, time_s: float) -> bool:
        place = place_of(tight_box(answer.hand.joints_px))
        return _plain(answer) and bool(apart(place, self.expected(time_s)) < _AS_EXPECTED)

    def expected(self, time_s: float) -> np.ndarray:
        return self.place + np.append(self.speed * min(time_s - self.seen_s, _COASTS_S), 0)

    def joints_at(self, place: np.ndarray) -> np.ndarray:
        return (self.answer.hand.joints_px - self.place[:2]) * (place[2] / self.place[2]) + place[:2]

    def reach(self, time_s: float) -> float:
        """How far from its expected place it may be, in hand sizes."""
        return 0.8 + min(4 * (time_s - self.seen_s), 1.7)

    def doubts_side(self) -> bool:
        uneasy = self.side_votes < _SURE_OF_SIDE / 2 or self.answer.side_logit < 0
        return self.frames < _SIDE_FRAMES or self.side_votes < _VOTE or self.frames % _SIDE_EVERY[uneasy] == 0

    def unlike(self, own: Answer, other: Answer | None, place: np.ndarray, time_s: float) -> float:
        """How little a hand at `place` is like this one, from its answers as this one's side and as the other."""
        moved_mm = np.linalg.norm(own.hand.joints_mm - self.answer.hand.joints_mm, axis=1).mean()
        against = -_vote(own, other) / _VOTE * np.clip(self.side_votes / (2 * _VOTE), 0, 1)
        return float(apart(place, self.expected(time_s)) + moved_mm / 80 + 0.4 * against)

    def weigh_side(self, own: Answer, other: Answer | None) -> Answer:
        """The answer for the side that has had the most votes. One frame never turns a hand that has had several."""
        self.side_votes = min(self.side_votes + _vote(own, other), _SURE_OF_SIDE)
        if other and self.side_votes < (_TURNED if self.frames >= _SIDE_FRAMES else 0):
            self.side_votes = -self.side_votes
            self.steadier = self.steadier and Steadier(self.steadier.smoothing)
            return other
        return own

    def move(self, answer: Answer, score: float, time_s: float) -> None:
        place, seconds = place_of(tight_box(answer.hand.joints_px)), time_s - self.seen_s
        if seconds > 0:
            speed = (place - self.place)[:2] / seconds
            self.speed = speed + (self.speed - speed) * _SPEED_MEMORY_S / (_SPEED_MEMORY_S + seconds)
        self.answer, self.place, self.seen_s, self.hidden = answer, place, time_s, False
        self.frames += 1
        self.weigh_trust(score)


def _plain(answer: Answer) -> bool:
    """Never, from a model that does not predict its error."""
    return 0 < doubt(answer.hand) < _PLAIN


def _vote(own: Answer, other: Answer | None) -> float:
    """A pose that the model doubts says little about its side."""
    if not other:
        return 0.0
    weight = np.interp(min(doubt(own.hand), doubt(other.hand)), (_PLAIN, 2 * _PLAIN), (1, 0.1))
    return float(weight * np.clip(own.side_logit - other.side_logit, -_VOTE, _VOTE))
