"""Stores that are moved or copied. tests/formats has those of earlier releases, and resumes their runs."""

import shutil
from pathlib import Path

import pytest
from mlflow.artifacts import download_artifacts
from pyarrow import fs

import handspan
from handcore.lineage import Lineage, TrainingRun
from handspan.env.settings import Settings
from handspan.registry.runs import RunLog
from helpers import mlflow, registered, store, tiny_model

CHAMPION = "models:/hand@champion"


@pytest.fixture
def use(monkeypatch):
    return lambda storage: monkeypatch.setenv("HANDSPAN_STORAGE", str(storage))


def crown():
    registered(tiny_model(), Lineage((TrainingRun("first"),)))
    mlflow().set_registered_model_alias("hand", "champion", "1")


def champion():
    return handspan.load(CHAMPION).lineage.runs[0].run_id


def spoil(storage):
    [weights] = storage.rglob("pose.safetensors")
    weights.write_bytes(b"")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def mlflow_finds_the_champion(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", Settings.from_environment().tracking_uri)
        return Path(download_artifacts(CHAMPION, dst_path=str(folder)), "MLmodel").exists()


def test_a_copy_uses_its_own_files_and_leaves_the_original_alone(storage, tmp_path, use):
    crown()
    copy = shutil.copytree(storage, tmp_path / "store 2")
    spoil(storage)
    original = contents(storage)

    use(copy)
    assert champion() == "first"
    assert registered(tiny_model()) == "models:/hand/2"
    versions, client = mlflow().search_model_versions(), mlflow()
    places = [version.source for version in versions] + [client.get_run(v.run_id).info.artifact_uri for v in versions]
    assert [place for place in places if not place.startswith(copy.as_uri())] == []
    assert {experiment.name for experiment in client.search_experiments()} == {"Default", "handspan"}
    assert contents(storage) == original


@pytest.mark.parametrize("outside", [False, True], ids=["own database", "database elsewhere"])
def test_mlflow_follows_a_store_through_two_moves(storage, tmp_path, use, monkeypatch, outside):
    if outside:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/registry.db")
    crown()
    for name in ("second", "third"):
        use(storage := storage.rename(tmp_path / name))
        assert champion() == "first"
        assert mlflow_finds_the_champion(tmp_path / f"from-{name}")


def test_a_read_only_copy_uses_its_own_files(storage, tmp_path, use):
    crown()
    copy = shutil.copytree(storage, tmp_path / "copy")
    spoil(storage)
    with (copy / "mlflow/mlflow.db").open("r+b") as database:
        # Permissions do not stop root, but SQLite never writes to a file whose header has a later write version.
        database.seek(18)
        database.write(b"\x03")
    before = contents(copy)

    use(copy)
    assert champion() == "first"
    assert contents(copy) == before


def test_copies_that_share_a_registry_each_keep_to_their_own_files(storage, tmp_path, use, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared.db")
    crown()
    half = RunLog.start(mlflow(), Settings.from_environment(), "half", {"handspan.datasets": "hands@1"})
    half.log_config({"seed": 3})
    half.log(8, {"loss/total": 1.0})
    copy = shutil.copytree(storage, tmp_path / "copy")
    spoil(storage)
    original = contents(storage)

    use(copy)
    assert champion() == "first"
    resumed, again = (RunLog.reopen(mlflow(), Settings.from_environment(), half.run_id) for _ in range(2))
    resumed.log_file("note.txt", b"")
    assert half.run_id != resumed.run_id == again.run_id
    run = mlflow().get_run(resumed.run_id)
    assert (run.info.run_name, run.data.params, resumed.last_step("loss/total")) == ("half", {"seed": "3"}, 8)
    assert len(list(copy.rglob("note.txt"))) == 1
    assert contents(storage) == original
    assert mlflow().get_model_version("hand", "1").source.startswith(storage.as_uri())


def test_a_store_does_not_take_the_models_of_another_that_uses_its_database(storage, tmp_path, use, monkeypatch):
    crown()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Settings.from_environment().tracking_uri)
    use(tmp_path / "guest")
    guest = registered(tiny_model(), Lineage((TrainingRun("guest"),)))

    use(storage)
    assert handspan.load(guest).lineage.runs[0].run_id == "guest"


def test_a_store_moves_to_s3_within_it_and_back(s3, storage, tmp_path, use):
    bucket = store().storage

    def move_to(target):
        source = store().storage
        use(target)
        target = store().storage
        target.filesystem.create_dir(target.path)
        fs.copy_files(source.path, target.path, source.filesystem, target.filesystem)
        source.delete()

    use(storage)
    crown()
    for number, target in enumerate([bucket / "a", bucket / "b"], 2):
        move_to(target)
        assert champion() == "first"
        assert registered(tiny_model()) == f"models:/hand/{number}"
    move_to(tmp_path / "back")
    assert handspan.load("models:/hand/latest").name == "models:/hand/3"
    assert mlflow_finds_the_champion(tmp_path / "download")
