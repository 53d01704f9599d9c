"""Handspan's models and MediaPipe on the same pictures, scored by `handspan evaluate`, with 95% intervals.

Both get the same boxes and intrinsics, and no side. MediaPipe runs as `examples/mediapipe_predictions.py` runs it, at
whichever of the crop margins suits it best on each dataset. The first tables are over the hands that it found, and the
second over every hand, where a miss counts. With --whole nobody gets a box, and MediaPipe has its default thresholds.

    python -m venv /tmp/mediapipe && /tmp/mediapipe/bin/pip install mediapipe==0.10.21
    python benchmarks/accuracy.py MODEL... --data mhp-val rhd freihand:all --mediapipe /tmp/mediapipe/bin/python
    python benchmarks/accuracy.py MODEL... --data boxes --whole --by folder --mediapipe /tmp/mediapipe/bin/python
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import handspan
from _peer import run_peer
from handcore.crop import Crop, CropSettings
from handcore.predictor import Predictor
from handcore.requests import CropRequest
from handcore.skeleton import hand_length_of
from handdata.protocols import PROTOCOLS, WHOLE
from handdata.sheets import evenly
from handspan.env.drafts import replacing
from handspan.env.settings import Settings
from handspan.evaluation.comparison import Comparison
from handspan.evaluation.predictions_file import PredictionsFile
from handspan.evaluation.report import report_text
from handspan.evaluation.results import Result, evaluate_all, on_shared_rows
from handspan.evaluation.tables import Table
from handspan.evaluation.tasks import Task, tasks_named
from handspan.export.runtimes import on_onnx
from handspan.store.datasets import Store
from handspan.store.reading import rows_at

_EXAMPLE = Path(__file__).parents[1] / "examples/mediapipe_predictions.py"
_SCORES = ("found", "false_per_picture", "identity_switches", "mpjpe_mm", "pa_mpjpe_mm", "error_2d_percent")
_TIMED_ROWS = 40


def mediapipe_answers(python: str, task: Task, flags: list[str], cache: Path) -> PredictionsFile:
    """From `cache`, if they are there."""
    dataset = task.dataset
    stem = f"{dataset.name}-{dataset.version}-{dataset.split or 'all'}-{dataset.manifest.content_hash[:8]}"
    rows, answers = cache / f"{stem}.rows", cache / f"{stem}{''.join(flags)}.jsonl"
    dump = [sys.executable, "-m", "handspan", "data", "dump", str(dataset), "--pictures", cache / stem]
    for path, command in ((rows, dump), (answers, [python, _EXAMPLE, rows, *flags])):
        if not (path.exists() or answers.exists()):
            with replacing(path) as draft, draft.open("w") as out:
                done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True)
                if done.returncode:
                    raise SystemExit(done.stderr[-2000:])
    return PredictionsFile.read(answers)


def best_mediapipe(options: argparse.Namespace, task: Task, cache: Path, settings: Settings) -> PredictionsFile:
    tried = [["--whole"]] if options.whole else [["--margin", f"{margin:g}"] for margin in options.margins]
    files = [mediapipe_answers(options.mediapipe, task, flags, cache) for flags in tried]
    [results] = evaluate_all(files, [task], settings)
    best = int(np.argmin([result.scores.values["mpjpe_mm"] or 0 for result in results]))
    print(f"{task.dataset}: {min(files[best].makers)}, {' '.join(tried[best])}", file=sys.stderr)
    return replace(files[best], name="MediaPipe")


def size_ratio(result: Result) -> float:
    """The predicted hands' length over the labelled ones'."""
    labels = np.array([sample.joints_mm for sample in result.task.samples])
    lengths = hand_length_of(np.stack([result.answers.joints_mm, labels]))
    return float(np.divide(*lengths[:, np.isfinite(lengths).all(axis=0)].sum(axis=1)))


def times(predictors: list[Predictor], python: str, task: Task) -> Table:
    """One pass of the pose network, as in tracking, and all that a new hand takes."""
    rows = rows_at(task.dataset.row_groups, evenly(_TIMED_ROWS, len(task.rows)))
    peer = run_peer(
        python, "crops", [row.pixels(Crop.around(row.box_px, row.camera, CropSettings(320, 3))) for row in rows]
    )
    lines = [["MediaPipe", peer["ms_per_crop"], peer["ms_per_hand"]]]
    for predictor in predictors:
        pose, marks = predictor.pose, []
        for row in rows:
            request = CropRequest.around(row.box_px, row.camera, pose.crop, row.pixels, "unknown", {})
            start = time.perf_counter()
            [first] = pose.estimate([request])
            middle = time.perf_counter()
            pose.estimate([CropRequest.of(request.crops[0], request.pixels[0], first.hand.side, {})])
            marks.append((time.perf_counter() - middle, middle - start))
        lines.append([predictor.name, *(1000 * np.median(marks, axis=0)).tolist()])
    return Table(["Model", "ms a crop", "ms a new hand"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--data", nargs="+", required=True, help="as for `handspan evaluate`")
    parser.add_argument("--mediapipe", required=True, metavar="PYTHON", help="the interpreter that has it")
    parser.add_argument("--whole", action="store_true", help="score whole pictures")
    parser.add_argument("--by", nargs="+", default=[], help="as for `handspan evaluate`")
    parser.add_argument("--margins", nargs="+", type=float, default=[2, 2.5, 3, 4], help="to try for MediaPipe")
    parser.add_argument("--cache", type=Path, help="a folder that keeps MediaPipe's answers between runs")
    parser.add_argument("--times", action="store_true", help="also time each on the first dataset")
    parser.add_argument("--report", type=Path, help="an HTML page, over every hand")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    settings, protocol = (
        replace(Settings.from_environment(), use_ray=False),
        WHOLE if options.whole else PROTOCOLS["unsided"],
    )
    predictors = [on_onnx(handspan.load(name)) for name in options.models]
    tasks = [task for name in options.data for task in tasks_named(Store(settings.storage), name, [protocol])]
    with tempfile.TemporaryDirectory() as temporary:
        (cache := (options.cache or Path(temporary)).resolve()).mkdir(parents=True, exist_ok=True)
        peers = [best_mediapipe(options, task, cache, settings) for task in tasks]
    results = [evaluate_all([peer, *predictors], [task], settings)[0] for peer, task in zip(peers, tasks, strict=True)]
    every = Comparison.of(results, by=options.by)
    compared = {} if options.whole else {"The hands that all found": Comparison.of([*map(on_shared_rows, results)])}
    compared["Every hand"] = every
    sizes = [
        [str(result.task.dataset), name, size_ratio(result)]
        for these in results
        for result, name in zip(these, every.names, strict=True)
        if result.task.protocol.space == "3d"
    ]
    tables = {"Size, of the labels'": Table(["Data", "Model", "Ratio"], sizes)} if sizes else {}
    tables |= {"Time": times(predictors, options.mediapipe, tasks[0])} if options.times else {}
    if options.report:
        options.report.write_text(report_text(every, ".html"))
    if options.json:
        print(
            json.dumps({name: one.to_json() for name, one in compared.items()} | {k: v.rows for k, v in tables.items()})
        )
        return
    for name, one in compared.items():
        print(f"# {name}\n\n{report_text(one, '.md', (*_SCORES, 'side_accuracy'))}")
    for name, table in tables.items():
        print(f"# {name}\n\n{table.markdown()}")


if __name__ == "__main__":
    main()
