"""A user's mistake exits 2 with one message, before any cluster starts."""

import os
import subprocess

import pytest

from helpers import TINY, command, ingested, picture, right_hand, write
from services import free_ports


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train.stpes=5", "unknown key 'train.stpes'. Did you mean 'steps'?"),
        ("trian.steps=5", "unknown key 'trian'. Did you mean 'train'?"),
        ("model.loss.pose_lenght=1", "unknown key 'model.loss.pose_lenght'. Did you mean 'pose_length'?"),
        ("data.augment.rotation=1", "Did you mean 'rotation_deg'?"),
        ("train.steps=many", "train.steps: input should be a valid integer"),
        ("train.steps=0", "train.steps: input should be greater than or equal to 1"),
        ("model.heads=3", "multiple of 4 x heads"),
        ("model.backbone=resnet19", "timm has no model 'resnet19'"),
        ("data.train=hand", "data.train: there is no dataset 'hand'"),
        ("data.val=hands:test", "has no test split"),
        ("data.val=hands@4", "has no version 4"),
        ("data.val=hands data.watch=[hands:val,nothing]", "data.watch: there is no dataset 'nothing'"),
        ("data.objective=accel_mm", "needs consecutive frames"),
        ("data.augment.frames=1", "set data.augment.views=2"),
        ("run.name=../up", "run.name"),
        ("init_from=models:/none/1", "there is no model models:/none/1"),
        ("train.workers=4096", "too few CPUs: train.workers=4096"),
        ("train.workers=2 train.cpus_per_worker=0.5 train.batch_size=9", "multiple of train.workers=2"),
        ("steps", "not KEY=VALUE"),
    ],
)
def test_train_names_the_cause(refused, hands, arguments, cause):
    assert cause in refused("train", "scat-small", *TINY, "data.train=hands", *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train scat-smal", "Did you mean 'scat-small'?"),
        ("train finder", "this recipe needs init_from"),
        ("train scat-paper", "stages.rendered.data.train: there is no dataset 'rhd'"),
        ("ingest mph . --name a", "Did you mean 'mhp'?"),
        ("ingest mhp /no/such/folder --name a", "does not exist"),
        ("ingest synthetic --name ../a", "the dataset name"),
        ("ingest synthetic --name a --split dev", "there is no split 'dev'"),
        ("data dump nothing", "there is no dataset 'nothing'"),
        ("evaluate model --data a --protocol freehand", "Did you mean 'freihand'?"),
    ],
)
def test_other_commands_name_the_cause(refused, arguments, cause):
    assert cause in refused(*arguments.split())


def test_the_wrong_format_for_a_folder_is_refused(refused, tmp_path):
    assert "does not hold RHD" in refused("ingest", "rhd", tmp_path, "--name", "a")


def test_labels_in_metres_are_not_trained_on(refused, tmp_path):
    picture(tmp_path / "a.jpg")
    record = {"image": "a.jpg", "joints_mm": right_hand() / 1000, "intrinsics": [600, 600, 320, 240]}
    ingested("table", write(tmp_path / "labels.jsonl", record))
    assert "look like metres" in refused("train", *TINY, "data.train=data")


def test_weights_that_do_not_fit_name_the_keys(refused, hands, model_folder):
    message = refused("train", "scat-small", "data.train=hands", f"init_from={model_folder}")
    assert "model.backbone=test_resnet" in message


def test_unreachable_services_are_named_without_their_secrets(refused, s3, monkeypatch):
    closed = f"127.0.0.1:{free_ports(1)[0]}"
    for variable, value, cause in [
        ("HANDSPAN_STORAGE", "s3://no-such-bucket/x", "'no-such-bucket' does not exist"),
        ("AWS_SECRET_ACCESS_KEY", "wrong-secret", "access to the bucket 'hands' is denied"),
        ("AWS_ENDPOINT_URL", f"http://{closed}", "the bucket 'hands' is unreachable"),
        ("MLFLOW_TRACKING_URI", f"http://ann:wrong-secret@{closed}", "MLFLOW_TRACKING_URI=http://***@127.0.0.1"),
        ("RAY_ADDRESS", closed, f"RAY_ADDRESS={closed} cannot be joined"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            message = refused("train")
        assert cause in message
        assert "wrong-secret" not in message


@pytest.mark.parametrize("mistake", ["train.stpes=1", "data.train=nothing", "train.workers=4096"])
def test_mistakes_show_before_the_slow_imports(mistake):
    done = subprocess.run(
        command("train", mistake), capture_output=True, text=True, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 2
    assert "pydantic" in imported
    assert not imported & {"torch", "ray", "mlflow"}
