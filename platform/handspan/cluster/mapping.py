"""The one parallel map, for ingest, evaluation and bulk prediction. Ray Data schedules it and retries lost tasks."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import cv2

from handspan.cluster.connection import local_cores, local_resources, this_node

Item = TypeVar("Item")
Result = TypeVar("Result")
_GPU_SHARE = 0.25  # for each task


def ordered_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    on_this_node: bool = False,
    to_gpu: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """`map(work, items)` on a connected Ray, with a task for each item. Each worker process gets `work` once.

    `on_this_node` is for work on this machine's own files. With `to_gpu`, tasks get GPUs, and each worker
    calls it once, to move the networks that it shares with `work`.
    """
    import ray

    options: dict[str, Any] = {"num_cpus": 1}
    if on_this_node:
        cpus = local_resources().get("CPU", 0)  # a head node may offer none
        pool = ray.data.TaskPoolStrategy(size=int(cpus) or local_cores())
        options = {"num_cpus": min(cpus, 1), "compute": pool, "label_selector": this_node()}
    if to_gpu:
        options["num_gpus"] = _GPU_SHARE
    # As pickles, since Ray Data would turn objects into Arrow columns.
    rows = ray.data.from_items([{"item": pickle.dumps(item)} for item in items], override_num_blocks=len(items))
    shared = ray.put((work, to_gpu))
    for batch in rows.map(lambda row: _run(shared, row), **options).iter_batches(batch_size=None):
        yield from map(pickle.loads, batch["result"])


def has_gpus(*, on_this_node: bool = False) -> bool:
    import ray

    if on_this_node and not local_resources().get("GPU"):
        return False
    return ray.available_resources().get("GPU", 0) >= 1


def _run(shared: Any, row: dict[str, bytes]) -> dict[str, bytes]:
    return {"result": pickle.dumps(_work_of(shared)(pickle.loads(row["item"])))}


@lru_cache(maxsize=1)
def _work_of(shared: Any) -> Callable[[Any], Any]:
    import ray

    cv2.setNumThreads(1)  # the other cores have tasks of their own
    work, to_gpu = ray.get(shared)
    if to_gpu:
        to_gpu()
    return work
