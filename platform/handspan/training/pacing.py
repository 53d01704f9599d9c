"""Keeps Ray Data's scheduler from spinning while the stream is ahead of training.

When a task has output that there is no room for, the scheduler polls it in a tight loop. That takes a whole
core, which on a small machine cuts training to a third of its speed.
"""

import time
from typing import Any

from ray.data import DataContext
from ray.data._internal.execution import backpressure_policy as policies

_PAUSE_S = 0.05


class _PauseWhenFull(policies.BackpressurePolicy):
    def max_task_output_bytes_to_read(self, op: Any) -> None:
        if op._in_task_output_backpressure:
            time.sleep(_PAUSE_S)


def pace(context: DataContext) -> None:
    enabled = [*policies.ENABLED_BACKPRESSURE_POLICIES, _PauseWhenFull]
    context.set_config(policies.ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, enabled)
