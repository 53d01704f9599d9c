"""How long `handspan train demo` takes to name its run, and to reach its first step, with its data present.

    python benchmarks/startup.py [--runs 3] [--against CHECKOUT]

With --against, runs of this checkout alternate with runs of that one.
"""

import argparse
import json
import os
import re
import signal
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

_FIRST_STEP = """SELECT timestamp FROM metrics JOIN runs USING (run_uuid) WHERE name = ? AND key = 'loss/total'"""


def handspan(checkout: Path, store: Path, *arguments: str) -> subprocess.Popen[str]:
    variables = {"PYTHONPATH": f"{checkout}/platform:{checkout}/models", "HANDSPAN_STORAGE": str(store)}
    command = [sys.executable, "-m", "handspan", *arguments]
    return subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, stdout=sys.stderr, text=True)


def timed_start(checkout: Path, store: Path) -> dict[str, float]:
    """The first step's time is that of its point in MLflow."""
    start = time.time()
    with handspan(checkout, store, "train", "demo") as process:
        name = next(found[1] for line in process.stderr or () if (found := re.match(r"run (\S+);", line)))
        named = time.time()
        with closing(sqlite3.connect(store / "mlflow/mlflow.db", timeout=20)) as database:
            while not (point := database.execute(_FIRST_STEP, [name]).fetchone()):
                assert process.poll() is None, process.communicate()[1]
                time.sleep(0.5)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    return {"named_s": named - start, "first_step_s": point[0] / 1000 - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    checkouts = {"this": Path(__file__).resolve().parents[1]}
    checkouts |= {"against": options.against.resolve()} if options.against else {}
    with TemporaryDirectory() as folder:
        store, oldest = Path(folder), list(checkouts.values())[-1]
        # A run of one step renders the data and makes MLflow's database.
        handspan(oldest, store, "train", "demo", "--local", "train.steps=1", "data.val_rows=16").communicate()
        runs = [{name: timed_start(path, store) for name, path in checkouts.items()} for _ in range(options.runs)]
    for name in checkouts:
        medians = {key: round(statistics.median(run[name][key] for run in runs), 1) for key in runs[0][name]}
        print(json.dumps({"checkout": name, **medians}))


if __name__ == "__main__":
    main()
