"""Whether a run fits its cluster, and how to share the CPUs. Ray itself would wait forever, silently."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from handcore.errors import InputError
from handspan.config.recipe import Train

_DATA_CPUS = 1  # Ray Data needs one whole free CPU
_SMALL_SHARE = 4


@dataclass(frozen=True)
class Placement:
    workers: int
    gpu: bool
    cpus: float  # reserved by each worker
    threads: int  # used by each worker


def private_cpus(train: Train, cores: int, at_once: int = 1) -> int:
    """The logical CPUs that a private Ray must offer for `at_once` such runs, on a machine of `cores`."""
    needed = at_once * train.workers * (train.cpus_per_worker or 1)
    if needed > cores:
        raise InputError(
            f"too few CPUs: {_asked(train, at_once)} needs {needed:g}, and this machine has {cores}. "
            "Lower it, or set RAY_ADDRESS to a larger cluster."
        )
    return max(cores, math.ceil(needed) + _DATA_CPUS)


def place(
    train: Train, nodes: Sequence[Mapping[str, float]], limits: Mapping[str, int] | None = None, at_once: int = 1
) -> Placement:
    """Fits the workers of `at_once` such runs on `nodes`, or within the `limits` of a cluster that grows."""
    workers = train.workers * at_once
    cpus, gpus = ((limits.get(k, 0) if limits else sum(node.get(k, 0) for node in nodes)) for k in ("CPU", "GPU"))
    gpu = train.device == "gpu" or (train.device == "auto" and gpus > 0)
    if gpu and workers > gpus:
        raise InputError(
            f"too few GPUs: {_asked(train, at_once)} needs {workers}, and there are {gpus:g}. "
            "Lower it, or set train.device=cpu."
        )

    def fits(each: float) -> bool:
        if limits:
            return workers * each + _DATA_CPUS <= cpus
        offered = [node.get("CPU", 0) for node in nodes]
        slots = [min(node.get("CPU", 0) // each, node.get("GPU", 0) if gpu else math.inf) for node in nodes]
        # Ray chooses the nodes, and may put on each just enough workers to leave it no whole CPU for data.
        crowding = [max((count - _DATA_CPUS) // each + 1, 0) for count in offered]
        may_starve = sum(crowding) <= workers and all(map(operator.le, crowding, slots))
        return sum(slots) >= workers and not may_starve

    # On CPUs the network reserves three quarters of its share, and decoding gets the rest. A small share has
    # no whole CPU that decoding would keep busy, so there the network's threads use all of it.
    share = 1 if gpu or limits or train.cpus_per_worker else max(int(cpus // workers), 1)
    for each in [train.cpus_per_worker] if train.cpus_per_worker else range(max(share * 3 // 4, 1), 0, -1):
        if fits(each):
            return Placement(train.workers, gpu, each, max(int(each), share if share <= _SMALL_SHARE else 1))
    needed = workers * (train.cpus_per_worker or 1)
    raise InputError(
        f"too few CPUs: {_asked(train, at_once)} needs {needed:g}, each worker's on one node, and Ray Data needs "
        f"{_DATA_CPUS} more, whole, but the cluster has {cpus:g}. Lower it, or "
        + (f"start Ray with --num-cpus {math.ceil(needed) + _DATA_CPUS} or more." if len(nodes) == 1 else "add CPUs.")
    )


def _asked(train: Train, at_once: int) -> str:
    return f"train.workers={train.workers}" + (f" times concurrency={at_once}" if at_once > 1 else "")
