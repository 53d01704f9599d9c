"""The actor between a run's workers and its driver. It holds bytes, so that its process never imports torch.

Curves come this way because `ray.train.report` is a barrier, and passes on only one report each time Ray polls.
"""

import pickle
from dataclasses import dataclass
from typing import Any

import ray


@dataclass(frozen=True)
class Started:
    step: int
    nodes: list[str]  # each rank's address


class Lost:
    """A worker has died, or lost touch with another."""


@ray.remote(num_cpus=0)
class Mailbox:
    def __init__(self) -> None:
        self._messages: list[bytes] = []
        self._stop = self._failed = False

    def post(self, message: bytes, fatal: bool) -> bool:
        self._messages.append(message)
        self._failed |= fatal
        return self._failed

    def stopping(self) -> bool:
        return self._stop

    def collect(self, stop: bool) -> list[bytes]:
        """The messages since the last call. `stop` is the driver's answer to `stopping`."""
        messages, self._messages, self._stop = self._messages, [], stop
        return messages


def post(mailbox: Any, message: object) -> bool:
    """An exception is one that a retry would meet again. Says whether any such has been posted."""
    return ray.get(mailbox.post.remote(pickle.dumps(message), isinstance(message, Exception)))
