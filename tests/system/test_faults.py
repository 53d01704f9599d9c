"""A head and two worker nodes, SeaweedFS, and MLflow on PostgreSQL: the whole platform, and its faults."""

import json
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import requests
import yaml

import handspan
from handdata.rendering.scene import Scene
from handspan.env import location
from handspan.readers import synthetic
from handspan.training.record import RunRecord
from helpers import (
    ROOT,
    TINY,
    command,
    descendants,
    encoded,
    ingest_here,
    kill_tree,
    mlflow,
    registered,
    run,
    run_json,
    step_of,
    store,
    tiny_model,
    wait_until,
    write,
)
from services import free_ports, mlflow_server, postgres_server, ray_head, ray_node, running, s3_server

pytestmark = [pytest.mark.cluster, pytest.mark.lab]
PASSWORD = "a-tracking-password"
OUTAGE_S = 30


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

        def export(variables):
            for name, value in variables.items():
                patch.setenv(name, value)

        s3, keys = s3_server(folder())
        export(keys)
        location._s3_filesystem.cache_clear()  # other tests have a bucket of this name, on another server
        stack.callback(location._s3_filesystem.cache_clear)
        postgres, database = postgres_server(folder())
        tracking, port = mlflow_server(folder(), database)
        export({"HANDSPAN_STORAGE": "s3://hands/lab", "MLFLOW_TRACKING_URI": f"http://me:{PASSWORD}@127.0.0.1:{port}"})
        for server in (s3, postgres, tracking):
            stack.enter_context(server.up())
        client = stack.enter_context(ray_head(folder(), cpus=0))
        export(client)
        nodes = []
        for home in (folder(), folder()):  # with no checkout, model cache or temporary files in common
            own = {"TMPDIR": str(home), "HF_HOME": str(home), "HF_HUB_OFFLINE": "1"}
            node = ray_node(home, home, 3, client, [f"--address={client['RAY_ADDRESS']}"], own)
            nodes.append(stack.enter_context(node.up()))
        ingest_here(synthetic.read(160, clip_share=0.4), synthetic.ORIGIN, "hands")
        yield SimpleNamespace(s3=s3, tracking=tracking, nodes=nodes)


@pytest.fixture
def lab(servers, monkeypatch):
    monkeypatch.setenv("HANDSPAN_STORAGE", "s3://hands/lab")
    return servers


def attempt(*arguments, **variables):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, env=os.environ | variables)


def workers_on(node):
    return [pid for pid, name in descendants(node.process).items() if name.startswith("ray::RayTrainWorker")]


def test_doctor_asks_every_node(lab, tmp_path):
    (tmp_path / "mlflow.db").touch()
    done = attempt("doctor", "--json", MLFLOW_TRACKING_URI=f"sqlite:///{tmp_path}/mlflow.db")
    checks = json.loads(done.stdout)["checks"]
    failed = [check for check in checks if not check["ok"]]
    assert (done.returncode, len({check["node"] for check in checks}), len(checks)) == (1, 4, 13)
    assert [(check["check"], "an MLflow server" in check["detail"]) for check in failed] == [("mlflow", True)] * 2


def test_ingest_counts_a_corrupt_picture(lab, tmp_path):
    picture, joints = encoded(Scene(0).render(), "JPEG"), np.linspace((40, 40), (180, 180), 21).tolist()
    for number in range(300):
        write(tmp_path / f"{number}.jpg", picture[:900] if number == 290 else picture)
    lines = [json.dumps({"image": f"{number}.jpg", "joints_px": joints}) for number in range(300)]
    done = run(command("ingest", "table", write(tmp_path / "a.jsonl", "\n".join(lines)), "--name", "own", "--json"))
    assert json.loads(done.stdout)["rows"] == 299
    assert "290.jpg" in done.stderr


def test_one_run_survives_every_fault(lab, tmp_path):
    keys = ["scat-small", *TINY, "data.train=hands", "data.val=hands:train", "run.name=faults", "train.steps=1000"]
    keys += ["train.checkpoint_every=20", "train.validate_every=500", "data.val_rows=16", "train.max_failures=1"]
    log = tmp_path / "log"

    with running(command("train", *keys, "train.workers=2", "train.cpus_per_worker=2"), log) as driver:

        def goes_on():
            then = step_of("faults")
            wait_until(lambda: step_of("faults") > then + 20, driver)

        def lose(kill):
            restarts, before = log.read_text().count("restarted from step"), step_of("faults")
            kill()
            wait_until(lambda: log.read_text().count("restarted from step") > restarts, driver)
            assert int(log.read_text().rpartition("restarted from step")[2].split()[0]) >= before
            goes_on()

        goes_on()
        assert [len(workers_on(node)) for node in lab.nodes] == [1, 1]
        lose(lambda: os.kill(workers_on(lab.nodes[0])[0], signal.SIGKILL))
        lose(lambda: (lab.nodes[1].kill(), lab.nodes[1].start()))

        lab.s3.kill()
        time.sleep(OUTAGE_S)
        lab.s3.start()
        goes_on()
        assert log.read_text().count("restarted from step") == 2

        lab.tracking.kill()
        back_at = time.monotonic() + OUTAGE_S
        goes_on()
        time.sleep(max(back_at - time.monotonic(), 0))
        lab.tracking.start()
        run_id, reached = RunRecord.read(store().storage / "runs/faults").run_id, step_of("faults")
        wait_until(lambda: mlflow().get_metric_history(run_id, "loss/total")[-1].step >= reached, driver)
        kill_tree(driver)

    wait_until(lambda: not any(map(workers_on, lab.nodes)))
    killed_at = step_of("faults")
    second = run(command("train", *keys, "train.workers=1", "--json"))
    result = json.loads(second.stdout)
    assert f"resuming train from step {killed_at}" in second.stderr
    logged = mlflow().get_run(run_id)
    named = mlflow().search_runs([logged.info.experiment_id], "attributes.run_name = 'faults'")
    assert (result["run_id"], len(named), logged.info.status) == (run_id, 1, "FINISHED")
    steps = sorted(point.step for point in mlflow().get_metric_history(run_id, "loss/total"))
    assert set(range(20, reached + 1, 20)) | {1000} <= set(steps)
    assert result["metrics"]["mpjpe_mm"] < result["baseline"]["mpjpe_mm"]
    scored = run_json("evaluate", result["model"], "--data", "hands:train")
    assert scored["mpjpe_mm"] == pytest.approx(result["metrics"]["mpjpe_mm"], abs=0.01)
    shown = [log.read_text(), second.stderr, str(logged.data), str(handspan.load(result["model"]).lineage)]
    for secret in (PASSWORD, os.environ["AWS_SECRET_ACCESS_KEY"], os.environ["RAY_AUTH_TOKEN"]):
        assert secret not in "".join(shown)


def test_a_corrupt_file_is_named_and_registers_nothing(lab):
    dataset = ingest_here(synthetic.read(32), synthetic.ORIGIN, "rotten", "train")
    [group, *_] = dataset.row_groups
    data = bytearray(group.folder.read(group.path))
    data[len(data) // 4] ^= 0xFF
    group.folder.write(group.path, bytes(data))
    done = attempt("train", *TINY, "data.train=rotten", "train.steps=20", "run.register_as=rotten")
    assert done.returncode == 2, done.stderr
    assert group.path in done.stderr
    assert not mlflow().search_model_versions("name = 'rotten'")


def test_an_ablation_outlives_a_nan_loss(lab, tmp_path):
    text = "recipe: scat-plain\nseeds: 1\nvariants: {nan: {train.learning_rate: 1e30}, sound: {}}"
    keys = [*TINY, "data.train=hands", "train.steps=10", "concurrency=2", "train.cpus_per_worker=1"]
    result = run_json("tune", write(tmp_path / "c.yaml", text), *keys)
    assert [trial["status"] for trial in result["trials"]] == ["failed", "finished"]
    assert "diverged" in result["trials"][0]["error"]
    assert "| sound | 1 |" in result["table"]
    [version] = mlflow().search_model_versions("name = 'scat-plain'")
    assert version.run_id == result["trials"][1]["run_id"]


def test_the_serve_config_scales_across_nodes(lab, tmp_path):
    uri, [port] = registered(tiny_model()), free_ports(1)
    mlflow().set_registered_model_alias("hand", "champion", "1")
    config = yaml.safe_load((ROOT / "infra/serve.yaml").read_text())
    config |= {"proxy_location": "HeadOnly"}  # the nodes share their ports
    config["http_options"]["port"] = port
    config["applications"][0]["args"] |= {"model": "models:/hand@champion", "max_replicas": 2, "cpus": 2}
    address = ["--address", os.environ["RAY_API_SERVER_ADDRESS"]]
    run(["serve", "deploy", write(tmp_path / "serve.yaml", yaml.safe_dump(config)), *address])
    picture, url = encoded(Scene(0).render(), "PNG"), f"http://127.0.0.1:{port}"

    def ask(_=None):
        try:
            reply = requests.post(f"{url}/v1/predict", files={"image": picture}, timeout=100)
        except requests.ConnectionError:
            return None
        return reply.ok and reply.json()

    def replicas():
        with ThreadPoolExecutor(24) as pool:
            assert all(pool.map(ask, range(240)))
        return requests.get(f"{url}/metrics", timeout=100).text.count("handspan_model_info{")

    try:
        reply = wait_until(ask)
        [hand] = handspan.load(uri).predict(Scene(0).render())
        np.testing.assert_allclose(reply["hands"][0]["joints_mm"], hand.joints_mm, atol=0.05)
        wait_until(lambda: replicas() == 2)
    finally:
        run(["serve", "shutdown", "--yes", *address])
