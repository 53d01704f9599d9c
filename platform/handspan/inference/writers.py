"""Predictions as JSON Lines, CSV or a summary, written as they come."""

import csv
import json
from collections import Counter
from typing import Any, TextIO

import numpy as np

from handcore.angles import ANGLE_NAMES
from handcore.skeleton import JOINT_NAMES
from handspan.env.cells import escape_formula
from handspan.inference.bulk import Outcome

_OF_A_HAND = [
    "side",
    "assumed",
    *(f"position_{axis}_mm" for axis in "xyz"),
    *(f"{joint}_{axis}_px" for joint in JOINT_NAMES for axis in "xy"),
    *(f"{joint}_{axis}_mm" for joint in JOINT_NAMES for axis in "xyz"),
    *(f"{joint}_expected_error_mm" for joint in JOINT_NAMES),
    *(f"rotation_{row}{column}" for row in "123" for column in "123"),
    *(f"{name}_deg" for name in ANGLE_NAMES),
    "track_id",
]


class JsonLines:
    def __init__(self, file: TextIO, model: str) -> None:
        self._file, self._model = file, model

    def write(self, outcome: Outcome) -> None:
        line: dict[str, Any] = {"image": outcome.source.name}
        if outcome.source.video:
            line = {"video": outcome.source.name, "frame": outcome.frame, "time_s": _rounded(outcome.time_s)}
        line |= {"model": self._model, "hands": [hand.to_json() for hand in outcome.hands]}
        print(json.dumps(line | ({"error": outcome.error} if outcome.error else {})), file=self._file, flush=True)


class Csv:
    """A row for each hand, and one for each picture or frame that has none."""

    def __init__(self, file: TextIO, model: str) -> None:
        self._rows, self._model = csv.writer(file), model
        self._rows.writerow(["image", "model", "error", *_OF_A_HAND, "frame", "time_s"])

    def write(self, outcome: Outcome) -> None:
        start = [escape_formula(text) for text in (outcome.source.name, self._model, outcome.error or "")]
        end = [outcome.frame, _rounded(outcome.time_s)]
        for hand in (one.to_json() for one in outcome.hands):
            numbers = np.concatenate([np.ravel(hand[key]) for key in ("wrist_mm", "joints_px", "joints_mm")]).tolist()
            numbers += hand["expected_error_mm"] or [""] * len(JOINT_NAMES)
            numbers += [*np.ravel(hand["wrist_rotation"]).tolist(), *hand["angles_deg"].values(), hand["track_id"]]
            self._rows.writerow([*start, hand["side"], " ".join(hand["assumed"]), *numbers, *end])
        if not outcome.hands:
            self._rows.writerow([*start, *[""] * len(_OF_A_HAND), *end])


class Summary:
    """A line for each picture, and one for each video when it has ended."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._last: Outcome | None = None
        self._frames: Counter[int | None] = Counter()
        self._sides: dict[int | None, str] = {}

    def write(self, outcome: Outcome) -> None:
        if outcome.frame in (None, 0):
            self.finish()
        if outcome.frame is not None:
            self._last = outcome
            self._frames.update(hand.track_id for hand in outcome.hands)
            self._sides |= {hand.track_id: hand.side for hand in outcome.hands}
            return
        hands = [
            f"{hand.side} hand, wrist at {', '.join(f'{value:.0f}' for value in hand.wrist_mm)} mm"
            + (f" (assumed: {', '.join(hand.assumed)})" if hand.assumed else "")
            for hand in outcome.hands
        ]
        print(f"{outcome.source.name}: {outcome.error or '; '.join(hands) or 'no hand'}", file=self._file, flush=True)

    def finish(self) -> None:
        if self._last and self._last.frame is not None:
            tracks = [f"track {track}, a {self._sides[track]} hand, in {n}" for track, n in self._frames.items()]
            text = f"{self._last.frame + 1} frames; {'; '.join(tracks) or 'no hand'}"
            print(f"{self._last.source.name}: {text}", file=self._file, flush=True)
        self._last, self._frames, self._sides = None, Counter(), {}


def _rounded(time_s: float | None) -> float | None:
    return None if time_s is None else round(time_s, 6)
