"""Looking round: --version, recipes, runs and models."""

import json
import sqlite3
import sys

import handspan
from handspan.env.settings import Settings
from handspan.registry.builtin import NAMES
from handspan.registry.models import register
from handspan.registry.runs import RunLog
from handspan.training.record import RunRecord
from helpers import mlflow, run, store


def test_an_empty_store_lists_the_built_in_things_and_stays_empty(cli, storage):
    assert cli("--version")[:2] == (0, f"handspan {handspan.__version__}\n")
    recipes = {one["name"]: one for one in json.loads(cli("recipes", "--json")[1])}
    assert (recipes["demo"]["kind"], recipes["iterations"]["kind"]) == ("recipe", "campaign")
    assert all(one["about"].endswith((".", "?")) for one in recipes.values())
    assert json.loads(cli("runs", "--json")[1]) == []
    assert [one["model"] for one in json.loads(cli("models", "--json")[1])] == list(NAMES)
    assert not storage.exists()


def test_runs_and_models_are_the_same_from_the_file_as_from_mlflow(cli, model_folder, monkeypatch):
    client, logs = mlflow(), {}
    for name in ("first", "deleted", "trial", "other"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "study" if name == "other" else "")
        tags = {"mlflow.parentRunId": logs["first"].run_id} if name == "trial" else {}
        logs[name] = RunLog.start(client, Settings.from_environment(), name, tags)
    with logs["first"].closing():
        logs["first"].log(5, {"val/mpjpe_mm": 30.0, "best/mpjpe_mm": 21.5})
    client.delete_run(logs["deleted"].run_id)
    client.create_run(client.create_experiment("a stranger's", (model_folder.parent / "strange").as_uri()))
    register(client, logs["first"].run_id, model_folder, "hand")
    client.set_registered_model_alias("hand", "champion", "1")
    RunRecord({}, {}, {}, None, "local-1").write(store().storage / "runs/plain")

    def listed(*arguments):
        return json.loads(cli(*arguments, "--json")[1])

    assert [one["name"] for one in listed("runs")] == ["other"]
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    runs, models = listed("runs", "--trials"), listed("models")
    assert [(one["name"], one["status"], one["mpjpe_mm"], one["model"]) for one in runs] == [
        ("other", "running", None, None),
        ("trial", "running", None, None),
        ("first", "finished", 21.5, "models:/hand/1"),
        ("plain", "unfinished", None, None),
    ]
    assert [one["name"] for one in listed("runs", "--limit", 2)] == ["other", "first"]
    assert [models[-1][key] for key in ("model", "aliases", "run")] == ["models:/hand/1", ["champion"], "first"]
    program = "import sys; sys.modules.update(mlflow=None, torch=None, ray=None); from handspan.cli import main; main()"
    assert "models:/hand/1  champion" in run([sys.executable, "-c", program, "models"]).stdout

    def unreadable(*_):
        raise sqlite3.OperationalError

    monkeypatch.setattr("handspan.registry.listing._from_file", unreadable)
    assert (listed("runs", "--trials"), listed("models")) == (runs, models)
