"""The one parallel map, for ingest, evaluation and bulk prediction. Ray Data schedules it and retries lost tasks."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

import cv2

from handcore.errors import InputError
from handspan.cluster.connection import capacity, local_cores, local_resources, this_node, waiting_for
from handspan.env.console import say

Item = TypeVar("Item")
Result = TypeVar("Result")
_ACTORS_PER_GPU = 4  # each also decodes, on one core


def ordered_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    on_this_node: bool = False,
    to_gpu: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """`map(work, items)` on a connected Ray, with a task for each item. Each worker process gets `work` once.

    `on_this_node` is for work on this machine's own files. With `to_gpu`, a pool of actors shares the GPUs, and each
    calls it once, to move the networks that it shares with `work`.
    """
    import ray

    # As pickles, since Ray Data would turn objects into Arrow columns.
    rows: Any = ray.data.from_items([{"item": pickle.dumps(item)} for item in items], override_num_blocks=len(items))
    shared = [ray.put((work, to_gpu))]  # in a list, or Ray would fetch it for every task
    options: dict[str, Any] = {"num_cpus": 1}
    resources = local_resources() if on_this_node else ray.cluster_resources()
    cpus, gpus = resources.get("CPU", 0), max(resources.get("GPU", 0), 1)
    if on_this_node:  # a head node may offer no CPUs
        pool = ray.data.TaskPoolStrategy(size=int(cpus) or local_cores())
        options = {"num_cpus": min(cpus, 1), "compute": pool, "label_selector": this_node()}
    # Without limits, Ray Data would have an autoscaler rent every GPU machine, if only for its CPUs.
    most_cpus = max(capacity().without_renting_gpus().slots(cpus=1), cpus, _ACTORS_PER_GPU if to_gpu else 1)
    rows.context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(cpu=most_cpus, gpu=gpus)
    if to_gpu:  # Ray would start a new process for each task that has a GPU
        if not ray.available_resources().get("GPU"):
            say(waiting_for(0, 1))
        options["compute"] = ray.data.ActorPoolStrategy(min_size=1, max_size=int(gpus * _ACTORS_PER_GPU))
        rows = rows.map(OnGpu, fn_constructor_args=[shared], num_gpus=1 / _ACTORS_PER_GPU, **options)
    else:
        rows = rows.map(run_item, fn_args=[shared], **options)
    rows.set_name(_name_of(work))
    for batch in rows.iter_batches(batch_size=None):
        yield from map(pickle.loads, batch["result"])


def uses_gpus(device: str, *, on_this_node: bool = False) -> bool:
    """For a map. `auto` takes GPUs that are free now; `cuda` waits for one, or has the cluster grow."""
    import ray

    room = capacity()
    there = local_resources().get("GPU", 0) if on_this_node else room.slots(gpus=1)
    if device == "cuda" and not there:
        raise InputError(f"--device cuda: {'this node, which has the files,' if on_this_node else 'Ray'} has no GPU")
    wanted = device == "cuda" or (device == "auto" and ray.available_resources().get("GPU", 0) >= 1)
    return bool(wanted and there and not room.simulated)


def run_item(row: dict[str, bytes], shared: list[Any]) -> dict[str, bytes]:
    return {"result": pickle.dumps(_work_of(shared[0])(pickle.loads(row["item"])))}


class OnGpu:
    def __init__(self, shared: list[Any]) -> None:
        self._shared = shared

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return run_item(row, self._shared)


@lru_cache(maxsize=1)
def _work_of(shared: Any) -> Callable[[Any], Any]:
    import ray

    cv2.setNumThreads(1)  # the other cores have tasks of their own
    work, to_gpu = ray.get(shared)
    if to_gpu:
        to_gpu()
    return work


def _name_of(work: Callable[..., Any]) -> str:
    """For Ray's dashboard."""
    return getattr(work.func if isinstance(work, partial) else work, "__qualname__", type(work).__name__).strip("_")
