"""A user's mistake exits 2 with one message, before any cluster starts."""

import os
import subprocess

import pytest

from handcore.errors import InputError
from handspan.config.documents import built_in, parse_overrides
from handspan.config.loading import load_recipe
from handspan.config.recipe import Train
from handspan.env.settings import Settings
from handspan.training.resources import Placement, place
from helpers import TINY, command, ingested, picture, right_hand, write
from services import free_ports


@pytest.fixture
def refused(cli, monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("a cluster was started"))

    def run(*arguments):
        code, out, err = cli(*arguments)
        assert (code, out) == (2, ""), err
        [message] = [line for line in err.splitlines() if line.startswith("error: ")]
        return message

    return run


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
        ("train finetune", "this recipe needs init_from"),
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


def test_workers_are_placed_with_a_cpu_to_spare():
    assert place(Train(), [{"CPU": 2}]) == Placement(1, False, 1, 2)
    assert place(Train(workers=3), [{"CPU": 0}, {"CPU": 16}, {"CPU": 16}]) == Placement(3, False, 7, 7)
    assert place(Train(workers=2, cpus_per_worker=0.5), [{"CPU": 2}]).cpus == 0.5
    assert place(Train(workers=8), [{"CPU": 2}], limits={"CPU": 66, "GPU": 8}).gpu
    for train, nodes, cause in [
        (Train(workers=2), [{"CPU": 2}], "--num-cpus 3"),
        (Train(), [{"CPU": 1}], "--num-cpus 2"),
        (Train(cpus_per_worker=4), [{"CPU": 3}, {"CPU": 3}], "on one node"),
        (Train(workers=2), [{"CPU": 8, "GPU": 1}], "too few GPUs"),
    ]:
        with pytest.raises(InputError, match=cause):
            place(train, nodes)


def test_a_job_never_keeps_results_in_its_temporary_folder(tmp_path, monkeypatch):
    folder = tmp_path / "ray/session/runtime_resources/working_dir_files/_ray_pkg_1"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("HANDSPAN_STORAGE")
    assert Settings.from_environment().storage.uri == str(tmp_path / "state/handspan/handspan-store")
    monkeypatch.setenv("HANDSPAN_STORAGE", "results")
    with pytest.raises(InputError, match="temporary folder"):
        Settings.from_environment()


@pytest.mark.parametrize("name", built_in("recipe"))
def test_every_built_in_recipe_takes_the_common_keys(name):
    keys = ["data.train=a@2:train", "data.val=b", "train.steps=7", "train.batch_size=4", "run.name=007", "seed=3"]
    recipe = load_recipe(name, parse_overrides([*keys, "init_from=a"]))
    assert (recipe.run.name, recipe.run.register_as, recipe.seed) == ("007", name, 3)
    stages = recipe.all_stages.values()
    assert {stage.train.steps for stage in stages} == {7}
    first, *later = stages
    assert first.train.batch_size == 4
    assert all(stage.train.batch_size == 4 or stage.data.augment.frames > 1 for stage in later)  # clips have their own
    assert list(recipe.all_stages.values())[-1].data.train[0].name == "a@2:train"


@pytest.mark.parametrize("text", ["{a:train: 3, b: 1}", "[a:train: 3, b]", "[{name: 'a:train', weight: 3}, {name: b}]"])
def test_weighted_lists(text):
    sources = load_recipe("scat-paper", parse_overrides([f"stages.mixed.data.train={text}"])).stages["mixed"].data.train
    assert [(source.name, source.weight) for source in sources] == [("a:train", 3), ("b", 1)]


def test_a_recipe_file_extends_another_and_refuses_what_would_be_ignored(tmp_path):
    path = write(tmp_path / "my recipe.yaml", "extends: scat\ntrain:\n  learning_rate: 2e-4\nmodel.heads: 4\n")
    recipe = load_recipe(str(path))
    assert (recipe.train.learning_rate, recipe.train.batch_size, recipe.model["heads"]) == (2e-4, 96, 4)
    assert recipe.run.register_as == "my-recipe"
    with pytest.raises(InputError, match="'seed' is given twice"):
        load_recipe(str(write(path, "seed: 1\nseed: 2")))
    with pytest.raises(InputError, match="every stage"):
        load_recipe(str(write(path, "stages: {a: {train: {steps: 5}}}")), {"train.steps": 9})
