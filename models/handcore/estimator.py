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
from handcore.requests import CropRequest
from handcore.skeleton import hand_length_of, other_side

FINE_BUDGET = "fine_budget"  # the one state that the caller sets and the network only reads


@dataclass(frozen=True)
class Cost:
    """Multiply-adds for one crop."""

    whole: int
    skipping: int  # on a frame without the fine encoder


@dataclass(frozen=True)
class PoseThresholds:
    """For a network that gives presence. They are stored with the model."""

    presence: float = 0.5  # below it, a crop shows no hand
    side_logit: float = 3.0  # unless both passes are this sure of the side, the other is tried too


@dataclass(frozen=True)
class Prediction:
    hand: Hand
    intermediate_mm: Arrays  # earlier poses of the network, like `hand.joints_mm`
    side_logit: float = 0.0  # above zero, the hand looks like `hand.side`
    state: Arrays = field(default_factory=dict)  # for the next frame of this hand
    fine: bool | None = None  # whether the fine encoder ran, if the model can skip it
    crops: int = 1  # the passes that it took
    seconds: float = 0.0  # its share of the network's time
    score: float = 1.0  # the detector's, if it gave the box
    presence: float | None = None  # the probability that the crop shows a hand, if the model gives one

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
            replace(_likeliest(mine, request), crops=count, seconds=seconds * count)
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
        return [[_prediction(request, crop, next(rows)) for crop in request.crops] for request in requests]

    @staticmethod
    def _likelier_side(request: CropRequest) -> CropRequest:
        if request.right_logit is None:
            return request
        return request.as_side("right" if request.right_logit >= 0 else "left", request.state)

    def _doubts_side(self, request: CropRequest, tried: Sequence[Prediction]) -> bool:
        if request.right_logit is None:
            return False
        return min(abs(request.right_logit), tried[0].side_logit) < self.thresholds.side_logit


def _likeliest(tried: Sequence[Prediction], request: CropRequest) -> Prediction:
    first_look = (request.right_logit or 0.0) / 2
    return max(tried, key=lambda one: one.side_logit + (first_look if one.hand.side == "right" else -first_look))


def _prediction(request: CropRequest, crop: Crop, row: Arrays) -> Prediction:
    poses = {name.removesuffix("_mm"): value.astype(float) for name, value in row.items() if name.endswith("_mm")}
    joints_mm, joints_px = poses.pop("joints"), row["joints_px"].astype(float)
    given_mm = request.hand_length_mm
    scale = given_mm / float(hand_length_of(joints_mm)) if given_mm else 1.0
    hand = Hand(
        joints_px=crop.to_source_px(joints_px),
        joints_mm=scale * crop.to_source_mm(joints_mm),
        wrist_mm=scale * crop.wrist_mm(joints_mm, joints_px),
        side="left" if crop.mirrored else "right",
        assumed=request.assumed | ({} if given_mm else {"hand_length": "as the model sees it"}),
        expected_error_mm=scale * row["expected_error"].astype(float) if "expected_error" in row else None,
    )
    return Prediction(
        hand,
        {name: scale * crop.to_source_mm(pose) for name, pose in poses.items()},
        score=request.score,
        side_logit=float(row["side_logit"]),
        state={name.removeprefix(NEXT): value for name, value in row.items() if name.startswith(NEXT)},
        fine=bool(row["fine"]) if "fine" in row else None,
        presence=sigmoid(float(row["presence_logit"])) if "presence_logit" in row else None,
    )


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
