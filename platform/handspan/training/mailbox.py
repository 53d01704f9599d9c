"""The actor between a run's workers and its driver. It holds bytes, so that its process never imports torch."""

import ray


@ray.remote(num_cpus=0)
class Mailbox:
    def __init__(self) -> None:
        self._messages: list[bytes] = []
        self._stop = self._failed = False

    def post(self, message: bytes) -> None:
        self._messages.append(message)

    def fail(self, message: bytes) -> None:
        """Posts an error that a retry would meet again."""
        self._failed = True
        self.post(message)

    def failed(self) -> bool:
        return self._failed

    def stopping(self) -> bool:
        return self._stop

    def collect(self, stop: bool) -> list[bytes]:
        """The messages since the last call. `stop` is the driver's answer to `stopping`."""
        messages, self._messages, self._stop = self._messages, [], stop
        return messages
