"""One worker's share of the stream, as a Ray dataset that runs on that worker's node.

    windows -> ReadRowGroups -> tasks of undecoded steps -> CropAndAugment -> batches

Each block is one row, so that Ray neither merges nor splits tasks. The actors ask Ray for no CPUs: the worker has
reserved theirs, so no other job can starve it.
"""

import pickle
from collections.abc import Iterator

import cv2
import numpy as np
import ray
import ray.data

from handdata.batches import Batch
from handnets.loop.memory import keep_freed_memory
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.training.stream import BatchStream

_TASK_BYTES = 32 * 2**20  # of decoded pixels: a tenth of a second's work or more, which is one turn of Ray's scheduler
_TASKS_PER_LOADER = 3  # running or finished, and not yet taken by the worker
_LOADERS_PER_READER = 4


def task_steps(stream: BatchStream, columns: range) -> int:
    return min(max(_TASK_BYTES // (len(columns) * stream.make.row_bytes), 1), stream.plan.window_steps)


def batches_on_ray(stream: BatchStream, done: int, columns: range, loaders: int, name: str) -> Iterator[Batch]:
    """`stream.batches(done, columns)`, made by that many processes."""
    windows, readers, shared = stream.windows(done), -(-loaders // _LOADERS_PER_READER), [ray.put(stream)]
    dataset: ray.data.Dataset = ray.data.from_items(list(windows), override_num_blocks=len(windows))
    cluster.configure_data(dataset.context)
    dataset.context.target_max_block_size = 1
    ray_internals.bound_in_flight(dataset.context, readers, loaders * _TASKS_PER_LOADER)
    for operator, size, arguments in ((ReadRowGroups, readers, (done, columns)), (CropAndAugment, loaders, ())):
        dataset = dataset.map_batches(
            operator,
            batch_size=None,
            fn_constructor_args=(shared, *arguments),
            compute=ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=_TASKS_PER_LOADER),
            num_cpus=0,
            label_selector=cluster.this_node(),
        )
    dataset.set_name(name)
    for task in dataset.iter_batches(batch_size=None, prefetch_batches=0):
        for step in range(task["source"].shape[1]):
            yield {key: array[0, step] for key, array in task.items()}


class ReadRowGroups:
    def __init__(self, shared: list[ray.ObjectRef], done: int, columns: range) -> None:
        keep_freed_memory()
        self._stream, self._done, self._columns = ray.get(shared[0]), done, columns

    def __call__(self, block: Batch) -> Iterator[dict[str, list[bytes]]]:
        steps = self._stream.read(int(block["item"][0]), self._done, self._columns)
        size = task_steps(self._stream, self._columns)
        for start in range(0, len(steps), size):
            yield {"steps": [pickle.dumps(steps[start : start + size])]}


class CropAndAugment:
    def __init__(self, shared: list[ray.ObjectRef]) -> None:
        cv2.setNumThreads(1)
        keep_freed_memory()
        self._stream = ray.get(shared[0])

    def __call__(self, block: Batch) -> Batch:
        batches = list(map(self._stream.decoded, pickle.loads(block["steps"][0])))
        return {key: np.stack([batch[key] for batch in batches])[None] for key in batches[0]}
