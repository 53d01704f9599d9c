"""Everything that leans on Ray's private modules or undocumented habits. It is why Ray is pinned to one minor version.

Ray is imported late, because some of these settings are read on its import.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HEAD_NODE = "node:__internal_head__"  # the resource that only the head has
_SCHEDULER_TURN_S = 0.1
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


def tune_serve() -> None:
    """For a private Ray that starts after this, and where the user has not chosen."""
    for name, value in _SERVE_TUNING.items():
        os.environ.setdefault(name, value)


@contextmanager
def without_cloud_probes(home: Path) -> Iterator[str]:
    """For starting Ray. Gives the real home, which workers need for their AWS credentials.

    Ray's dashboard process asks three cloud metadata services where it runs, unless it finds this file in its home.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        yield real_home
    finally:
        os.environ["HOME"] = real_home


def job_runtime_env() -> dict[str, Any]:
    """That of the submitted job that this process drives, if any."""
    return json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}


def autoscaling_limits() -> dict[str, int] | None:
    """The most that the cluster can grow to, or None if it does not grow."""
    from ray._private.state import state

    return state.get_max_resources_from_cluster_config()


def pace_scheduler(context: Any) -> None:
    """Keeps the scheduler of a Ray `DataContext` from spinning while the stream is ahead of training.

    With nothing to wait for, it polls in a tight loop. That takes a whole core, which on a small machine cuts
    training to a third of its speed. A backpressure policy is the one hook that it calls on every turn.
    """
    from ray.data._internal.execution import backpressure_policy as policies

    class Paced(policies.BackpressurePolicy):
        _next_turn = 0.0

        def max_task_output_bytes_to_read(self, op: Any) -> None:
            if not op.input_dependencies:  # the first operator, so once a turn
                time.sleep(max(self._next_turn - time.monotonic(), 0))
                self._next_turn = time.monotonic() + _SCHEDULER_TURN_S

    enabled = [*policies.ENABLED_BACKPRESSURE_POLICIES, Paced]
    context.set_config(policies.ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, enabled)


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
