"""Running a job in this process, with no Ray. Its steps and batches are those of a run on one Ray worker."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from handcore.errors import InputError
from handdata.batches import Batch
from handnets.loop.fit import Report
from handspan import cluster
from handspan.config.recipe import Train
from handspan.env.console import say
from handspan.training.job import Job
from handspan.training.stream import BatchStream

_STEPS_AHEAD = 16  # enough to read the next window meanwhile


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
    """`stream.batches(done)`, made by that many other processes. Each reads and decodes some rows of every batch."""
    if not loaders:
        return stream.batches(done)
    shares = _Shares(stream, done, min(loaders, stream.plan.batch_size))
    loader = DataLoader(
        shares,
        None,
        num_workers=shares.count,
        collate_fn=dict,
        multiprocessing_context="forkserver",
        prefetch_factor=_STEPS_AHEAD,
    )
    steps = zip(*[iter(loader)] * shares.count, strict=True)  # a DataLoader asks its processes in turn
    return ({key: np.concatenate([part[key] for part in step]) for key in step[0]} for step in steps)


@dataclass(frozen=True)
class _Shares(IterableDataset[dict[str, Any]]):
    stream: BatchStream
    done: int
    count: int

    def __iter__(self) -> Iterator[dict[str, Any]]:
        cv2.setNumThreads(1)
        process = get_worker_info()
        assert process
        for batch in self.stream.batches(self.done, self.stream.columns(process.id, self.count)):
            yield batch | {"crops": torch.from_numpy(batch["crops"])}  # a tensor travels in shared memory
