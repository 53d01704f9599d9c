"""`handspan label`'s time and peak memory, on a rendered video and on one ten times as long: WORK [--frames N]"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from _rigs import KnownRig, rendered_rig


def labelled(rig: KnownRig, work: Path) -> str:
    """In one process, on one core."""
    video = rig.folder / f"{rig.cameras[0].name}.mp4"
    options = ["--calibration", rig.calibration(), "--name", "scaling", "--threads", "1"]
    environment = os.environ | {"HANDSPAN_STORAGE": str(work / "store")}
    began = time.perf_counter()
    command = [sys.executable, "-m", "handspan", "label", video, *options]
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    seconds = f"{time.perf_counter() - began:.1f} | {used.ru_utime + used.ru_stime:.1f}"
    return f"| {len(rig.joints_mm)} | {seconds} | {used.ru_maxrss / 1024:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--frames", type=int, default=50, help="over 100, the longer video starts Ray")
    given = parser.parse_args()
    print("| Frames | Seconds | CPU seconds | Peak MB |")
    for frames in (given.frames, 10 * given.frames):
        print(labelled(rendered_rig(7, given.work / str(frames), frames, late=[0]), given.work), flush=True)


if __name__ == "__main__":
    main()
