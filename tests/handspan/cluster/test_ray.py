"""The ordered map, and the parts of Ray that are private. These fail first when Ray changes."""

import inspect
import os
import sys
import time
import uuid
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from handcore.crop import CropSettings
from handcore.errors import InputError
from handdata.batches import Augmentation
from handnets.pose.batches import Crops
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.env.settings import RaySettings
from handspan.training.stream import BatchStream
from helpers import descendants, run, wait_until
from services import running


@pytest.fixture(scope="module")
def ray():
    """A private Ray that declares a GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
        with cluster.connected(RaySettings(None)):
            import ray

            ray_internals.start_services()
            yield ray


@pytest.mark.cluster
def test_a_private_ray_is_on_loopback_and_has_no_process_that_probes_the_cloud(ray):
    started = " ".join(descendants(SimpleNamespace(pid=os.getpid())).values())
    assert "raylet" in started
    assert "dashboard/dashboard.py" not in started
    assert "--minimal" in started
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    assert ray_internals.HEAD_NODE in ray.cluster_resources()
    assert not cluster.capacity().rentable
    assert [ray_internals.once_per_job("answer", lambda value=value: value) for value in (1, 2)] == [1, 1]


@pytest.mark.cluster
def test_a_group_that_does_not_fit_is_seen_to_wait(ray):
    assert not ray_internals.awaits_resources()
    group = ray.util.placement_group([{"GPU": 1}] * 2)
    wait_until(ray_internals.awaits_resources, seconds=30)
    ray.util.remove_placement_group(group)
    assert "waiting for 2 GPUs (1 of 1 free)" in cluster.waiting_for(0, 2)


@pytest.mark.cluster
def test_a_map_keeps_its_order_sends_its_work_once_and_passes_errors_on(ray):
    def work(seen, item):
        if item == "bad":
            raise InputError("this item is bad")
        seen.append(item)
        return item, os.getpid(), len(seen)

    items = [{"number": number} for number in range(24)]
    results = list(cluster.ordered_map(partial(work, []), items, on_this_node=True))
    with pytest.raises(InputError, match="this item is bad"):
        list(cluster.ordered_map(partial(work, []), ["good", "bad"]))
    assert [item for item, _, _ in results] == items
    assert os.getpid() not in {pid for _, pid, _ in results}
    assert max(count for _, _, count in results) > 1


@pytest.mark.cluster
def test_work_on_gpus_stays_in_a_few_processes_that_each_move_it_once(ray):
    def work(moves, item):
        return item, os.getpid(), tuple(moves), len(ray.get_gpu_ids())

    moves = []
    assert [cluster.uses_gpus(device) for device in ("cuda", "cpu", "auto")] == [True, False, True]
    results = list(cluster.ordered_map(partial(work, moves), range(40), to_gpu=lambda: moves.append("moved")))
    items, pids, moved, gpus = zip(*results, strict=True)
    assert (items, set(moved), set(gpus)) == (tuple(range(40)), {("moved",)}, {1})
    assert len(set(pids)) <= 4


@pytest.mark.cluster
def test_the_stream_gives_the_plans_batches_and_keeps_only_a_few_ahead(ray, hands, tmp_path, monkeypatch):
    from handspan.training.ray_stream import batches_on_ray

    class Noted(Crops):
        row_bytes = 2**30  # so that a task is one step

        def __call__(self, *arguments):
            (tmp_path / uuid.uuid4().hex).with_suffix(".made").touch()
            return Crops.__call__(self, *arguments)

    def nap(seconds):
        naps.append(seconds)
        time.sleep(seconds)

    plain = BatchStream.of(
        [hands.row_groups], [1], Crops(CropSettings(32, 1.5), Augmentation()), steps=45, batch_size=4, seed=0
    )
    plain, naps = replace(plain, plan=replace(plain.plan, window_steps=16)), []
    monkeypatch.setattr(ray_internals, "time", SimpleNamespace(sleep=nap))
    noted = replace(plain, make=Noted(CropSettings(32, 1.5), Augmentation()))
    batches = batches_on_ray(noted, 5, plain.columns(1, 2), 2, "test")
    first, before = next(batches), len(naps)
    wait_until(lambda: len(naps) > before + 10, seconds=60)  # the scheduler has nothing left to do, and rests
    assert 6 <= len(list(tmp_path.glob("*.made"))) <= 14
    for there, here in zip([first, *batches], plain.batches(5, plain.columns(1, 2)), strict=True):
        assert there.keys() == here.keys()
        for key, array in here.items():
            np.testing.assert_array_equal(there[key], array, strict=True)


def test_ray_still_has_what_is_planted_or_replaced():
    from ray._private import runtime_env, services
    from ray.serve._private import constants, replica
    from ray.train import constants as train
    from ray.train.v2._internal import constants as train_v2

    known = inspect.getsource(train) + inspect.getsource(train_v2)
    settings = ray_internals._TRAIN_SETTINGS | ray_internals._WITH_DASHBOARD | ray_internals._PRIVATE_SETTINGS
    assert not [name for name in settings if name.startswith("RAY_TRAIN") and f'"{name}"' not in known]
    assert all(
        flag in inspect.getsource(services.start_monitor) for flag in ("--autoscaling-config=", "--gcs-address=")
    )
    assert "add_port_to_grpc_server(" in inspect.getsource(replica)
    assert runtime_env.constants.RAY_JOB_CONFIG_JSON_ENV_VAR == "RAY_JOB_CONFIG_JSON_ENV_VAR"
    assert not [name for name in ray_internals._SERVE_TUNING if not hasattr(constants, name)]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (["--gcs-address=10.0.0.1:7", "--autoscaling-config=~/cluster.yaml"], {"max_workers": 3}),
        (["--gcs-address=10.0.0.1:77", "--autoscaling-config=~/cluster.yaml"], {}),
        (["start", "--head", "--port=7", "--no-monitor", "--block"], None),
    ],
)
def test_the_autoscalers_config_is_found_from_its_process(tmp_path, monkeypatch, words, found):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "cluster.yaml").write_text("max_workers: 3")
    with running([sys.executable, "-c", "import time; time.sleep(60)", *words], tmp_path / "log"):
        assert ray_internals.autoscaling_config("7") == found


def test_ray_keeps_to_loopback_even_if_it_was_imported_first():
    code = "import handspan, ray; from handspan.cluster import ray_internals; ray_internals.keep_on_loopback(); "
    code += "print(ray._private.services.get_node_ip_address())"
    environment = {name: value for name, value in os.environ.items() if "OSX_CLUSTER" not in name}
    assert run([sys.executable, "-c", code], env=environment).stdout.strip() == "127.0.0.1"
