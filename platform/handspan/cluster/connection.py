"""Joining a Ray cluster, or starting a private one that stays on loopback and contacts nothing outside."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from handcore.errors import InputError
from handnets import plugins
from handspan.cluster import ray_internals
from handspan.cluster.sizes import Capacity
from handspan.env import release
from handspan.env.console import say
from handspan.env.settings import RaySettings, Settings, redacted

# On a small machine Ray's own choice, 30% of the memory, would only let queues grow.
_OBJECT_STORE_BYTES_PER_CORE, _SMALL_MACHINE_CORES = 256 * 2**20, 8
# Ray keeps the first token that a process reads, so every private Ray of this process gets the same one.
_PRIVATE_TOKEN = secrets.token_hex(32)


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def connected(
    settings: Settings | RaySettings, *, workers_print: bool = False, meanwhile: Callable[[], object] | None = None
) -> Iterator[None]:
    """Ray, for the length of the block. Unless `workers_print`, their output stays in Ray's session folder.

    `meanwhile` runs in a thread while a private Ray starts, if one does. It only prepares, so its errors are dropped.
    """
    address = _reachable(settings.ray_address) if settings.ray_address else None
    if address is None:
        ray_internals.keep_on_loopback()
    ray_internals.skip_chatter()
    import ray

    if ray.is_initialized():
        configure_data()
        yield
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    logs = {"logging_level": logging.WARNING, "log_to_driver": workers_print}
    try:
        if address:
            _join(address, logs)
        else:
            with ThreadPoolExecutor(1) as thread:
                if meanwhile:
                    thread.submit(meanwhile)
                _start_private(logs)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler skips our cleaning up
        configure_data()
        yield
    finally:
        ray.shutdown()


def capacity() -> Capacity:
    """As it was when this job first asked, so that a lost node cannot move a run from GPUs to CPUs."""
    import ray

    def look() -> Capacity:
        living = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        living.sort(key=lambda node: ray_internals.HEAD_NODE not in node)
        port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
        if ray_internals.HEAD_NODE in local_resources():
            return Capacity.of(living, ray_internals.autoscaling_config(port))
        on_head = ray.remote(num_cpus=0, resources={ray_internals.HEAD_NODE: 0.001})(ray_internals.autoscaling_config)
        return Capacity.of(living, ray.get(on_head.remote(port)))

    return ray_internals.once_per_job("capacity", look)


def waiting_for(cpus: float, gpus: float) -> str:
    """A line for the user."""
    import ray

    wanted = {name: count for name, count in (("GPU", gpus), ("CPU", cpus)) if count}
    free, total = ray.available_resources(), ray.cluster_resources()
    amounts = [
        f"{n:g} {key}{'s' * (n != 1)} ({free.get(key, 0):g} of {total.get(key, 0):g} free)" for key, n in wanted.items()
    ]
    until = "the autoscaler starts nodes" if capacity().rentable else "other jobs end or lost nodes return"
    return f"waiting for {' and '.join(amounts)} until {until}; see `ray status`"


def local_resources() -> dict[str, float]:
    """Those of the caller's node."""
    import ray

    here = ray.get_runtime_context().get_node_id()
    return next(node["Resources"] for node in ray.nodes() if node["NodeID"] == here)


def on_node(node_id: str) -> dict[str, str]:
    """A label selector."""
    return {"ray.io/node-id": node_id}


def this_node() -> dict[str, str]:
    """A label selector for the caller's node."""
    import ray

    return on_node(ray.get_runtime_context().get_node_id())


def cause_of(error: Exception) -> Exception:
    """The worker's own error, if Ray has wrapped one."""
    return getattr(error, "cause", error)


def require_shared_storage(settings: Settings) -> None:
    if len(capacity().nodes) <= 1:
        return
    if settings.tracking_file:
        say("note: the other nodes cannot see this node's registry. Set MLFLOW_TRACKING_URI to an MLflow server.")
    if not settings.storage.remote:
        import ray

        marker = settings.storage / f".probe-{secrets.token_hex(4)}"
        marker.write("probe", b"")
        try:
            look = ray.remote(num_cpus=0)(lambda: marker.read("probe") is not None)
            alive = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
            seen = ray.get([look.options(label_selector=on_node(id_)).remote() for id_ in alive])
        finally:
            marker.delete()
        if not all(seen) or len(seen) == 1:
            raise InputError(
                f"HANDSPAN_STORAGE={settings.storage} is a folder on one machine, and this cluster has several "
                "nodes. Use s3://bucket/prefix or a folder that every node mounts, and an MLflow server."
            )


def _reachable(address: Any) -> str:
    """The address to give Ray, which itself would retry a dead one for minutes."""
    if address == "auto":
        return "auto"
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.scheme in ("http", "https") and parts.hostname in ("127.0.0.1", "localhost"):
        return "auto"  # set for `ray job submit`, on the head itself
    try:
        if parts.scheme:
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port or 6379), timeout=4).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"RAY_ADDRESS={redacted(address)} cannot be joined: {error}. On a node of the cluster give the "
            "head's HOST:6379; from elsewhere use `ray job submit`; unset it to run on this machine."
        ) from None
    return str(address)


def _join(address: str, logs: dict[str, Any]) -> None:
    import ray

    # Workers must run the driver's code, not whichever copy is installed on their node.
    outside, variables = plugins.for_workers()
    code = {"py_modules": [str(place) for place in (*release.package_folders(), *outside)]}
    try:
        ray.init(
            address=address,
            runtime_env={"env_vars": variables}
            | ({} if "py_modules" in ray_internals.submitted_job("runtime_env") else code),
            **logs,
        )
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"RAY_ADDRESS={address} cannot be joined: {error}") from None


def _start_private(logs: dict[str, Any]) -> None:
    import ray

    os.environ.setdefault("RAY_AUTH_TOKEN", _PRIVATE_TOKEN)
    cores = local_cores()
    with ray_internals.bare_node():
        ray.init(
            address="local",
            num_cpus=cores,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES_PER_CORE * max(cores, 4) if cores <= _SMALL_MACHINE_CORES else None,
            **logs,
        )


def configure_data(context: Any = None) -> None:
    import ray.data

    context = context or ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    context.raise_original_map_exception = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # its errors come as exceptions too
