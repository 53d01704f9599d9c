"""A store on S3 keeps its registry when the machine that had the database is lost."""

import os
import shutil
import sys
import threading

import handspan
from handspan.env.settings import Settings, state_folder
from handspan.registry import backup
from helpers import mlflow, registered, run, tiny_model, wait_until


def test_versions_and_aliases_outlive_the_machine_and_a_stale_one_harms_nothing(s3, cli, monkeypatch, tmp_path):
    with backup.backed_up():
        registered(tiny_model())
    stale = shutil.copytree(state_folder(), tmp_path / "laptop/handspan")
    with backup.backed_up():
        registered(tiny_model())
    assert cli("promote", "models:/hand/2")[0] == 0

    monkeypatch.setenv("XDG_STATE_HOME", str(stale.parent))
    with backup.backed_up():
        mlflow().set_registered_model_alias("hand", "champion", "1")
    shutil.rmtree(stale)

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new-head"))
    assert handspan.load("models:/hand@champion").name == "models:/hand/2"


def test_a_servers_database_is_copied_as_it_changes_and_restored(s3, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/server.db")
    monkeypatch.setattr(backup, "_EVERY_S", 0.05)
    settings, ended = Settings.from_environment(), threading.Event()
    with backup.backed_up():  # a database that the user named may serve other stores too
        registered(tiny_model())
    assert not (settings.storage / backup.COPIES).names()
    thread = threading.Thread(target=backup.watch, args=(settings.tracking_file, settings.storage, ended))
    thread.start()
    try:
        wait_until((settings.storage / backup.COPIES).names, seconds=60)
    finally:
        ended.set()
        thread.join()

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/new-head/server.db")
    run([sys.executable, "-m", "handspan.registry.backup", "restore"], env=os.environ)
    assert handspan.load("models:/hand/1").name == "models:/hand/1"
