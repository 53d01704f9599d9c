"""Memory and CPU time of this process and all below it, Ray's included. Linux only."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path


def _tree(pid: int) -> Iterator[Path]:
    yield Path(f"/proc/{pid}")
    with suppress(OSError):  # processes come and go
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _tree(int(child))


def memory_gb(own: bool = True) -> float:
    """Summed PSS, which counts shared pages once. Without `own`, of the processes below this one alone."""
    total = 0.0
    for process in list(_tree(os.getpid()))[not own :]:
        with suppress(OSError, StopIteration):
            lines = (process / "smaps_rollup").read_text().splitlines()
            total += next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e9
    return total


def measured(work: Callable[[], int]) -> dict[str, float]:
    """The rows that `work` says it did, its time and its peak memory."""
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            samples.append(memory_gb())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    rows = work()
    seconds = time.perf_counter() - start
    done.set()
    return {"rows": rows, "seconds": round(seconds, 1), "peak_gb": round(max([*samples, memory_gb()]), 2)}
