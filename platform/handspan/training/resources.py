"""Whether a run fits its cluster, and how its workers share the CPUs. Ray itself would wait forever, silently."""

from dataclasses import dataclass

from handcore.errors import InputError
from handspan.cluster.sizes import NODE_TYPES_VARIABLE, Capacity
from handspan.config.recipe import Train

_SMALL_SHARE = 4
_CPUS_TO_DRIVE_A_GPU = 2  # for kernel launches, copies and NCCL


@dataclass(frozen=True)
class Placement:
    workers: int
    gpu: bool
    cpus: float  # reserved by each worker, for its threads and its loaders
    threads: int
    loaders: int  # the processes that decode for it, on its node
    simulated: bool = False  # its GPUs are only declared

    def __str__(self) -> str:
        gpu = f"1 {'declared ' * self.simulated}GPU and " if self.gpu else "no GPU and "
        each = "1 worker with" if self.workers == 1 else f"{self.workers} workers, each with"
        return f"{each} {gpu}{self.cpus:g} CPU{'s' * (self.cpus != 1)} ({self.loaders} decoding)"


def place(train: Train, capacity: Capacity, at_once: int = 1) -> Placement:
    """Fits the workers of `at_once` such runs."""
    workers, gpus = train.workers * at_once, capacity.slots(gpus=1)
    asked = f"train.workers={train.workers}" + (f" times concurrency={at_once}" if at_once > 1 else "")
    if train.device == "auto" and not gpus and capacity.growth_unknown:
        raise InputError(
            f"this cluster has no GPU now, and does not tell what it can grow to. Set {NODE_TYPES_VARIABLE}, "
            "or train.device=cpu."
        )
    gpu = train.device == "gpu" or (train.device == "auto" and gpus > 0)
    if gpu and workers > gpus:
        unseen = "" if capacity.rentable else f" If the cluster can grow, as on KubeRay, set {NODE_TYPES_VARIABLE}."
        raise InputError(
            f"too few GPUs: {asked} needs {workers}, and there {'can be' if capacity.rentable else 'are'} {gpus}. "
            f"Lower it, or set train.device=cpu.{unseen}"
        )
    cpus = _gpu_share(train, capacity) if gpu else train.cpus_per_worker or _cpu_share(workers, capacity.today())
    if capacity.slots(cpus, gpu) < workers:
        raise InputError(
            f"too few CPUs: {asked} needs {workers * cpus:g}, each worker's on one node, and the cluster has "
            f"{capacity.slots(cpus=1)}. Lower it or train.cpus_per_worker, or add CPUs (RAY_ADDRESS names a cluster)."
        )
    if gpu:
        return Placement(train.workers, True, cpus, 1, max(int(cpus) - _CPUS_TO_DRIVE_A_GPU, 1), capacity.simulated)
    # A small share has no whole CPU that decoding would keep busy, so there the network's threads use all of it.
    threads = max(int(cpus), 1) if cpus <= _SMALL_SHARE else int(cpus) * 3 // 4
    return Placement(train.workers, False, cpus, threads, max(int(cpus) - threads, 1))


def _gpu_share(train: Train, capacity: Capacity) -> float:
    """The CPUs that come with one GPU, whichever node Ray chooses."""
    share = min(node.get("CPU", 0) / node["GPU"] for node in capacity.nodes if node.get("GPU"))
    return max(share // 1 or 100 * share // 1 / 100 or 1, train.cpus_per_worker or 0)


def _cpu_share(workers: int, capacity: Capacity) -> int:
    most = int(max(node.get("CPU", 0) for node in capacity.nodes))
    return next((cpus for cpus in range(most, 1, -1) if capacity.slots(cpus) >= workers), 1)
