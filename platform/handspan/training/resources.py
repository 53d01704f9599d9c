"""Whether a run fits its cluster, and how to share the CPUs. Ray itself would wait forever, silently."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from handcore.errors import InputError
from handspan.config.recipe import Train

_DATA_CPUS = 1  # Ray Data needs one whole free CPU


@dataclass(frozen=True)
class Placement:
    workers: int
    gpu: bool
    cpus: float  # reserved by each worker
    threads: int  # used by each worker; on a small machine it borrows the data tasks' idle time


def private_cpus(train: Train, cores: int) -> int:
    """The logical CPUs that a private Ray must offer for this run, on a machine of `cores`."""
    needed = train.workers * (train.cpus_per_worker or 1)
    if needed > cores:
        raise InputError(
            f"too few CPUs: train.workers={train.workers} needs {needed:g}, and this machine has {cores}. "
            "Lower train.workers, or set RAY_ADDRESS to a larger cluster."
        )
    return max(cores, math.ceil(needed) + _DATA_CPUS)


def place(train: Train, nodes: Sequence[Mapping[str, float]], limits: Mapping[str, int] | None = None) -> Placement:
    """Fits the workers on `nodes`, or within the `limits` of a cluster that grows."""
    cpus, gpus = ((limits.get(k, 0) if limits else sum(node.get(k, 0) for node in nodes)) for k in ("CPU", "GPU"))
    gpu = train.device == "gpu" or (train.device == "auto" and gpus > 0)
    if gpu and train.workers > gpus:
        raise InputError(
            f"too few GPUs: train.workers={train.workers} needs one each, and there are {gpus:g}. "
            "Lower train.workers, or set train.device=cpu."
        )

    def fits(each: float) -> bool:
        slots = sum(min(n.get("CPU", 0) // each, n.get("GPU", 0) if gpu else math.inf) for n in nodes)
        if not limits and slots < train.workers:
            return False
        return train.workers * each + _DATA_CPUS <= cpus

    # On CPUs the network takes three quarters of them, and decoding the rest.
    share = 1 if gpu or limits else max(int(cpus // train.workers), 1)
    options = [train.cpus_per_worker] if train.cpus_per_worker else range(max(share * 3 // 4, 1), 0, -1)
    for each in options:
        if fits(each):
            return Placement(
                train.workers, gpu, each, share if not train.cpus_per_worker and share <= 4 else math.ceil(each)
            )
    each = train.cpus_per_worker or 1
    raise InputError(
        f"too few CPUs: train.workers={train.workers} needs {each:g} each, on one node, and Ray Data "
        f"{_DATA_CPUS} more, but the cluster has {cpus:g}. Lower train.workers, or start Ray with "
        f"--num-cpus {math.ceil(train.workers * each) + _DATA_CPUS} or more."
    )
