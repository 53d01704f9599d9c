import json
from dataclasses import replace

import pytest
from pyarrow.fs import FileSelector

from handspan.cli.diagnostics import _versions, _Visit
from handspan.env.location import Location
from handspan.env.settings import Settings
from services import free_ports


def failures(visit):
    return {finding.check: finding.detail for finding in visit.findings() if not finding.ok}


@pytest.fixture(autouse=True)
def restored(monkeypatch):
    for name in ("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT"):
        monkeypatch.setenv(name, "1")


def test_a_sound_machine_passes_and_keeps_no_probe(cli, s3):
    code, out, _ = cli("doctor", "--json")
    assert (code, [check["check"] for check in json.loads(out)["checks"]]) == (
        0,
        ["storage", "mlflow", "gpus", "versions"],
    )
    storage = Settings.from_environment().storage
    assert not storage.filesystem.get_file_info(FileSelector(storage.path, allow_not_found=True))


def test_every_failure_is_listed_with_its_mend_and_no_secret(cli, s3, monkeypatch):
    [port] = free_ports(1)
    monkeypatch.setenv("HANDSPAN_STORAGE", "s3://no-such-bucket/x")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:sesame@127.0.0.1:{port}")
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
    code, out, error = cli("doctor")
    assert code == 1, out + error
    assert out.count("FAILED") == 3
    assert "sesame" not in out + error
    assert all(mend in out for mend in ("Create it", "Start the server", "unset it"))


def test_a_node_unlike_the_driver(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    visit = _Visit(Settings.from_environment(), Location(str(tmp_path / "elsewhere")), _versions() | {"torch": "1.0"})
    found = failures(replace(visit, is_driver=False, gpus=1))
    mends = {"storage": "every node mounts", "mlflow": "MLflow server", "gpus": "--num-gpus 0", "versions": "not 1.0"}
    assert {check: mend for check, mend in mends.items() if mend in found[check]} == mends


def test_a_gpu_that_torch_has_no_kernels_for_fails(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    visit = _Visit(Settings.from_environment(), None, _versions())
    for name, value in {
        "is_available": True,
        "device_count": 1,
        "get_device_name": "V100",
        "get_arch_list": [],
    }.items():
        monkeypatch.setattr(f"torch.cuda.{name}", lambda *_, value=value: value)
    monkeypatch.setattr("torch.ones", no_kernel)
    assert "the V100 cannot run a convolution (CUDA error: no kernel image" in failures(visit)["gpus"]
