import os
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

import handspan  # noqa: F401  (turns telemetry off before anything imports Ray or MLflow)
from handcore.cards import POSE
from handnets.packaging.folder import Part
from handspan.registry.models import open_model
from helpers import ingest_here
from services import s3_server

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis_settings.load_profile("seeded")

for name in [
    name for name in os.environ if name.startswith(("AWS_", "HANDSPAN_STORAGE", "MLFLOW_TRACKING", "RAY_ADDRESS"))
]:
    del os.environ[name]
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # spinning threads crawl when tests share the cores


def pytest_collection_modifyitems(config, items):
    import torch

    if not torch.cuda.is_available():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A test skips, and says why, when this machine lacks something. CI must lack nothing."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}. With CI set, a skip is a failure."
    return report


@pytest.fixture(autouse=True)
def storage(tmp_path, monkeypatch):
    """Every test has its own empty storage."""
    monkeypatch.setenv("HANDSPAN_STORAGE", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "store"


@pytest.fixture(scope="session")
def real():
    folder = Path(os.environ.get("HANDSPAN_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no real samples in {folder}; set HANDSPAN_TEST_DATA")
    return folder.resolve()


@pytest.fixture
def hands():
    """A small rendered dataset, `hands`, with train and val splits."""
    from handspan.readers import synthetic

    return ingest_here(synthetic.read(64, clip_share=0), synthetic.ORIGIN, "hands")


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    server, environment = s3_server(tmp_path_factory.mktemp("s3"))
    with server.up():
        yield environment


@pytest.fixture
def s3(s3_environment, monkeypatch, tmp_path):
    """Storage on a real S3 server."""
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HANDSPAN_STORAGE", f"s3://hands/{tmp_path.name}")


@pytest.fixture
def cli(capfd):
    """Runs the command in this process. Gives its exit code, stdout and stderr."""
    from handspan.cli import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capfd.readouterr()

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must exit 2 before any cluster starts, with nothing on stdout. Gives its one message."""

    def run(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("ray.init", lambda *_, **__: pytest.fail("a cluster was started"))
            code, out, err = cli(*arguments)
        assert (code, out) == (2, ""), err
        [message] = [line for line in err.splitlines() if line.startswith("error: ")]
        return message

    return run


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """An untrained model whose answers depend on the picture."""
    from handnets.packaging.folder import save_model
    from helpers import tiny_model, trained_on

    folder = tmp_path_factory.mktemp("model")
    save_model({POSE: Part(tiny_model(), trained_on(groups=["synthetic/0/3"]))}, folder)
    return folder


@pytest.fixture(scope="session")
def export_folder(model_folder, tmp_path_factory):
    from handspan.export.folder import export

    folder = tmp_path_factory.mktemp("export")
    export(open_model(str(model_folder)), folder)
    return folder


@pytest.fixture(scope="session")
def photos(real):
    """One real photo from each of four cameras."""
    return sorted((real / "mhp-val").rglob("510_webcam_?.jpg"))
