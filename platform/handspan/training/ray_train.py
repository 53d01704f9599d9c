"""The driver's side of Ray Train: start the workers, say what they wait for, and pass on rank 0's reports."""

import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
import ray.train

from handcore.errors import RunError
from handnets.loop.checkpoint import LATEST
from handnets.loop.fit import Report
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.env.console import say
from handspan.env.location import Location
from handspan.training.job import Job
from handspan.training.mailbox import Lost, Mailbox, Started
from handspan.training.ray_worker import FailFast, Worker
from handspan.training.resources import Placement

_POLL_S = 0.25
_FIRST_REMINDER_S, _REMINDER_S = 5, 60


def run_on_ray(
    job: Job,
    name: tuple[str, str],
    placement: Placement,
    max_failures: int,
    scratch: Location,
    report: Callable[[Report], None],
    stop: threading.Event,
) -> None:
    """`name` is the run's and the stage's. Once `stop` is set, the workers return at their next report."""
    run, stage = name
    say(f"{stage}: asking for {placement}")
    mailbox = Mailbox.options(label_selector=cluster.this_node()).remote()  # type: ignore[attr-defined]
    shared = ray.put(job), ray.put(job.stream)
    worker = Worker(f"{run}-{stage.strip('()')}", *shared, job.checkpoints, placement, scratch / run, mailbox)
    listener = _Listener(stage, placement, mailbox, report, stop)
    thread = threading.Thread(target=listener.listen, daemon=True)
    thread.start()
    try:
        # Spot machines may be lost any number of times, so only failures with no checkpoint between them count.
        while True:
            before = job.checkpoints.progress(LATEST)
            scratch.delete()  # resuming is the checkpoints' business, not Ray's
            failure = _attempt(worker, run, max_failures, scratch)
            listener.collect()
            if not failure or listener.error:
                break
            if not max_failures or job.checkpoints.progress(LATEST) == before:
                raise RunError(f"the workers failed {max_failures + 1} times. Last: {failure}")
    finally:
        listener.finished.set()
        thread.join()
    ray.kill(mailbox)
    scratch.delete()
    if listener.error:
        raise listener.error


def _attempt(worker: Worker, name: str, max_failures: int, scratch: Location) -> Exception | None:
    placement = worker.placement
    trainer = ray_internals.trainer(
        worker.run,
        backend=None if placement.workers == 1 else "nccl" if placement.gpu and not placement.simulated else "gloo",
        scaling_config=ray.train.ScalingConfig(
            num_workers=placement.workers, use_gpu=placement.gpu, resources_per_worker={"CPU": placement.cpus}
        ),
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees the first version of Ray Train
            name=name,
            storage_path=scratch.path,
            storage_filesystem=scratch.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=max_failures),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            callbacks=[FailFast(worker.mailbox)],  # type: ignore[list-item]
            logging_config=ray.train.LoggingConfig(log_level="ERROR"),
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        return error
    return None


@dataclass
class _Listener:
    stage: str
    placement: Placement
    mailbox: Any
    report: Callable[[Report], None]
    stop: threading.Event
    error: Exception | None = None  # the first
    finished: threading.Event = field(default_factory=threading.Event)
    _started: bool = False
    _remind_at: float | None = field(default_factory=lambda: time.monotonic() + _FIRST_REMINDER_S)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def listen(self) -> None:
        while not self.finished.wait(_POLL_S):
            self.collect()
            if self._remind_at and time.monotonic() > self._remind_at and ray_internals.awaits_resources():
                self._remind_at = time.monotonic() + _REMINDER_S
                say(f"{self.stage}: {cluster.waiting_for(*self._wanted)}")

    def collect(self) -> None:
        with self._turn:
            for message in ray.get(self.mailbox.collect.remote(self.stop.is_set())):
                try:
                    self._take(pickle.loads(message))
                except Exception as error:  # or the run would go on with nobody listening
                    self._take(error)
                    self.stop.set()

    @property
    def _wanted(self) -> tuple[float, int]:
        return self.placement.workers * self.placement.cpus, self.placement.workers * self.placement.gpu

    def _take(self, message: Started | Report | Lost | Exception) -> None:
        match message:
            case Exception():
                self.error = self.error or message
            case Report():
                self.report(message)
            case Lost():
                self._remind_at = time.monotonic() + _FIRST_REMINDER_S
            case Started(step, nodes):
                if self._started:
                    say(f"a worker was lost; all of them have restarted from step {step}")
                say(f"{self.stage}: workers placed: {', '.join(f'{n} on {at}' for at, n in Counter(nodes).items())}")
                self._started, self._remind_at = True, None
