"""The time and memory that `handspan evaluate` takes on a predictions file, and on one ten times as long.

    python benchmarks/scoring.py [--rows 4000]

The labels are made up, in groups of 100 frames, and have no pictures.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from handcore.camera import Camera
from handcore.skeleton import tight_box
from handdata.items import Origin
from handdata.rendering.scene import Scene
from handdata.sample import Row, Sample
from handspan.env.location import Location
from handspan.evaluation.tables import Table
from handspan.store.datasets import Store
from handspan.store.manifest import Manifest
from handspan.store.writing import write_file

_CAMERA = Camera(600, 600, 320, 240)
_FILE_ROWS, _CLIP_ROWS = 256, 100


def make(folder: Path, count: int) -> None:
    """The dataset, and two tools' predictions for it."""
    joints_mm, store = Scene(0).joints_mm(), Store(Location(str(folder)))
    joints_mm = joints_mm - joints_mm[0] + (0, 0, 600)
    joints_px, rng = _CAMERA.project(joints_mm), np.random.default_rng(0)

    def row(at: int) -> Row:
        clip, labels = str(at // _CLIP_ROWS), {"joints_mm": joints_mm, "joints_px": joints_px, "camera": _CAMERA}
        sample = Sample(source=f"{at}.jpg", split="test", group=clip, track=clip, frame=at, subject=clip[-1], **labels)
        return Row(at, sample, tight_box(joints_px), (640, 480), b"", np.eye(2, 3))

    shards = (range(start, min(start + _FILE_ROWS, count)) for start in range(0, count, _FILE_ROWS))
    files = [write_file([*map(row, ids)], store.folder("made"), f"data/{ids.start}.parquet") for ids in shards]
    store.publish("made", Manifest(Origin("table", ""), "", "", files, {}, {}))
    for name in "ab":
        with (folder / f"{name}.jsonl").open("w") as file:
            for at, noise in enumerate(rng.normal(0, 8, (count, 21, 3))):
                hand = {"joints_mm": joints_mm + noise, "joints_px": joints_px + noise[:, :2]}
                print(json.dumps({"id": at, "hands": [{k: v.round(3).tolist() for k, v in hand.items()}]}), file=file)


def measured(folder: Path, *arguments: str) -> list[float]:
    """Seconds, and the most megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "handspan", "evaluate", *arguments, "--data", "made", "--json"],
        cwd=folder,
        env=os.environ | {"HANDSPAN_STORAGE": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"evaluate {' '.join(arguments)} failed")
    return [time.perf_counter() - start, usage.ru_maxrss // 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=4000)
    rows, lines = parser.parse_args().rows, []
    for count in (rows, 10 * rows):
        with tempfile.TemporaryDirectory() as temporary:
            make(folder := Path(temporary), count)
            compared = measured(folder, "a.jsonl", "b.jsonl", "--by", "subject", "--errors", "errors.parquet")
            lines.append([count, *measured(folder, "a.jsonl"), *compared])
    print(Table(["Rows", "One file (s)", "MB", "Two, by subject, with errors (s)", "MB"], lines).markdown())


if __name__ == "__main__":
    main()
