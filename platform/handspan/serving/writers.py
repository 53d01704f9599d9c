"""Predictions as JSON Lines and CSV, written as they come."""

import csv
import json
from typing import Any, TextIO

import numpy as np

from handcore.skeleton import JOINT_NAMES
from handspan.cells import inert
from handspan.serving.bulk import Outcome

_NUMBERS = [
    *(f"position_{axis}_mm" for axis in "xyz"),
    *(f"{joint}_{axis}_px" for joint in JOINT_NAMES for axis in "xy"),
    *(f"{joint}_{axis}_mm" for joint in JOINT_NAMES for axis in "xyz"),
]
_EXPECTED = [f"{joint}_expected_error_mm" for joint in JOINT_NAMES]


class JsonLines:
    def __init__(self, file: TextIO, model: str) -> None:
        self._file, self._model = file, model

    def write(self, outcome: Outcome) -> None:
        line: dict[str, Any] = {"image": outcome.picture.name, "model": self._model}
        line["hands"] = [hand.to_json() for hand in outcome.hands]
        print(json.dumps(line | ({"error": outcome.error} if outcome.error else {})), file=self._file, flush=True)


class Csv:
    """A row for each hand, and one for each picture that has none."""

    def __init__(self, file: TextIO, model: str) -> None:
        self._rows, self._model = csv.writer(file), model
        self._rows.writerow(["image", "model", "error", "side", "assumed", *_NUMBERS, *_EXPECTED])

    def write(self, outcome: Outcome) -> None:
        start = [inert(text) for text in (outcome.picture.name, self._model, outcome.error or "")]
        for hand in outcome.hands:
            numbers = np.concatenate([hand.wrist_mm, hand.joints_px.ravel(), hand.joints_mm.ravel()]).round(3)
            expected = hand.to_json()["expected_error_mm"] or [""] * len(_EXPECTED)
            self._rows.writerow([*start, hand.side, " ".join(hand.assumed), *numbers.tolist(), *expected])
        if not outcome.hands:
            self._rows.writerow([*start, *[""] * (2 + len(_NUMBERS) + len(_EXPECTED))])
