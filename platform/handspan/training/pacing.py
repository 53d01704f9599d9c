"""Keeps Ray Data's scheduler from spinning while the stream is ahead of training.

With nothing to wait for, it polls in a tight loop. That takes a whole core, which on a small machine cuts
training to a third of its speed. A backpressure policy is the one hook that it calls on every turn.
"""

import time
from typing import Any

from ray.data import DataContext
from ray.data._internal.execution import backpressure_policy as policies

_TURN_S = 0.1


class _Paced(policies.BackpressurePolicy):
    _next_turn = 0.0

    def max_task_output_bytes_to_read(self, op: Any) -> None:
        if not op.input_dependencies:  # the first operator, so once a turn
            time.sleep(max(self._next_turn - time.monotonic(), 0))
            self._next_turn = time.monotonic() + _TURN_S


def pace(context: DataContext) -> None:
    enabled = [*policies.ENABLED_BACKPRESSURE_POLICIES, _Paced]
    context.set_config(policies.ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, enabled)
