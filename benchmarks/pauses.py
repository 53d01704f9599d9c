"""The share of a run's throughput that goes to validation and checkpoints, at its recipe's own intervals.

    python benchmarks/pauses.py scat-small data.train=mhp-train:train data.val=mhp-val:val

It trains through Ray until just after the first validation. The steps that follow a checkpoint are slowed by its
upload, so they count with the pause, by how much longer they take than the median.
"""

import json
import statistics
import sys
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from handspan.config.documents import parse_overrides
from handspan.config.loading import load_recipe
from handspan.env.settings import Settings
from handspan.training.run import train


def main(name: str, *keys: str) -> None:
    every = load_recipe(name, parse_overrides(keys)).train
    run = f"pauses-{uuid.uuid4().hex[:8]}"
    length = [f"train.steps={every.validate_every + 2 * every.log_every}", f"run.name={run}"]
    settings = Settings.announced(use_mlflow=False)
    with TemporaryDirectory() as folder:
        train(load_recipe(name, parse_overrides([*keys, *length])), settings, Path(folder))
    lines = (settings.storage / "runs" / run).read("metrics.jsonl").splitlines()
    (settings.storage / "runs" / run).delete()
    points = {point["step"]: point for point in map(json.loads, lines) if "speed/images_per_second" in point}
    # One whole period, from the end of the first interval to the end of the one after the validation.
    steps = range(2 * every.log_every, every.validate_every + every.log_every + 1, every.log_every)
    costs = {step: 1 / points[step]["speed/images_per_second"] for step in steps}
    touched = [step for step in steps if step % every.checkpoint_every in (0, every.log_every)]
    usual = statistics.median(cost for step, cost in costs.items() if step not in touched)
    result = {
        "images_per_second": round(len(costs) / sum(costs.values()), 1),
        "pause_seconds": round(sum(points[step]["speed/pause_seconds"] for step in steps), 2),
        "lost_share": round(sum(costs[step] - usual for step in touched) / sum(costs.values()), 3),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
