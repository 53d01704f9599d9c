"""The ordered map, and the parts of Ray that are private. These fail first when Ray changes."""

import inspect
import os
from functools import partial
from types import SimpleNamespace

import pytest

from handcore.errors import InputError
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.env.settings import RaySettings


@pytest.mark.cluster
def test_a_map_keeps_its_order_sends_its_work_once_and_passes_errors_on(monkeypatch):
    def work(seen, item):
        if item == "bad":
            raise InputError("this item is bad")
        seen.append(item)
        return item, os.getpid(), len(seen)

    items = [{"number": number} for number in range(24)]
    with cluster.connected(RaySettings(None)):
        import ray

        results = list(cluster.ordered_map(partial(work, []), items, on_this_node=True))
        with pytest.raises(InputError, match="this item is bad"):
            list(cluster.ordered_map(partial(work, []), ["good", "bad"]))
        assert cluster.autoscaling_limits() is None
        assert ray_internals.HEAD_NODE in ray.cluster_resources()
        assert ray.util.get_node_ip_address() == "127.0.0.1"

        pauses, dataset = [], ray.data.range(4)
        ray_internals.pace_scheduler(dataset.context)
        monkeypatch.setattr(ray_internals, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: 0))
        assert len(dataset.map(lambda row: row).take_all()) == 4
    assert [item for item, _, _ in results] == items
    assert os.getpid() not in {pid for _, pid, _ in results}
    assert max(count for _, _, count in results) > 1
    assert pauses


def test_ray_still_has_what_is_planted_or_replaced():
    from ray._private import runtime_env
    from ray.dashboard.modules.usage_stats import usage_stats_head
    from ray.serve._private import constants, replica

    assert "ray_bootstrap_config.yaml" in inspect.getsource(usage_stats_head)
    assert "add_port_to_grpc_server(" in inspect.getsource(replica)
    assert runtime_env.constants.RAY_JOB_CONFIG_JSON_ENV_VAR == "RAY_JOB_CONFIG_JSON_ENV_VAR"
    assert not [name for name in ray_internals._SERVE_TUNING if not hasattr(constants, name)]
