"""Writing checkpoints while training goes on. Training stops only to copy the tensors."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

Write = Callable[[], None]
# Every rank calls it at each checkpoint, with the step's metrics. It runs rank 0's `Write` in another thread.
Upload = Callable[[dict[str, float], Write | None], None]


class Saver:
    """One checkpoint is on its way at a time, so they arrive in order and slow storage cannot fill the memory."""

    def __init__(self, upload: Upload | None) -> None:
        self._upload = upload
        self._pending: Future[None] | None = None

    def start(self, metrics: dict[str, float], writes: Sequence[Write]) -> None:
        self.close()
        pending = self._pending = Future() if writes else None
        queue = list(writes)

        def write() -> None:
            assert pending
            try:
                while queue:  # each holds a copy of the weights, and Ray keeps this function
                    queue[0]()
                    del queue[0]
            except Exception as error:
                pending.set_exception(error)
                if self._upload:
                    raise
            else:
                pending.set_result(None)

        if self._upload:
            try:
                self._upload(metrics, write if pending else None)
            except BaseException:
                self._pending = None
                raise
        elif pending:
            threading.Thread(target=write).start()

    def close(self) -> None:
        """Waits for the last write, and raises its error."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
