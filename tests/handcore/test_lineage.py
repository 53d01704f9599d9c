import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handcore.lineage import DatasetUse, Groups, Lineage, StartingWeights, TrainingRun

NAMES = st.sets(st.text() | st.builds("synthetic/{}/{}".format, st.integers(0, 2), st.integers(0, 300)))


@given(NAMES, NAMES, NAMES)
def test_stored_groups_answer_as_a_set_of_names_would(first, second, asked):
    stored = json.dumps((Groups.of(first) | Groups.of(second)).to_json())
    everything = first | second | asked
    assert Groups.from_json(json.loads(stored)).among(everything) == sorted(first | second)


def test_a_million_rendered_groups_take_little_room():
    assert len(json.dumps(Groups.of(f"synthetic/7/{n}" for n in range(10**6) if n % 10).to_json())) < 200_000


@pytest.mark.parametrize(
    ("backbone", "terms"),
    [
        ("vit_small_patch14_reg4_dinov2.lvd142m", "Apache-2.0"),
        ("tf_mobilenetv3_large_minimal_100.in1k", "Apache-2.0"),
        ("mobilenetv3_large_100.ra_in1k", "non-commercial"),
        ("resnet18.a1_in1k", "non-commercial"),
    ],
)
def test_starting_weights_have_their_terms(backbone, terms):
    [weights] = StartingWeights.of({"backbone": backbone, "pretrained": True})
    assert weights.licence.startswith(terms)
    assert not StartingWeights.of({"backbone": backbone, "pretrained": False})


def test_the_terms_are_those_of_what_the_weights_learned_from():
    datasets = (
        DatasetUse("a", "train", "train", licence="MIT", labelled_by="a model", labeller_licence="Apache-2.0"),
        DatasetUse("b", "train", "val", licence="research only"),
    )
    lineage = Lineage((TrainingRun("1", datasets=datasets, starting_weights=(StartingWeights("w", "BSD", ""),)),))
    assert lineage.licences == ["Apache-2.0", "BSD", "MIT"]
    assert Lineage.from_json(json.loads(json.dumps(lineage.to_json()))) == lineage


def test_a_lineage_from_before_0_5_loses_its_paths_and_names_and_gains_its_starting_weights():
    model = {"backbone": "resnet18.a1_in1k", "pretrained": True}
    old = {
        "run_id": "2",
        "config": {"init_from": "/home/someone/model", "model": model},
        "ancestors": [{"model": "/home/someone/model", "run_id": "1", "config": {"model": model}}],
        "training_groups": ["own/photos/subject/Someone", "synthetic/0/3"],
    }
    lineage = Lineage.from_json(old)
    assert "someone" not in json.dumps(lineage.to_json()).lower()
    assert lineage.training_groups.among([*old["training_groups"], "synthetic/0/4"]) == old["training_groups"]
    assert [len(run.starting_weights) for run in lineage.runs] == [0, 1]


def test_a_labeller_is_known_under_any_name_and_by_its_descendants():
    def run(run_id, stage="train"):
        return TrainingRun(run_id, config={"steps": (1, 2)}, datasets=(DatasetUse("data", stage, "train"),))

    teacher = Lineage((run("a"),))
    labeller = teacher.labeller("/home/ann/model")
    copy = Lineage.from_json(json.loads(json.dumps(teacher.named("models:/other/7").to_json())))
    assert "ann" not in labeller
    assert copy.generations_since(labeller) == 0
    assert (teacher | Lineage((run("a", "(finder)"),))).generations_since(labeller) == 0
    assert copy.then(run("b", "(finder)"), ()).generations_since(labeller) == 0
    assert copy.then(run("b"), ()).generations_since(labeller) == 1
    assert Lineage((run("b"),)).generations_since(labeller) is None
    assert teacher.generations_since("sensor") is teacher.generations_since(None) is None
