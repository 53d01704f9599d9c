"""What runs in each of Ray Train's workers. Ray's controller imports this too, so torch is imported late."""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import ray
import ray.train

from handcore.errors import InputError, RunError
from handdata.batches import Batch
from handnets.loop.checkpoint import LATEST, Checkpoints
from handspan import cluster
from handspan.env.location import Location, disk_problem
from handspan.env.startup import without_collection
from handspan.store.reading import is_outage
from handspan.training.mailbox import Lost, Started, post
from handspan.training.ray_stream import batches_on_ray
from handspan.training.resources import Placement

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Worker:
    name: str  # of the run and its stage
    job: ray.ObjectRef
    stream: ray.ObjectRef  # the job's, which can be had without importing torch
    checkpoints: Checkpoints
    placement: Placement
    scratch: Location  # Ray's own folder for the run
    mailbox: Any

    def run(self) -> None:
        context, done = ray.train.get_context(), 0
        rank = context.get_world_rank()
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)  # the driver says what happens, once
        with self._sorting_errors(), ThreadPoolExecutor(1) as early:
            stream = ray.get(self.stream)
            if latest := self.checkpoints.progress(LATEST):
                done = latest.step
            if done >= stream.steps:  # the workers were lost just after their last checkpoint
                return
            columns = stream.columns(rank, context.get_world_size())
            rest = batches_on_ray(stream, done, columns, self.placement.loaders, f"{self.name}-rank-{rank}")
            first = early.submit(next, rest)  # the loaders start while torch is imported

            def batches(_: int) -> Iterable[Batch]:
                return chain([first.result()], rest)

            self._train(rank, done, batches)

    def _train(self, rank: int, done: int, batches: Callable[[int], Iterable[Batch]]) -> None:
        with without_collection():
            import torch

            job = ray.get(self.job)
        cores = cluster.local_cores() // ray.train.get_context().get_local_world_size()
        torch.set_num_threads(max(min(self.placement.threads, cores), 1))
        device, nodes = self._device(), [ray.util.get_node_ip_address()] * self.placement.workers
        if self.placement.workers > 1:
            torch.distributed.all_gather_object(nodes, nodes[0])
        if rank == 0:
            post(self.mailbox, Started(done, nodes))

        def stop() -> bool:
            return rank == 0 and ray.get(self.mailbox.stopping.remote())

        job.run(lambda report: post(self.mailbox, report), device, batches, stop, self._upload)

    def _device(self) -> "torch.device":
        import ray.train.torch
        import torch

        if not self.placement.gpu or self.placement.simulated:
            return torch.device("cpu")
        if not torch.cuda.is_available():
            raise RunError(
                f"Ray gave a worker on {ray.util.get_node_ip_address()} a GPU, and torch finds none there. "
                "`handspan doctor --gpu` says why."
            )
        return ray.train.torch.get_device()

    def _upload(self, metrics: dict[str, float], write: Callable[[], None] | None) -> None:
        """Ray runs `write` in its upload thread. Ray's own folder gets a pointer to what was written."""
        stage = self.checkpoints.files
        assert isinstance(stage, Location)

        def upload(_: ray.train.Checkpoint, folder: str) -> ray.train.Checkpoint:
            assert write
            with self._sorting_errors():
                write()
                (self.scratch / folder).write("pointer.txt", f"{stage}/{LATEST}".encode())
            return ray.train.Checkpoint((self.scratch / folder).path, self.scratch.filesystem)

        ray.train.report(
            metrics,
            ray.train.Checkpoint(stage.path, stage.filesystem) if write else None,
            checkpoint_upload_mode=ray.train.CheckpointUploadMode.ASYNC,
            checkpoint_upload_fn=upload,
            delete_local_checkpoint_after_upload=False,
        )

    @contextmanager
    def _sorting_errors(self) -> Iterator[None]:
        """Tells the driver of any error that a retry would meet again."""
        try:
            yield
        except Exception as error:
            if lasting := lasting_error(error, ray.train.get_context().get_world_rank()):
                post(self.mailbox, lasting)
            raise


class FailFast(ray.train.UserCallback):
    """Ray would start the workers again after any error. This ends the run if the error is a lasting one."""

    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        if post(self._mailbox, Lost()):
            raise ray.train.ControllerError(next(iter(worker_exceptions.values())))


def lasting_error(error: Exception, rank: int) -> Exception | None:
    """What to tell the user, or None if the error comes from a lost process, node or connection."""
    cause = cluster.cause_of(error)
    if problem := disk_problem(error):
        return RunError(f"{problem} The same command then resumes the run.")
    if isinstance(cause, InputError | RunError):
        return cause
    # Gloo's errors are plain RuntimeErrors that begin with the path of its source.
    lost_peer = type(cause).__module__ == "torch.distributed" or "/gloo/transport/" in str(cause)
    if lost_peer or is_outage(cause) or isinstance(cause, ray.exceptions.RayError):
        return None
    return RunError(f"the worker of rank {rank} failed:\n{''.join(traceback.format_exception(error)).rstrip()}")
