"""The Ray Train adapter round `Job.run`. Rank 0's reports come back to the driver through a queue."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch
from ray.util.queue import Empty, Queue

from handcore.batches import Batch
from handcore.errors import InputError, RunError
from handnets.checkpoint import LATEST
from handnets.fit import Report
from handspan import cluster
from handspan.console import say
from handspan.location import Location
from handspan.training.job import Job
from handspan.training.resources import Placement


def run_on_ray(
    job: Job, placement: Placement, max_failures: int, scratch: Location, report: Callable[[Report], None]
) -> None:
    if ray.available_resources().get("CPU", 0) < placement.workers * placement.cpus + 1:
        say("waiting for CPUs that other jobs hold, or for the cluster to grow")
    queue = Queue(actor_options={"num_cpus": 0})
    shared = ray.put(job)

    def remaining() -> "ray.data.Dataset":
        """Called whenever the workers start, so after a failure the stream resumes with the weights."""
        mine = ray.get(shared)
        latest = mine.checkpoints.progress(LATEST)
        return mine.stream.on_ray(min(latest.step if latest else 0, mine.schedule.steps - 1))

    trainer = ray.train.torch.TorchTrainer(
        _worker,
        train_loop_config={"job": [shared], "queue": queue, "threads": placement.threads},
        datasets={"train": remaining},
        dataset_config=ray.train.DataConfig(execution_options=ray.data.ExecutionOptions(preserve_order=True)),
        scaling_config=ray.train.ScalingConfig(
            num_workers=placement.workers, use_gpu=placement.gpu, resources_per_worker={"CPU": placement.cpus}
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # resuming is the checkpoints' business, not Ray's
            storage_path=scratch.path,
            storage_filesystem=scratch.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=max_failures),
        ),
    )
    errors: list[Exception] = []
    finished = threading.Event()

    def relay() -> None:
        while True:
            last_look = finished.is_set()
            try:
                message = queue.get(timeout=0.3)
                errors.append(message) if isinstance(message, Exception) else report(message)
            except Empty:
                if last_look:
                    return

    listener = threading.Thread(target=relay, daemon=True)
    listener.start()
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        errors.append(RunError(f"the workers failed {max_failures + 1} times. Last: {error}"))
    finally:
        finished.set()
        listener.join()
    queue.shutdown()
    scratch.delete()
    if errors:
        raise errors[0]


def _worker(config: dict[str, Any]) -> None:
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    job: Job = ray.get(config["job"][0])
    context, queue = ray.train.get_context(), config["queue"]
    torch.set_num_threads(max(min(config["threads"], cluster.local_cores() // context.get_local_world_size()), 1))

    def batches(done: int) -> Iterable[Batch]:
        size = job.stream.plan.batch_size // context.get_world_size()
        return ray.train.get_dataset_shard("train").iter_batches(batch_size=size, prefetch_batches=2)

    try:
        job.run(queue.put, ray.train.torch.get_device(), batches)
    except (InputError, RunError) as error:  # damaged data or divergence: a retry would meet it again
        queue.put(getattr(error, "cause", error))
