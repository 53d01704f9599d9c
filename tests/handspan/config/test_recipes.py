"""The built-in recipes, and recipe files."""

import pytest

import handspan
from handcore.errors import InputError
from handspan.config.documents import built_in, parse_overrides
from handspan.config.loading import load_recipe
from handspan.readers import synthetic
from helpers import write


def test_the_general_recipes_train_on_nothing_that_scores_them():
    for name, sources in (("general-small", 2), ("general", 2), ("general-clean", 1)):
        recipe = load_recipe(name)
        assert [source.name for source in recipe.data.train] == ["synthetic", "yolo-hands"][:sources]
        assert not (recipe.data.val or recipe.stages)
    assert load_recipe("general-small").data.rendered_rows == synthetic.DEFAULT_ROWS


def test_the_detector_follows_the_recipes_data_size_and_terms():
    assert all(load_recipe(name).finder for name in ("general", "general-small"))
    detector = load_recipe("general-clean", {"model.pretrained": "false", "train.steps": 10}).finder
    assert ([one.name for one in detector.data.train], detector.model.pretrained, detector.train.steps) == (
        ["synthetic"],
        False,
        10,
    )
    assert load_recipe("general-small", {"finder": None}).finder is None
    with pytest.raises(handspan.InputError, match="backbone"):
        load_recipe("general-small", {"finder.model.bacbone": "a"})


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
