"""How busy this machine is, under the names that MLflow's page of system metrics shows."""

import time
from importlib.util import find_spec
from typing import Any

import psutil

_EVERY_S = 10


class MachineMeter:
    """`device` is the torch device that does the work, if any."""

    def __init__(self, device: Any = None) -> None:
        self._gpu = device if device is not None and device.type == "cuda" else None
        self._due = 0.0
        psutil.cpu_percent()  # each reading is the mean since the one before

    def read(self) -> dict[str, float]:
        """Nothing, if the last reading is still fresh."""
        if time.monotonic() < self._due:
            return {}
        self._due, memory = time.monotonic() + _EVERY_S, psutil.virtual_memory()
        readings = {"cpu_utilization_percentage": psutil.cpu_percent()}
        readings |= _memory("system", memory.total - memory.available, memory.total)
        if self._gpu:
            from torch import cuda

            free, total = cuda.mem_get_info(self._gpu)
            readings |= _memory("gpu_0", total - free, total)
            if find_spec("pynvml"):
                readings["gpu_0_utilization_percentage"] = cuda.utilization(self._gpu)
        return {f"system/{name}": value for name, value in readings.items()}


def _memory(of: str, used: int, total: int) -> dict[str, float]:
    return {f"{of}_memory_usage_megabytes": used / 1e6, f"{of}_memory_usage_percentage": 100 * used / total}
