"""Handspan's models and MediaPipe on the same pictures, with the same boxes and intrinsics, and with no side given.

MediaPipe gets Handspan's crop, which faces the hand, at whichever margin suits it best on each dataset. Errors are
over the hands that it found, and so is `side_accuracy`; in `side_of_all` a miss is wrong. A second row gives each of
Handspan's models on every hand. `size_ratio` is the predicted hand length over the labelled one. Handspan's models run
on ONNX Runtime. `ms_per_crop` is one pass of the pose network, as in tracking; `ms_per_hand` is all that a new hand
takes.

    python -m venv /tmp/mediapipe && /tmp/mediapipe/bin/pip install mediapipe==0.10.21
    python benchmarks/accuracy.py MODEL... --data mhp-val rhd freihand --mediapipe /tmp/mediapipe/bin/python
"""

import argparse
import json
import time
from itertools import compress

import numpy as np

import handspan
from _peer import hand_from, run_peer
from handcore.crop import Crop, CropSettings
from handcore.estimator import Prediction
from handcore.predictor import Predictor
from handcore.requests import CropRequest
from handcore.skeleton import hand_length_of
from handdata.protocols import PROTOCOLS, score
from handdata.sample import Row
from handspan.env.settings import Settings
from handspan.export.runtimes import on_onnx
from handspan.store.datasets import Store
from handspan.store.reading import read_rows
from handspan.tuning.tables import Table

_MARGINS = (1.5, 2.0, 2.5, 3.0, 4.0)
_CROP_PX = 320
_MISS_MM = 100  # what a miss counts as when the margin is chosen
_COLUMNS = (
    "mpjpe_mm",
    "pa_mpjpe_mm",
    "error_2d_percent",
    "size_ratio",
    "miss_rate",
    "side_accuracy",
    "side_of_all",
    "ms_per_crop",
    "ms_per_hand",
)

Run = tuple[list[Prediction | None], dict[str, float]]  # an answer for each row, and times


def run_handspan(predictor: Predictor, rows: list[Row]) -> Run:
    requests = [
        CropRequest.around(row.box_px, row.camera, predictor.pose.crop, row.pixels, "unknown", {}) for row in rows
    ]
    start = time.perf_counter()
    predictions = [predictor.pose.estimate([request])[0] for request in requests]
    whole_ms, seconds = 1000 * (time.perf_counter() - start) / len(rows), []
    for request, prediction in list(zip(requests, predictions, strict=True))[:40]:
        start = time.perf_counter()
        predictor.pose.estimate([CropRequest.of(request.crops[0], request.pixels[0], prediction.hand.side, {})])
        seconds.append(time.perf_counter() - start)
    return [*predictions], {"ms_per_hand": whole_ms, "ms_per_crop": 1000 * float(np.median(seconds))}


def run_mediapipe(python: str, rows: list[Row], margin: float) -> Run:
    crops = [Crop.around(row.box_px, row.camera, CropSettings(_CROP_PX, margin)) for row in rows]
    found = run_peer(python, "crops", [row.pixels(crop) for row, crop in zip(rows, crops, strict=True)])
    predictions = [_in_the_box(hands, crop, margin) for hands, crop in zip(found.pop("hands"), crops, strict=True)]
    return predictions, found | {"margin": margin}


def _in_the_box(hands: list[dict], crop: Crop, margin: float) -> Prediction | None:
    def off_centre(hand: dict) -> float:
        return float(np.abs((np.min(hand["shares"], axis=0) + np.max(hand["shares"], axis=0)) / 2 - 0.5).max())

    hand = min(hands, key=off_centre, default=None)
    if hand is None or off_centre(hand) > 0.5 / margin:
        return None
    return Prediction(hand_from(hand, crop, np.array(hand["shares"]) * crop.size - 0.5), {})


def scored(run: Run, rows: list[Row], shared: list[bool]) -> dict[str, float]:
    predictions, samples = list(compress(run[0], shared)), [row.sample for row in compress(rows, shared)]
    numbers = score(predictions, samples, PROTOCOLS["default"]).numbers
    sides = np.array(
        [
            prediction.hand.side == row.sample.side if prediction else np.nan
            for prediction, row in zip(run[0], rows, strict=True)
        ],
        float,
    )
    rates = {
        "miss_rate": np.isnan(sides).mean(),
        "side_accuracy": sides[shared].mean(),
        "size_ratio": np.mean([hand_length_of(one.hand.joints_mm) for one in predictions])
        / np.nanmean([hand_length_of(sample.joints_mm) for sample in samples]),
        "side_of_all": (sides == 1).mean(),
    }
    return {"hands": len(samples), **{key: numbers[key] for key in _COLUMNS[:3]}, **rates, **run[1]}


def compared(predictors: dict[str, Predictor], rows: list[Row], python: str) -> dict[str, dict[str, float]]:
    def cost(run: Run) -> float:
        own = scored(run, rows, [prediction is not None for prediction in run[0]])
        return own["mpjpe_mm"] + own["miss_rate"] * (_MISS_MM - own["mpjpe_mm"])

    peer = min((run_mediapipe(python, rows, margin) for margin in _MARGINS), key=cost)
    runs = {f"MediaPipe {peer[1].pop('version')}": peer} | {
        name: run_handspan(p, rows) for name, p in predictors.items()
    }
    found = [prediction is not None for prediction in peer[0]]
    results = {name: scored(run, rows, found) for name, run in runs.items()}
    return results | {f"{name}, every hand": scored(runs[name], rows, [True] * len(rows)) for name in predictors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--data", nargs="+", required=True, help="every row of each, unless it names a split")
    parser.add_argument("--mediapipe", required=True, metavar="PYTHON", help="the interpreter that has it")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    store, predictors = (
        Store(Settings.from_environment().storage),
        {name: on_onnx(handspan.load(name)) for name in options.models},
    )
    results = {}
    for name in options.data:
        rows = read_rows(store.open(name).row_groups)
        rows = list(compress(rows, PROTOCOLS["default"].scorable([row.sample for row in rows])))
        results[name] = compared(predictors, rows, options.mediapipe)
    lines = [
        [data, model, one["hands"], one.get("margin"), *map(one.get, _COLUMNS)]
        for data, models in results.items()
        for model, one in models.items()
    ]
    print(
        json.dumps(results)
        if options.json
        else Table(["data", "model", "hands", "margin", *_COLUMNS], lines).markdown()
    )


if __name__ == "__main__":
    main()
