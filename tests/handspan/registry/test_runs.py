"""What an MLflow run says of itself, and where it goes."""

import getpass
import json
import tempfile
from pathlib import Path

import pytest

from handcore.errors import InputError
from handspan.env.settings import Settings
from handspan.registry.provenance import provenance
from handspan.registry.runs import RunLog
from helpers import mlflow, run, write
from services import free_ports, postgres_server


def started():
    return RunLog.start(mlflow(), Settings.from_environment(), "a", {})


def test_the_tags_name_the_user_the_commit_of_their_project_and_the_job(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project/recipe.yaml", "").parent)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "a"]):
        run([*git, *step])
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"metadata": {"job_submission_id": "raysubmit_1"}}))
    tags = provenance()
    assert (tags["mlflow.user"], tags["ray.submission_id"]) == (getpass.getuser(), "raysubmit_1")
    assert tags["mlflow.source.git.commit"] == run(["git", "rev-parse", "HEAD"]).stdout.strip()
    write(Path("recipe.yaml"), "seed: 1")
    assert (tags["mlflow.source.git.dirty"], provenance()["mlflow.source.git.dirty"]) == ("false", "true")

    monkeypatch.setenv("MLFLOW_RUN_CONTEXT", '{"mlflow.user": "ada"}')
    assert provenance()["mlflow.user"] == "ada"
    monkeypatch.setenv("MLFLOW_RUN_CONTEXT", "ada")
    with pytest.raises(InputError, match="MLFLOW_RUN_CONTEXT must be a JSON object"):
        provenance()


def test_a_named_experiment_is_made_or_taken_as_its_user_made_it(tmp_path, monkeypatch, hands):
    client = mlflow()
    theirs = client.create_experiment("theirs", (tmp_path / "elsewhere").as_uri())
    for name in ("my study's runs", "theirs"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
        log = started()
        info = client.get_run(log.run_id).info
        assert (client.get_experiment(info.experiment_id).name, info.user_id) == (name, getpass.getuser())
        assert RunLog.reopen(client, Settings.from_environment(), log.run_id).run_id == log.run_id
    assert info.experiment_id == theirs

    log.log_datasets([(hands, "evaluation")])
    [used] = client.get_run(log.run_id).inputs.dataset_inputs
    assert (used.dataset.name, used.tags[0].value) == ("hands@1", "evaluation")
    assert hands.manifest.content_hash.startswith(used.dataset.digest)


@pytest.mark.parametrize(
    ("uri", "host"),
    [
        ("databricks", "Databricks"),
        ("databricks://profile", "Databricks"),
        ("databricks-uc", "Databricks"),
        ("arn:aws:sagemaker:us-east-1:123456789012:mlflow-tracking-server/hands", "SageMaker"),
        ("azureml://example.invalid/mlflow/v1.0", "Azure"),
    ],
)
def test_hosted_mlflow_is_said_to_be_unsupported(monkeypatch, uri, host):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(InputError, match=f"on {host}.*not supported"):
        Settings.from_environment()


def test_a_dead_postgresql_server_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql://me:sesame@127.0.0.1:{free_ports(1)[0]}/mlflow")
    with pytest.raises(InputError, match=r"\*\*\*@127.0.0.1.* is unreachable"):
        mlflow()


@pytest.mark.lab
def test_a_plain_postgresql_uri_works(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # where the server's own user can reach it
        server, uri = postgres_server(Path(folder))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.replace("+psycopg2", ""))
        with server.up():
            assert mlflow().get_run(started().run_id).info.run_name == "a"
