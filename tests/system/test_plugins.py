"""An outside package, from its installation to a served answer."""

import getpass
import json
import os
import sys

import numpy as np
import pytest
import requests

import handspan
import trees
from handspan.media.photos import decode_photo
from helpers import ROOT, command, mlflow, run, wait_until
from services import free_ports, ray_head, running

EXAMPLE = ROOT / "examples/plugin"


@pytest.mark.cluster
def test_an_installed_package_is_read_trained_on_two_workers_and_served(tmp_path):
    site, takes, [port] = tmp_path / "site", trees.recordings(tmp_path / "takes"), free_ports(1)
    run([sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site, EXAMPLE])
    installed = {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(site)]))}
    run(command("ingest", "npz", takes, "--name", "mine"), env=os.environ | installed)
    photo = takes / "take0/0.jpg"

    with ray_head(tmp_path, 4) as client:  # whose own Python lacks the package
        options = {"env": os.environ | client | installed}
        keys = ["data.train=mine", "train.steps=4", "train.batch_size=4", "train.workers=2", "train.device=cpu"]
        result = json.loads(run(command("train", EXAMPLE / "tiny.yaml", *keys, "--json"), **options).stdout)
        with running(
            command("serve", result["model"], "--port", port, "--cpus", 1), tmp_path / "log", **options
        ) as server:
            wait_until(lambda: "serving models:" in (tmp_path / "log").read_text(), server)
            form = {"files": {"image": photo.read_bytes()}, "data": {"box": "60,60,160,160", "side": "right"}}
            reply = requests.post(f"http://127.0.0.1:{port}/v1/predict", **form, timeout=100).json()

    [hand] = handspan.load(result["model"]).predict(
        decode_photo(photo.read_bytes()), box=(60, 60, 160, 160), side="right"
    )
    np.testing.assert_allclose(reply["hands"][0]["joints_mm"], hand.joints_mm, atol=0.1)
    with pytest.raises(handspan.InputError, match="provided by the package 'handspan-tiny', version 1"):
        handspan.load(result["model"], runtime="torch")

    logged = mlflow().get_run(result["run_id"])
    assert (logged.data.params["train.workers"], logged.info.user_id) == ("2", getpass.getuser())
    assert "ray.job_id" in logged.data.tags
    assert 0 < logged.data.metrics["system/system_memory_usage_percentage"] < 100
    inputs = {one.dataset.name: one.tags[0].value for one in logged.inputs.dataset_inputs}
    assert inputs == {"mine@1:train": "training", "mine@1:val": "validation"}
