"""The time that a video frame takes each model's tracker, and MediaPipe's, without decoding.

All are held to the same cores, and take turns, round after round. A frame is *tracked* if it and the one before it
gave as many hands as the video shows. The mean over all frames also has the searches for hands that were lost.

    python benchmarks/frame_times.py builtin-fast --one one-hand.mp4 --two two-hands.mp4 --mediapipe PYTHON
"""

import argparse
import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import handspan
from _measured import measured
from handspan.evaluation.intervals import Units
from handspan.evaluation.tables import Table
from video import Clip, Run, run_handspan, run_mediapipe


def times(runs: list[Run], in_view: int) -> list:
    every_ms = 1000 * np.concatenate([run.seconds[1:] for run in runs])
    full = [np.array([len(hands) == in_view for hands in run.every]) for run in runs]
    tracked_ms = every_ms[np.concatenate([one[1:] & one[:-1] for one in full])]
    mean = measured(tracked_ms, Units("blocks of time", np.arange(len(tracked_ms))))
    return [len(tracked_ms), mean, *np.percentile(tracked_ms, (50, 99)).tolist(), float(every_ms.mean())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--one", type=Path, required=True, help="a video that shows one hand")
    parser.add_argument("--two", type=Path, help="a video that shows two")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--frames", type=int, default=240, help="the most of each video")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--mediapipe", metavar="PYTHON", help="the interpreter that has it")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    runners = {name: partial(run_handspan, handspan.load(name, threads=options.cores)) for name in options.models}
    runners |= {"MediaPipe": partial(run_mediapipe, options.mediapipe)} if options.mediapipe else {}
    clips = {count: Clip.read(path, options.frames) for count, path in ((1, options.one), (2, options.two)) if path}
    runs = defaultdict(list)
    for _ in range(options.rounds):
        for in_view, most in ((1, 1), (1, 2), (2, 2)):
            for name, runner in runners.items() if in_view in clips else ():
                runs[in_view, most, name].append(runner(clips[in_view], most))
    header = ["in view", "at most", "model", "tracked frames", "mean ms", "p50", "p99", "mean of all frames"]
    print(Table(header, [[*key, *times(each, key[0])] for key, each in runs.items()]).markdown())


if __name__ == "__main__":
    main()
