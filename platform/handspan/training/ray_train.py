"""The Ray Train adapter round `Job.run`. Rank 0's reports come back to the driver through a mailbox."""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch

from handcore.errors import InputError, RunError
from handdata.batches import Batch
from handnets.loop.checkpoint import LATEST
from handnets.loop.fit import Report
from handspan import cluster
from handspan.cluster.ray_internals import pace_scheduler
from handspan.env.console import say
from handspan.env.location import Location, disk_problem
from handspan.training.job import Job
from handspan.training.mailbox import Mailbox
from handspan.training.resources import Placement

_POLL_S = 0.2


def run_on_ray(
    job: Job,
    placement: Placement,
    max_failures: int,
    scratch: Location,
    report: Callable[[Report], None],
    stop: threading.Event,
) -> None:
    """Once `stop` is set, the workers return at their next report."""
    if ray.available_resources().get("CPU", 0) < placement.workers * placement.cpus + 1:
        say("waiting for CPUs that other jobs hold, or for the cluster to grow")
    mailbox = Mailbox.options(label_selector=cluster.this_node()).remote()  # type: ignore[attr-defined]
    shared = ray.put(job)

    def remaining() -> "ray.data.Dataset":
        """Called whenever the workers start, so after a failure the stream resumes with the weights."""
        cluster.configure_data()
        pace_scheduler(ray.data.DataContext.get_current())
        mine = ray.get(shared)
        latest = mine.checkpoints.progress(LATEST)
        return mine.stream.on_ray(min(latest.step if latest else 0, mine.schedule.steps - 1))

    trainer = partial(
        ray.train.torch.TorchTrainer,
        _worker,
        train_loop_config={"job": [shared], "mailbox": mailbox, "threads": placement.threads},
        datasets={"train": remaining},
        dataset_config=ray.train.DataConfig(execution_options=ray.data.ExecutionOptions(preserve_order=True)),
        scaling_config=ray.train.ScalingConfig(
            num_workers=placement.workers, use_gpu=placement.gpu, resources_per_worker={"CPU": placement.cpus}
        ),
    )

    def train() -> None:
        """Spot machines may be lost any number of times, so only failures with no checkpoint between them count."""
        while True:
            before = job.checkpoints.progress(LATEST)
            config = ray.train.RunConfig(
                name=uuid.uuid4().hex,  # resuming is the checkpoints' business, not Ray's
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                failure_config=ray.train.FailureConfig(max_failures=max_failures),
            )
            try:
                trainer(run_config=config).fit()
                return
            except ray.train.TrainingFailedError as error:
                if ray.get(mailbox.failed.remote()):
                    return
                if not max_failures or job.checkpoints.progress(LATEST) == before:
                    messages.take(RunError(f"the workers failed {max_failures + 1} times. Last: {error}"))
                    return

    messages, finished = _Messages(report), threading.Event()

    def relay() -> None:
        last_look = False
        while not last_look:
            last_look = finished.wait(_POLL_S)
            for message in ray.get(mailbox.collect.remote(stop.is_set())):
                try:
                    messages.take(pickle.loads(message))
                except Exception as error:  # or the run would go on with nobody listening
                    messages.take(error)
                    stop.set()

    listener = threading.Thread(target=relay, daemon=True)
    listener.start()
    try:
        train()
    finally:
        finished.set()
        listener.join()
    ray.kill(mailbox)
    scratch.delete()
    if messages.error:
        raise messages.error


@dataclass
class _Messages:
    """What the workers send: the step that they start from, reports, and at most one error that matters."""

    report: Callable[[Report], None]
    started: bool = False
    error: Exception | None = None

    def take(self, message: int | Report | Exception) -> None:
        if isinstance(message, Exception):
            self.error = self.error or message
        elif isinstance(message, Report):
            self.report(message)
        else:
            if self.started:
                say(f"a worker was lost; all of them have restarted from step {message}")
            self.started = True


def _worker(config: dict[str, Any]) -> None:
    job: Job = ray.get(config["job"][0])
    context, mailbox = ray.train.get_context(), config["mailbox"]
    torch.set_num_threads(max(min(config["threads"], cluster.local_cores() // context.get_local_world_size()), 1))

    def send(message: int | Report) -> None:
        ray.get(mailbox.post.remote(pickle.dumps(message)))

    def stop() -> bool:
        return context.get_world_rank() == 0 and ray.get(mailbox.stopping.remote())

    def batches(done: int) -> Iterable[Batch]:
        if context.get_world_rank() == 0:
            send(done)
        size = job.stream.plan.batch_size // context.get_world_size()
        return ray.train.get_dataset_shard("train").iter_batches(batch_size=size, prefetch_batches=2)

    if ray.get(mailbox.failed.remote()):
        return
    try:
        job.run(send, ray.train.torch.get_device(), batches, stop)
    except Exception as error:
        # Damaged data, divergence or a full disk: a retry would meet it again.
        lasting = cluster.cause_of(error) if isinstance(error, InputError | RunError) else None
        if problem := disk_problem(error):
            lasting = RunError(f"{problem} The same command then resumes the run.")
        if lasting:
            ray.get(mailbox.fail.remote(pickle.dumps(lasting)))
        # Raising makes Ray end the other ranks, which wait in a collective. Those that it starts anew return at once.
        if not lasting or context.get_world_size() > 1:
            raise
