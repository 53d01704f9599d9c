"""ACE-Net's gate against simpler ways to spend the same compute. Every track is walked in order, as an export.

python benchmarks/gates.py MODEL DATA [--budgets 0.05 0.3]
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

import handspan
from handcore.estimator import Prediction
from handcore.predictor import Predictor
from handcore.requests import CropRequest
from handdata.compute import compute_scores
from handdata.protocols import PROTOCOLS, score
from handdata.sample import Sample
from handdata.walk import Walk, crop_requests_of, track_order
from handspan.env.settings import Settings
from handspan.evaluation.tables import Table
from handspan.export.runtimes import on_onnx
from handspan.store.datasets import Store
from handspan.store.reading import read_rows

_REPEATS = 5  # of each blind policy, with other phases and draws; and of the timing
_COLUMNS = ("mpjpe_mm", "accel_mm", "fine_share", "compute_share", "ms_per_frame")


def forced(model: Predictor, requests: Sequence[CropRequest], firsts: np.ndarray, fine: np.ndarray) -> list[Prediction]:
    settings, predictions = [model.with_fine_budget(0), model.with_fine_budget(1)], []
    for request, first, choice in zip(requests, firsts, fine.tolist(), strict=True):
        predictions += settings[choice].pose.estimate([request if first else predictions[-1].followed_by(request)])
    return predictions


def blind_policies(firsts: np.ndarray, count: int, repeat: int) -> dict[str, np.ndarray]:
    """Each has exactly `count` fine frames, with every track's first among them."""
    others, spare = np.flatnonzero(~firsts), count - int(firsts.sum())
    even, chance = firsts.copy(), firsts.copy()
    phase = 0.5 + 0.49 * (repeat + 0.5) / _REPEATS  # a track's first frame was fine, so the next need not be soon
    even[others[((np.arange(spare) + phase) * len(others) / max(spare, 1)).astype(int)]] = True
    chance[np.random.default_rng(repeat).choice(others, spare, replace=False)] = True
    return {"every k-th frame": even, "random gate": chance}


def compare(
    model: Predictor, requests: list[CropRequest], samples: list[Sample], budgets: list[float]
) -> dict[str, list[dict]]:
    firsts = np.array([not at or not sample.continues_track(samples[at - 1]) for at, sample in enumerate(samples)])
    runs: dict[str, list[dict]] = defaultdict(list)

    def note(name: str, predictions: list[Prediction]) -> int:
        runs[name].append(
            score(predictions, samples, PROTOCOLS["default"]).values | compute_scores(predictions, model.pose.cost)
        )
        return sum(bool(prediction.fine) for prediction in predictions)

    for repeat in range(_REPEATS):
        for name, budget in (("always coarse", 0), ("always fine", 1)):
            note(name, Walk(model.with_fine_budget(budget).pose).predictions(requests, samples))
        count = note("learned gate", Walk(model.pose).predictions(requests, samples))
        for name, fine in blind_policies(firsts, count, repeat).items():
            note(name, forced(model, requests, firsts, fine))
    for budget in budgets:
        note(
            f"learned gate, budget {budget:g}", Walk(model.with_fine_budget(budget).pose).predictions(requests, samples)
        )
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--budgets", nargs="*", type=float, default=[], help="more points on the learned gate's curve")
    parser.add_argument("--torch", action="store_true", help="run the model as it is, not as an export")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    model = handspan.load(options.model, runtime="torch" if options.torch else None)
    if not options.torch:
        model = on_onnx(model)
    rows = read_rows(Store(Settings.from_environment().storage).open(options.data, ("test", "val")).row_groups)
    rows = [rows[at] for at in track_order([row.sample for row in rows])]
    requests = crop_requests_of(rows, model.pose.crop, PROTOCOLS["default"])
    runs = compare(model, requests, [row.sample for row in rows], options.budgets)
    means = {
        name: {key: float(np.mean([run[key] for run in these])) for key in _COLUMNS} for name, these in runs.items()
    }
    lines = [
        [name, *(f"{means[name][key]:.3f}" for key in _COLUMNS), f"{np.std([run['mpjpe_mm'] for run in these]):.2f}"]
        for name, these in runs.items()
    ]
    print(json.dumps(means) if options.json else Table(["policy", *_COLUMNS, "mpjpe_mm std"], lines).markdown())


if __name__ == "__main__":
    main()
