"""What a campaign registers. Its trials train in this process; test_tuning.py runs them on Ray Tune."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import handspan
from handcore.errors import InputError
from handspan.config.campaign import load_campaign
from handspan.config.documents import parse_overrides
from handspan.config.loading import load_recipe
from handspan.env.settings import Settings
from handspan.readers import synthetic
from handspan.registry.models import open_model
from handspan.training.inputs import pin, recipe_inputs
from handspan.tuning.run import tune
from helpers import TINY, ingest_here, store, write

ABLATION = "recipe: scat\nvariants: {A: {model.iterations: 1}, B: {model.iterations: 2}}"
# A has the best single seed, and B the best mean from the second seed on.
COSTS = {"A": [17, 20, 20], "B": [18.2, 18, 18.4]}


@pytest.fixture
def trained(monkeypatch):
    """The numbers of the trials that have been trained. They score as `COSTS` says."""
    numbers = []

    def run_trials(dispatcher):
        while job := dispatcher.next_job():
            job.run(lambda result: None)
            cost = COSTS["AB"[job.recipe.model["iterations"] - 1]][job.recipe.seed]
            scores = {"val/objective": cost, "val/mpjpe_mm": cost}
            dispatcher.take(job.number, {"step": 1, "cost": cost, "scores": scores, "status": "finished"})
            dispatcher.finish(job.number)
            numbers.append(job.number)

    monkeypatch.setattr("handspan.tuning.local.run_trials", run_trials)
    return numbers


@pytest.fixture
def ablate(trained, tmp_path):
    ingest_here(synthetic.read(8, clip_share=0), synthetic.ORIGIN, "hands")

    def run(*keys):
        overrides = parse_overrides([*TINY, "data.train=hands", "train.steps=1", "run.name=c", *keys])
        campaign = load_campaign(str(write(tmp_path / "c.yaml", ABLATION)), overrides)
        return tune(campaign, replace(Settings.from_environment(), use_ray=False))

    return run


def test_an_ablation_registers_the_variant_with_the_best_mean(ablate, trained):
    assert ablate("seeds=1")["winner"] == 0
    result = ablate("seeds=3")
    assert (result["winner"], result["trials"][3]["variant"], trained) == (3, "B", [0, 1, 2, 3, 4, 5])
    assert handspan.load(result["model"]).lineage.to_json()["config"]["model"]["iterations"] == 2
    assert load_recipe(result["recipe"]).model["iterations"] == 2
    trials = store().storage / "campaigns/c/trials"
    assert trials.names() == ["0", "3"]

    (trials / "3").delete()  # as 0.4.0 did, which kept only the best single trial
    assert (ablate("seeds=3")["winner"], trained[6:]) == (3, [3])


def test_other_finder_keys_give_a_new_version_from_the_same_trials(ablate, trained, monkeypatch):
    monkeypatch.setattr("handnets.detector.batches._HANDS_PER_WINDOW", 2)
    ingest_here(synthetic.read(4, seed=1, clip_share=0), synthetic.ORIGIN, "others")
    finder = ["seeds=1", "finder.model.backbone=test_resnet", "finder.data.train=others"]
    commands = [["seeds=1"], [*finder, "finder.model.width=8"], *2 * [[*finder, "finder.model.width=16"]]]
    results = [ablate(*keys) for keys in commands]

    assert [result["model"] for result in results] == [f"models:/scat/{version}" for version in (1, 2, 3, 3)]
    assert trained == [0, 1]
    assert all(result["trials"] == results[0]["trials"] for result in results)
    assert all(result["metrics"]["mpjpe_mm"] == results[0]["metrics"]["mpjpe_mm"] for result in results)
    assert "finder" not in open_model(results[0]["model"]).parts
    finders = [open_model(result["model"]).parts["finder"].network for result in results[1:3]]
    assert [finder.settings.width for finder in finders] == [8, 16]


def without_depth(render, sample):
    picture = render(sample)
    sample.joints_px = sample.camera.project(sample.joints_mm)
    sample.joints_mm, sample.camera = np.full((21, 3), np.nan), None
    return picture


@pytest.fixture
def flat():
    """`flat`, a dataset with 2D labels only."""
    items = synthetic.read(8, seed=1, clip_share=0)
    ingest_here([replace(one, picture=partial(without_depth, one.picture)) for one in items], synthetic.ORIGIN, "flat")


@pytest.mark.parametrize("objective", ["mpjpe_mm", "pa_auc"])
def test_a_campaign_on_mixed_labels_is_decided_by_the_3d_ones(hands, flat, tmp_path, objective):
    def objectives(sources):
        keys = {"objective": objective, "data.train": sources, "finder.data.train": "flat"}
        path = write(tmp_path / "c.yaml", "recipe: general-small\nspace: {model.blocks: [1, 2]}")
        recipe = load_campaign(str(path), keys).recipe({})
        inputs = recipe_inputs(recipe, store(), pin(recipe, store()))
        return [(one.dataset.name, one.objective) for one in inputs["train"].scored]

    assert objectives("flat,hands") == [("hands", objective), ("flat", None)]
    with pytest.raises(InputError, match=f"the objective {objective} needs 3D labels"):
        objectives("flat")
