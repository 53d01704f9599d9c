"""Everything that leans on Ray's private modules or undocumented habits. It is why Ray is pinned to one minor version.

Ray is imported late, because some of these settings are read on its import.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

Value = TypeVar("Value")

HEAD_NODE = "node:__internal_head__"  # the resource that only the head has
_SCHEDULER_REST_S = 0.25  # a full queue lasts longer, and each turn costs about 8 ms
# Ray takes one checkpoint from the workers each time that it polls them, and only then sees an error.
_TRAIN_SETTINGS = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"}
_WITH_DASHBOARD = {"RAY_TRAIN_ENABLE_STATE_TRACKING": "1"}  # or its Train view is empty
_PRIVATE_SETTINGS = {
    "RAY_enable_metrics_collection": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
_CHATTER = (
    "Reporting training result",
    "exclude_resources",
    "Task MapWorker.* killed by `ray.kill`",  # as a stream is left before its end
    "has constructor arguments in the object store",
    "Found (credentials|endpoint) ",  # boto3's, since Ray Train lowers the root logger's level
)
# Handlers only await, so Serve's extra threads would add nothing but hand-overs.
_SERVE_TUNING = {
    "RAY_SERVE_PROXY_USE_GRPC": "1",
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}


def keep_on_loopback() -> None:
    """On any system, this setting means one node with every port on loopback."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if constants := sys.modules.get("ray._private.ray_constants"):  # Ray was imported earlier, and has read it
        vars(constants)["ENABLE_RAY_CLUSTER"] = False


def skip_chatter() -> None:
    """Keeps out of the driver's log what Ray's own processes say on every run. Ray reads this on import."""
    os.environ.setdefault("RAY_DEDUP_LOGS_SKIP_REGEX", "|".join(_CHATTER))


def tune_serve() -> None:
    """For a private Ray that starts after this, and where the user has not chosen."""
    for name, value in _SERVE_TUNING.items():
        os.environ.setdefault(name, value)


@contextmanager
def bare_node() -> Iterator[None]:
    """For starting a private Ray without the processes that serve a dashboard or an autoscaler.

    Even with no dashboard, its process starts and asks three cloud metadata services where it runs. The others only
    slow the start, and then take CPU time from training.
    """
    from unittest.mock import patch

    from ray._private import node, utils

    for name, value in _PRIVATE_SETTINGS.items():
        os.environ.setdefault(name, value)
    with (
        patch.object(node.Node, "start_api_server"),
        patch.object(node.Node, "start_monitor"),
        patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()),
    ):
        yield


def submitted_job(part: str) -> dict[str, Any]:
    """The `runtime_env` or `metadata` of the submitted job that this process drives, if any."""
    return json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get(part) or {}


def autoscaling_config(gcs_port: str) -> dict[str, Any] | None:
    """On the head: the config of this cluster's autoscaler. Empty if it has none, and None if that runs elsewhere.

    Ray never stores it in the cluster, so it is found from the command line of the autoscaler's process.
    """
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        flags = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
        if flags.get("--gcs-address", "").endswith(f":{gcs_port}") and "--autoscaling-config" in flags:
            return yaml.safe_load(Path(flags["--autoscaling-config"]).expanduser().read_bytes()) or {}
        if {"--head", "--no-monitor"} <= flags.keys() and flags.get("--port", "6379") == gcs_port:
            return None  # as KubeRay starts a head whose autoscaler has its own container
    return {}


def once_per_job(key: str, compute: Callable[[], Value]) -> Value:
    """What `compute` gave when any process of this job first asked."""
    import ray
    from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

    name = f"handspan/{ray.get_runtime_context().get_job_id()}/{key}"
    if (stored := _internal_kv_get(name)) is None:
        _internal_kv_put(name, stored := pickle.dumps(compute()))
    return pickle.loads(stored)


def awaits_resources() -> bool:
    """Whether Ray has yet to find room for one of this job's worker groups."""
    import ray

    job = ray.get_runtime_context().get_job_id()
    groups = ray.util.placement_group_table()
    return any(key.endswith(job) and group["state"] in ("PENDING", "RESCHEDULING") for key, group in groups.items())


def trainer(loop: Callable[[], None], backend: str | None, **options: Any) -> Any:
    """A `TorchTrainer`. A lone worker needs no process group, and without one Ray's controller never imports torch."""
    from ray._private.worker import get_dashboard_url
    from ray.train.v2._internal.callbacks import DatasetsCallback
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback as Cleaner
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    dashboard = bool(get_dashboard_url())
    for name, value in (_TRAIN_SETTINGS | (_WITH_DASHBOARD if dashboard else {})).items():
        os.environ.setdefault(name, value)
    if backend:
        from ray.train.torch import TorchConfig, TorchTrainer

        made: Any = TorchTrainer(loop, torch_config=TorchConfig(backend=backend), **options)
    else:
        made = DataParallelTrainer(loop, **options)
    # Without a dashboard to ask, the cleaner only complains, every second.
    kept = [one for one in made._create_default_callbacks() if dashboard or type(one) is not Cleaner]
    made._create_default_callbacks = lambda: kept
    # Each worker runs its own dataset, so the process that would hand out shards need not start.
    [datasets] = [one for one in kept if type(one) is DatasetsCallback]
    vars(datasets)["before_init_train_context"] = lambda workers: {"dataset_shard_provider": [None] * len(workers)}
    return made


def start_services() -> None:
    """Starts, side by side, the actors that Ray Train and Ray Data would each start and wait for in turn."""
    from ray.data._internal.cluster_autoscaler import get_or_create_autoscaling_coordinator
    from ray.data._internal.execution.node_trackers import get_or_create_actor_location_tracker
    from ray.data._internal.stats import get_or_create_stats_actor

    get_or_create_autoscaling_coordinator()
    get_or_create_stats_actor()
    get_or_create_actor_location_tracker()


def bound_in_flight(context: Any, first: int, last: int) -> None:
    """For the `DataContext` of a dataset with two operators, of which the first makes many blocks from each.

    The last operator stays at most `last` blocks ahead of the consumer. The first runs at most `first` tasks, and
    starts one only when what it has made runs low. Ray's own policies count bytes against the whole cluster's object
    store, and in order-preserving datasets can leave only two tasks running.

    With no task to wait for, Ray's scheduler polls in a tight loop that takes a whole core, so then it sleeps.
    """
    from ray.data._internal.execution import backpressure_policy as policies

    class Bounded(policies.BackpressurePolicy):
        def can_add_input(self, op: Any) -> bool:
            waiting = self._topology[op].total_enqueued_output_blocks()
            if not op.output_dependencies:
                return op.num_active_tasks() + waiting < last
            each = op.metrics.average_num_outputs_per_task or 1
            return op.num_active_tasks() < first and op.num_active_tasks() * each + waiting < max(first * each, last)

        def max_task_output_bytes_to_read(self, op: Any) -> None:
            if not op.input_dependencies and not any(one.get_active_tasks() for one in self._topology):
                time.sleep(_SCHEDULER_REST_S)

    context.set_config(policies.ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, [Bounded])
    context._max_num_blocks_in_streaming_gen_buffer = None  # or a task would hand over only two blocks in a turn
    context.execution_no_progress_timeout_s = -1  # the worker may validate for any length of time


def bind_replica_to_node() -> None:
    """Keeps a Serve replica's internal gRPC port on its node's own address, which for a private Ray is loopback.

    Ray Serve opens that port on every interface, just after the replica's constructor, and has no setting for it.
    """
    import ray
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    vars(replica)["add_port_to_grpc_server"] = lambda server, _: add_port_to_grpc_server(server, address)
