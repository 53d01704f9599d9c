"""Runs in one process: `--local`, `--out`, `--dry-run`, legs, and fine-tuning on 2D labels."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml

import handspan
from handcore.skeleton import unknown_joints
from handdata.batches import Augmentation
from handnets.pose.batches import Crops
from handspan.config.loading import load_recipe
from handspan.readers import synthetic
from handspan.training.local import batches_of
from handspan.training.renders import rows_to_render
from handspan.training.stream import BatchStream
from helpers import TINY, TINY_GENERAL, ingest_here, open_photos, run, store, tiny_model

SHORT = ["train.steps=2", "train.batch_size=4", "data.val_rows=4"]
BARE = """
import sys
for name in "ray mlflow onnx onnxscript onnxruntime optuna fastapi av scipy matplotlib boto3".split():
    sys.modules[name] = None
from handnets.parts import PARTS
PARTS["second"] = PARTS["finder"]
from handspan.cli import main
main(sys.argv[1:])
"""


@pytest.fixture
def train(cli, monkeypatch, tmp_path):
    """Trains into a folder of that name, with no graphs: converting takes longer than these runs do."""
    monkeypatch.setattr("handspan.training.publishing.with_graphs", lambda parts: parts)

    def train(name, *arguments):
        code, out, error = cli("train", *arguments, "--local", "--out", tmp_path / name, "--json")
        assert code == 0, error
        return json.loads(out)

    return train


def flat_photos():
    def without_depth(item):
        data = item.picture(item.sample)
        sample = item.sample
        sample.joints_px, sample.joints_mm = sample.camera.project(sample.joints_mm), unknown_joints(3)
        return replace(item, sample=replace(sample, group=f"flat/{sample.group}"), picture=Stored(data))

    return ingest_here(map(without_depth, synthetic.read(24, 5, clip_share=0)), synthetic.ORIGIN, "flat")


class Stored(bytes):
    def __call__(self, sample):
        return bytes(self)


def test_a_machine_with_neither_ray_nor_mlflow_writes_a_model_with_any_parts_in_the_table(hands, tmp_path, storage):
    second = "second={model: {backbone: test_resnet}, data: {val_rows: 1}}"
    arguments = ["train", "scat-plain", *TINY, *SHORT, "data.train=hands", "run.name=bare", second, "--local"]
    run([sys.executable, "-c", BARE, *arguments, "--out", tmp_path / "model"])
    card = json.loads((tmp_path / "model/model.json").read_text())
    assert list(card["parts"]) == ["pose", "second"]
    assert card["parts"]["second"]["lineage"]["datasets"][0]["stage"] == "(second)"
    steps = [json.loads(line)["step"] for line in (storage / "runs/bare/metrics.jsonl").read_text().splitlines()]
    assert {1, 2, 3, 4} <= set(steps)
    assert not (storage / "mlflow").exists()


def test_a_dry_run_prints_a_recipe_with_every_key_and_writes_nothing(cli, storage, tmp_path):
    code, out, error = cli("train", "demo", "train.ema=0.9", "--dry-run")
    assert code == 0 and "would first render 4000 hands" in error, error
    printed = yaml.safe_load(out)
    assert (printed["train"]["ema"], printed["train"]["accumulate"], printed["model"]["iterations"]) == (0.9, 1, 3)
    assert not storage.exists()
    (tmp_path / "printed.yaml").write_text(out)
    assert yaml.safe_load(cli("train", tmp_path / "printed.yaml", "--dry-run")[1]) == printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["data.train=missing", "--dry-run"], "no dataset 'missing'"),
        (["train.accumulate=3", "--dry-run"], "train.accumulate=3"),
        (["model.backbone=nothing", "--dry-run"], "no model 'nothing'"),
        (["train.workers=2", "--local"], "one process"),
        (["finetune", "init_from=a"], "needs data.train"),
        (["general-vit", "--dry-run"], "render.backgrounds"),
    ],
)
def test_mistakes_show_before_anything_starts(cli, arguments, cause):
    code, _, error = cli("train", *arguments)
    assert code == 2 and cause in error, error


def test_each_leg_renders_new_hands_and_carries_all_the_terms(train, tmp_path):
    open_photos(tmp_path)
    keys = ["general-vit", *TINY_GENERAL, *SHORT, "finder=null"]
    first = train("first", *keys)
    second = train("second", *keys, f"init_from={first['model']}", "model.crop_size=80")
    before, after = (store().open(f"fresh-renders@{version}").groups for version in (1, 2))
    assert len(before) == 16 and not before & after
    model = handspan.load(second["model"])
    assert model.pose.crop.size == 80
    assert model.lineage.licences == ["Apache-2.0", "CC-BY-4.0", "CC0-1.0", "CC0-1.0 AND CC-BY-4.0", "MIT"]
    assert len(model.lineage.training_groups.among(before | after)) == 30
    assert str(tmp_path) not in (tmp_path / "second/model.json").read_text()


def test_the_recipes_that_may_ship_start_from_permissive_weights():
    from handcore.lineage import StartingWeights
    from handspan.config.recipe import model_settings

    for recipe in map(load_recipe, ("general-vit", "general-vit-gpu")):
        starts = [StartingWeights.of(vars(one)) for one in (model_settings(recipe.model), recipe.finder.model)]
        assert [weights.licence for [weights] in starts] == ["Apache-2.0"] * 2


def test_2d_labels_alone_are_refused_from_scratch_and_mixed_with_3d_when_fine_tuning(hands, train, cli):
    flat_photos()
    code, _, error = cli("train", "scat-plain", *TINY, "data.train=flat", "--local")
    assert code == 2 and "only 2D labels" in error, error
    parent = train("parent", "scat-plain", *TINY, *SHORT, "data.train=hands")
    tuned = train("tuned", "finetune", *SHORT, "data.train=flat", f"init_from={parent['model']}")
    used = handspan.load(tuned["model"]).lineage.runs[0].datasets
    assert [(one.name, one.role) for one in used] == [
        ("flat@1:train", "train"),
        ("hands@1:train", "train"),
        ("flat@1:val", "val"),
    ]
    new, own = tuned["against_start"]
    assert (new["data"], own["data"]) == ("flat@1:val", "hands@1:val")
    assert new["model"]["error_2d_px"] == tuned["metrics"]["error_2d_px"] != new["start"]["error_2d_px"]
    assert own["start"]["mpjpe_mm"] == pytest.approx(parent["metrics"]["mpjpe_mm"])


def test_a_starting_model_whose_data_is_gone_is_fine_tuned_with_rendered_hands(model_folder, train):
    flat_photos()
    tuned = train("tuned", "finetune", *SHORT, "data.train=flat", "data.rendered_rows=48", f"init_from={model_folder}")
    assert "synthetic@1:train" in [one.name for one in handspan.load(tuned["model"]).lineage.runs[0].datasets]
    assert [one["data"] for one in tuned["against_start"]] == ["flat@1:val", "synthetic@1:val"]


def test_a_recipe_that_asks_for_many_hands_does_not_train_on_a_few():
    def to_render(recipe, **keys):
        return rows_to_render([load_recipe(recipe, keys)], store())

    assert (to_render("demo"), to_render("general-clean")) == (4000, 50_000)
    ingest_here(synthetic.read(9), synthetic.ORIGIN, "synthetic")
    assert (to_render("demo"), to_render("general-clean"), to_render("general")) == (0, 50_000, 1_000_000)
    assert to_render("general-clean", **{"data.train": "synthetic@1"}) == 0
    assert to_render("general-clean", **{"train.steps": 2, "train.batch_size": 4, "finder": None}) == 0


def test_a_stages_own_steps_are_taken_as_given():
    def steps(stage):
        return stage.train.steps * stage.train.steps_factor

    assert steps(load_recipe("general-small", {"finder.train.steps": 2500}).finder) == 2500
    assert steps(load_recipe("general-small", {"train.steps": 100}).finder) == 50
    assert steps(load_recipe("ace-small", {"stages.gate.train.steps": 400}).stages["gate"]) == 400


def test_loader_processes_give_the_streams_own_batches(hands):
    crops = Crops(tiny_model().crop, Augmentation())
    stream = BatchStream.of([hands.row_groups], [1], crops, steps=4, batch_size=4, seed=0)
    for here, there in zip(batches_of(stream, 1, 0), batches_of(stream, 1, 2), strict=True):
        assert np.array_equal(here["crops"], there["crops"])
