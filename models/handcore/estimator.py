"""Crops to poses, round any backend that runs a pose network. An estimator keeps no state.

The backend gives arrays in the crop's frame: joints_mm [N, 21, 3], joints_px [N, 21, 2], side_logit [N] ("this looks
like a right hand") and next_NAME for each state. It may add presence_logit [N], fine [N], expected_error [N, 21] in
millimetres, and NAME_mm [N, 21, 3] for each intermediate pose that it wants scored.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handcore.backends import NEXT, Arrays, Backend
from handcore.crop import Crop, CropSettings
from handcore.hand import Hand
from handcore.odds import logit, sigmoid
from handcore.requests import CropRequest
from handcore.shape import Spans, errors_of
from handcore.skeleton import MIDDLE_MCP, RING_MCP, hand_length_of, other_side

FINE_BUDGET = "fine_budget"  # the one state that the caller sets and the network only reads
_HOPELESS = -3.0  # log-odds of a detection whose side is not worth another pass
_DOUBT = (0.11, 0.18, 0.3), (0, 2.6, 3.7)  # expected errors in hand lengths, and the log-odds that each takes away


@dataclass(frozen=True)
class Cost:
    """Multiply-adds for one crop."""

    whole: int
    skipping: int  # on a frame without the fine encoder


@dataclass(frozen=True)
class PoseThresholds:
    """They are stored with the model. All but the first three are log-odds."""

    hand_length_mm: float = 0.0  # the mean of the hands that it learned from, if that is known
    error_scale: float = 1.0  # what its expected errors are multiplied by, to fit those on real photos
    presence: float = 0.5  # the network's output at which a hand's score is a half
    side_logit: float = 3.0  # unless both passes are this sure of the side, the other is tried too
    side_prior: float = 1.7  # what the side's logit owes to most upright crops in training being the right way round
    opposite_sides: float = 1.5  # in favour of two hands in one picture being a left and a right
    begin: float = 1.0  # a new track gains what each frame's score has over the threshold and this, and ends below zero
    confirm: float = 3.0  # it is reported once it has gained this much


@dataclass(frozen=True)
class Prediction:
    hand: Hand
    intermediate_mm: Arrays  # earlier poses of the network, like `hand.joints_mm`
    side_logit: float = 0.0  # above zero, the hand looks like `hand.side`
    state: Arrays = field(default_factory=dict)  # for the next frame of this hand
    fine: bool | None = None  # whether the fine encoder ran, if the model can skip it
    crops: int = 1  # the passes that it took
    seconds: float = 0.0  # its share of the network's time
    presence: float | None = None  # the network's own probability that the crop shows a hand, if it gives one
    hand_odds: float = math.inf  # the log-odds of `hand.score`
    side_odds: float = 0.0  # and of `hand.side_score`
    mirror: "Prediction | None" = None  # as the other side, if that was tried

    def with_side_odds(self, odds: float) -> "Prediction":
        return replace(self, hand=replace(self.hand, side_score=sigmoid(odds)), side_odds=odds)

    def turned(self) -> "Prediction":
        """As the other side, which must have been tried. It keeps its score."""
        assert self.mirror
        hand = replace(self.mirror.hand, score=self.hand.score)
        return replace(self.mirror, hand=hand, hand_odds=self.hand_odds, mirror=self).with_side_odds(-self.side_odds)

    def followed_by(self, request: CropRequest) -> CropRequest:
        """`request` as the next frame of this hand. A guessed side holds until the hand stops looking like it."""
        if request.side == "unknown" and self.side_logit < 0:
            return request
        return request.as_side(self.hand.side, self.state)


@dataclass(frozen=True)
class PoseEstimator:
    backend: Backend
    crop: CropSettings
    start: Arrays = field(default_factory=dict, repr=False)  # the state before a stream; empty if it has no memory
    cost: Cost | None = None
    thresholds: PoseThresholds = PoseThresholds()

    @classmethod
    def described(cls, backend: Backend, facts: Mapping[str, Any]) -> "PoseEstimator":
        """From its entry in a model's card. An export of version 1 has only the crop."""
        return cls(
            backend,
            CropSettings(**facts["crop"]),
            {name: np.array(value, np.float32) for name, value in facts.get("start", {}).items()},
            Cost(**facts["cost"]) if "cost" in facts else None,
            PoseThresholds(**facts.get("thresholds", {})),
        )

    def estimate(self, requests: Sequence[CropRequest]) -> list[Prediction]:
        """A prediction for each request, in as few batches as its passes allow."""
        if not requests:
            return []
        began, aligned = time.perf_counter(), self.align(requests)
        tried = self._predictions([self._likelier_side(request) for request in aligned])
        unsure = [at for at, request in enumerate(aligned) if self._doubts_side(request, tried[at])]
        others = [aligned[at].as_side(other_side(tried[at][0].hand.side), aligned[at].state) for at in unsure]
        for at, more in zip(unsure, self._predictions(others), strict=True):
            tried[at] += more
        passes = [len(mine) + (request.wide is not None) for mine, request in zip(tried, requests, strict=True)]
        seconds = (time.perf_counter() - began) / sum(passes)
        return [
            replace(self._likeliest(mine, request), crops=count, seconds=seconds * count)
            for mine, request, count in zip(tried, aligned, passes, strict=True)
        ]

    def align(self, requests: Sequence[CropRequest]) -> list[CropRequest]:
        """Takes a first look at each hand that is still to be turned upright, and crops it again, pointing up."""
        aligned = list(requests)
        if pending := [at for at, request in enumerate(requests) if request.wide]:
            firsts = [
                replace(aligned[at], crops=aligned[at].crops[:1], pixels=aligned[at].pixels[:1]) for at in pending
            ]
            output = self.run(firsts)
            for row, at in enumerate(pending):
                aligned[at] = aligned[at].turned(output["joints_px"][row].astype(float), self.crop)
                # Only a network with presence has been taught to tell the side of a hand that lies any way up.
                if "presence_logit" in output and aligned[at].side == "unknown":
                    aligned[at] = replace(aligned[at], right_logit=float(output["side_logit"][row]))
        return aligned

    def run(self, requests: Sequence[CropRequest]) -> Arrays:
        """The network's own outputs for all the requests' crops."""
        states = [self.start | request.state for request in requests for _ in request.crops]
        state = {name: np.stack([one[name] for one in states]) for name in self.start}
        return self.backend(np.stack([pixels for request in requests for pixels in request.pixels]), state)

    def _predictions(self, requests: Sequence[CropRequest]) -> list[list[Prediction]]:
        """For each request, one for each of its crops."""
        output = self.run(requests) if requests else {}
        rows = (dict(zip(output, values, strict=True)) for values in zip(*output.values(), strict=True))
        return [[_prediction(one, crop, next(rows), self.thresholds) for crop in one.crops] for one in requests]

    @staticmethod
    def _likelier_side(request: CropRequest) -> CropRequest:
        if request.right_logit is None:
            return request
        return request.as_side("right" if request.right_logit >= 0 else "left", request.state)

    def _doubts_side(self, request: CropRequest, tried: Sequence[Prediction]) -> bool:
        if request.right_logit is None or (request.detector_odds is not None and tried[0].hand_odds < _HOPELESS):
            return False
        return min(abs(request.right_logit), tried[0].side_logit) < self.thresholds.side_logit

    def _likeliest(self, tried: Sequence[Prediction], request: CropRequest) -> Prediction:
        """The passes see the same pixels, so what they say of the side is averaged, not added."""
        first, *other = tried
        votes = [first.side_odds, *(-one.side_odds for one in other)]
        if request.right_logit is not None:
            votes.append(request.right_logit if first.hand.side == "right" else -request.right_logit)
        if len(votes) == 1:
            return first
        odds = sum(votes) / len(votes)
        if other and odds < 0:
            return replace(other[0], mirror=first).with_side_odds(-odds)
        return replace(first, mirror=other[0] if other else None).with_side_odds(odds)


def _prediction(request: CropRequest, crop: Crop, row: Arrays, thresholds: PoseThresholds) -> Prediction:
    poses = {name.removesuffix("_mm"): value.astype(float) for name, value in row.items() if name.endswith("_mm")}
    joints_mm, joints_px = poses.pop("joints"), row["joints_px"].astype(float)
    given_mm = request.hand_length_mm
    scale = given_mm / _seen_length_mm(joints_mm, row, thresholds) if given_mm else 1.0
    sized_mm = _with_hand_length(scale * joints_mm, given_mm) if given_mm else joints_mm
    hand_odds = _hand_odds(row, request.detector_odds, thresholds)
    side_odds = float(row["side_logit"]) - thresholds.side_prior
    error_scale = scale * thresholds.error_scale
    hand = Hand(
        joints_px=crop.to_source_px(joints_px),
        joints_mm=crop.to_source_mm(sized_mm),
        wrist_mm=scale * crop.wrist_mm(joints_mm, joints_px),
        side="left" if crop.mirrored else "right",
        assumed=request.assumed | ({} if given_mm else {"hand_length": "as the model sees it"}),
        expected_error_mm=error_scale * row["expected_error"].astype(float) if "expected_error" in row else None,
        score=sigmoid(hand_odds),
        side_score=sigmoid(side_odds),
    )
    return Prediction(
        hand,
        {name: scale * crop.to_source_mm(pose) for name, pose in poses.items()},
        side_logit=float(row["side_logit"]),
        state={name.removeprefix(NEXT): value for name, value in row.items() if name.startswith(NEXT)},
        fine=bool(row["fine"]) if "fine" in row else None,
        presence=sigmoid(float(row["presence_logit"])) if "presence_logit" in row else None,
        hand_odds=hand_odds,
        side_odds=side_odds,
    )


def _seen_length_mm(joints_mm: np.ndarray, row: Arrays, thresholds: PoseThresholds) -> float:
    """The length of the hand that the network has in mind. Its middle finger is short when in doubt.

    All its bones tell, if it says which it is sure of. A network that does not is taken to answer for its mean hand.
    """
    if "expected_error" not in row and thresholds.hand_length_mm:
        return thresholds.hand_length_mm
    return Spans.of(joints_mm, errors_of(row.get("expected_error"))).shape().length_mm


def _with_hand_length(joints_mm: np.ndarray, length_mm: float) -> np.ndarray:
    """With the bones along the middle finger adding up to it."""
    sized_mm = joints_mm.copy()
    sized_mm[MIDDLE_MCP:RING_MCP] *= length_mm / max(float(hand_length_of(joints_mm)), 1e-9)
    return sized_mm


def _hand_odds(row: Arrays, detector_odds: float | None, thresholds: PoseThresholds) -> float:
    """The sum of what each network says. One with no presence can still speak against a hand, by its expected error."""
    if "presence_logit" in row:
        return float(row["presence_logit"]) - logit(thresholds.presence) + (detector_odds or 0.0)
    if detector_odds is None:
        return math.inf
    if "expected_error" not in row:
        return detector_odds
    error = np.nan_to_num(row["expected_error"].mean() / max(hand_length_of(row["joints_mm"]), 1e-9))
    return detector_odds - float(np.interp(error, *_DOUBT))
