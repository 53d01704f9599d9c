"""Running a job in this process, with no Ray. Its steps and batches are those of a run on one Ray worker."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from handcore.errors import InputError
from handdata.batches import Batch
from handnets.loop.fit import Report
from handspan import cluster
from handspan.config.recipe import Train
from handspan.env.console import say
from handspan.training.job import Job
from handspan.training.stream import BatchStream


def local_device(train: Train) -> torch.device:
    if train.workers > 1:
        raise InputError(f"--local trains in one process, and train.workers is {train.workers}: set it to 1")
    if train.device == "gpu" and not torch.cuda.is_available():
        raise InputError("train.device=gpu, and torch finds no GPU on this machine")
    return torch.device("cuda" if train.device != "cpu" and torch.cuda.is_available() else "cpu")


def run_here(job: Job, train: Train, report: Callable[[Report], None], stop: threading.Event, at_once: int = 1) -> None:
    """A CPU makes its own batches between steps. A GPU is fed by the other cores. `at_once` jobs share them."""
    device, cores, before = local_device(train), max(cluster.local_cores() // at_once, 1), torch.get_num_threads()
    threads = max(int(train.cpus_per_worker), 1) if train.cpus_per_worker else min(before, cores)
    loaders = cores - 1 if device.type == "cuda" else 0
    say(f"training in this process, on {f'a GPU fed by {loaders} more' if loaders else f'{threads} of its cores'}")
    torch.set_num_threads(threads)
    cv2.setNumThreads(1)
    try:
        job.run(report, device, lambda done: batches_of(job.stream, done, loaders), stop.is_set)
    finally:
        torch.set_num_threads(before)


def batches_of(stream: BatchStream, done: int, loaders: int) -> Iterable[Batch]:
    """`stream.batches(done)`, made by that many other processes."""
    if not loaders:
        return stream.batches(done)
    loader = DataLoader(
        _Windows(stream, done), None, num_workers=loaders, collate_fn=list, multiprocessing_context="forkserver"
    )
    return (batch for window in loader for batch in window)


@dataclass(frozen=True)
class _Windows(Dataset[Iterator[Batch]]):
    stream: BatchStream
    done: int

    def __len__(self) -> int:
        return len(self.stream.windows(self.done))

    def __getitem__(self, index: int) -> Iterator[Batch]:
        cv2.setNumThreads(1)
        return self.stream.window_batches(self.stream.windows(self.done)[index], self.done)
