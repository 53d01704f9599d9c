"""A cluster with no workers, on Ray's own autoscaler and its fake provider. The workers' GPUs are only declared."""

import json
import os
import re
import subprocess
from contextlib import suppress

import psutil
import pytest
import requests

from handspan.readers import synthetic
from helpers import TINY, command, ingest_here, run, step_of, wait_until, write
from services import ray_head, running

pytestmark = [pytest.mark.cluster, pytest.mark.lab]
GPU_NODES = {"gpu": {"resources": {"CPU": 3, "GPU": 1, "object_store_memory": 300_000_000}, "max_workers": 3}}


@pytest.fixture
def cluster(s3, tmp_path):
    with ray_head(tmp_path, 4, GPU_NODES) as client:
        yield client


def dashboard(client, path):
    headers = {"Authorization": f"Bearer {client['RAY_AUTH_TOKEN']}"}
    return requests.get(client["RAY_API_SERVER_ADDRESS"] + path, headers=headers, timeout=100).json()


def gpu_nodes(client):
    nodes = dashboard(client, "/api/v0/nodes")["data"]["result"]["result"]
    return {node["node_id"] for node in nodes if node["state"] == "ALIVE" and node["resources_total"].get("GPU")}


def preempt(node_id):
    [raylet] = [
        one for one in psutil.process_iter(["cmdline"]) if f"--node_id={node_id}" in (one.info["cmdline"] or ())
    ]
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_workers_come_one_is_preempted_between_stages_and_they_go(cluster, tmp_path):
    ingest_here(synthetic.read(96, clip_share=0), synthetic.ORIGIN, "hands")
    environment, log = os.environ | cluster, tmp_path / "train.log"
    recipe = write(tmp_path / "two.yaml", "extends: demo\nstages: {first: {}, second: {}}")
    keys = [*(key for key in TINY if "device" not in key), "data.train=hands", "train.steps=20", "run.name=grown"]

    crowded = subprocess.run(
        command("train", *keys, "train.workers=4"), capture_output=True, text=True, env=environment
    )
    assert (crowded.returncode, "needs 4, and there can be 3" in crowded.stderr) == (2, True), crowded.stderr
    assert not gpu_nodes(cluster)

    with running(command("train", recipe, *keys, "train.workers=2", "--json"), log, env=environment) as driver:
        wait_until(lambda: "second: asking for" in log.read_text(), driver)
        first, lost = step_of("grown", "first"), min(before := gpu_nodes(cluster))
        preempt(lost)
        assert (first, len(before), step_of("grown", "second")) == (20, 2, 0)
        wait_until(lambda: "second: workers placed" in log.read_text(), driver)
        wait_until(lambda: len(gpu_nodes(cluster) - {lost}) == 2, driver)
        assert driver.wait(600) == 0, log.read_text()
    text = log.read_text()
    assert re.findall(r"(\w+): asking for 2 workers, each with 1 declared GPU and 3 CPUs", text) == ["first", "second"]
    assert "waiting for 2 GPUs" in text
    assert json.loads(text.splitlines()[-1])["model"] == "models:/two/1"

    runs = dashboard(cluster, "/api/train/v2/runs/v1")["train_runs"]
    assert [(one["name"], one["status"]) for one in runs] == [("grown", "FINISHED")] * 2
    actors = dashboard(cluster, "/api/v0/actors?limit=1000")["data"]["result"]["result"]
    trained, decoded = (
        {actor["node_id"] for actor in actors if kind in actor["class_name"] and actor["pid"]}
        for kind in ("RayTrainWorker", "CropAndAugment")
    )
    assert len(decoded) == 3
    assert decoded <= trained
    wait_until(lambda: not gpu_nodes(cluster))

    # Work on CPUs rents no GPU. `doctor --gpu` rents one, and finds that it is not real.
    run(command("evaluate", "models:/two/1", "--data", "hands:train"), env=environment)
    assert not gpu_nodes(cluster)
    done = subprocess.run(command("doctor", "--gpu", "--json"), capture_output=True, text=True, env=environment)
    checks = json.loads(done.stdout)["checks"]
    assert checks[0]["detail"] == "4 CPUs and 0 GPUs, and may grow to 13 CPUs and 3 GPUs"
    assert ["torch can use none" in check["detail"] for check in checks if check["check"] == "gpus"] == [False, True]
