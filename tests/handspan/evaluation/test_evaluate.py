import json
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import handspan
import trees
from handcore.estimator import Prediction
from handcore.hand import Hand
from handspan.evaluation.submission import BENCHMARKS, write_submission
from handspan.readers import synthetic
from helpers import (
    TINY,
    ingest_here,
    ingested,
    mlflow,
    registered,
    right_hand,
    rows_of,
    samples_of,
    tiny_model,
    trained_on,
)


@pytest.fixture
def clips():
    return ingest_here(synthetic.read(37), synthetic.ORIGIN, "clips", "test")


def test_evaluate_scores_what_predict_returns_on_every_row(cli, clips, model_folder):
    predictor, errors = handspan.load(model_folder), []
    for row in rows_of(clips):
        [hand] = predictor.predict(row.image(), row.box_px, row.camera.intrinsics, row.sample.side)
        errors.append(hand.joints_mm - (row.sample.joints_mm - row.sample.joints_mm[0]))
    result = json.loads(cli("evaluate", model_folder, "--data", "clips", "--json")[1])
    assert (result["samples"], result["synthetic"], result["protocol"]["root"]) == (37, True, "wrist")
    assert result["mpjpe_mm"] == pytest.approx(np.linalg.norm(errors, axis=-1).mean(), abs=1e-3)
    assert result["accel_mm"] == pytest.approx(
        np.linalg.norm(np.diff(errors[:32], 2, axis=0), axis=-1).mean(), abs=1e-3
    )
    assert result["coarse_mpjpe_mm"] != result["mpjpe_mm"]
    assert f"{result['per_joint']['index_tip']:.1f}" in cli("evaluate", model_folder, "--data", "clips")[1]


def test_overlap_with_training_groups_is_reported_whatever_the_datasets_name(cli, model_folder):
    ingest_here(synthetic.read(5, clip_share=0), synthetic.ORIGIN, "renamed", "test")
    _, out, err = cli("evaluate", model_folder, "--data", "renamed", "--json")
    assert json.loads(out)["overlap"] == {"groups": 1, "of": 5, "first": ["synthetic/0/3"]}
    assert json.loads(out)["accel_mm"] is None
    assert "trained on 1 of the 5 leakage groups" in err


def test_occluders_change_the_score_the_same_way_each_time(cli, clips, model_folder):
    plain, first, second = (
        json.loads(cli("evaluate", model_folder, "--data", "clips", "--protocol", name, "--json")[1])["accel_mm"]
        for name in ("default", "occluded", "occluded")
    )
    assert plain != first == second


def test_the_report_holds_every_pair_needs_nothing_else_and_keeps_names_as_text(
    cli, clips, hands, model_folder, tmp_path
):
    odd, page = shutil.copytree(model_folder, tmp_path / "<b>$x^$&"), tmp_path / "report.html"
    _, out, _ = cli("evaluate", model_folder, odd, "--data", "clips", "--data", "hands", "--report", page, "--json")
    results, html = json.loads(out)["results"], page.read_text()
    assert [result["data"] for result in results] == ["clips@1:test"] * 2 + ["hands@1:val"] * 2
    assert all(f"<td>{result['mpjpe_mm']:.1f} <small>[" in html for result in results)
    assert re.findall(r'(?:src|href)="(\w+)', html) == ["data"] * (2 + 4 * 2)
    assert "<b>" not in html
    assert "&lt;b&gt;$x^$&amp;" in html


def submitted(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["pred.json"]
        return map(np.array, json.loads(archive.read("pred.json")))


def test_a_perfect_ho3d_submission_is_the_publishers_labels_in_their_order(tmp_path):
    native = [np.array([(joint, frame, -500) for joint in range(21)]) / 1000 for frame in range(2)]
    metas = {
        name: {"handJoints3D": joints, "camMat": trees.K}
        for name, joints in zip(["SM1/0000", "AP10/0000"], native, strict=True)
    }
    samples = samples_of(ingested("ho3d", trees.ho3d(tmp_path / "ho3d", metas, "evaluation")))
    predictions = [
        Prediction(Hand(s.joints_px, s.joints_mm - s.joints_mm[0], np.zeros(3), "right"), {}) for s in samples
    ]
    write_submission(tmp_path / "pred.zip", BENCHMARKS["ho3d"], predictions, samples)
    joints, meshes = submitted(tmp_path / "pred.zip")
    np.testing.assert_allclose(joints, native, atol=1e-7)
    assert meshes.shape == (2, 778, 3)


def test_a_freihand_submission_is_in_metres_and_refuses_gaps(cli, refused, model_folder, tmp_path):
    root = trees.freihand(tmp_path / "f", [0, 1, 2], 3, "evaluation", labelled=False)
    row = rows_of(ingested("freihand", root))[2]
    assert "support no protocol" in cli("evaluate", model_folder, "--data", "data")[2]
    code, _, err = cli("submission", model_folder, "--data", "data", "--out", tmp_path / "pred.zip")
    assert code == 0, err
    assert "expects 3960" in err
    [hand] = handspan.load(model_folder).predict(row.image(), row.box_px, row.camera, "right")
    np.testing.assert_allclose(
        next(submitted(tmp_path / "pred.zip"))[2] * 1000, hand.joints_mm + hand.wrist_mm, atol=0.01
    )
    (root / "evaluation/rgb/00000001.jpg").unlink()
    ingested("freihand", root)
    assert "entry 1 is missing" in refused("submission", model_folder, "--data", "data", "--out", tmp_path / "pred.zip")


def test_fingertips_are_scored_by_their_own_protocol_only(cli, refused, model_folder, tmp_path):
    ingested("dexter", trees.dexter(tmp_path, [right_hand()[4::4]] * 2))
    assert "support: dexter" in refused("evaluate", model_folder, "--data", "data")
    result = json.loads(cli("evaluate", model_folder, "--data", "data", "--protocol", "dexter", "--json")[1])
    assert (len(result["per_joint"]), len(result["pck"]["thresholds"])) == (5, 15)


def test_a_split_without_labels_is_passed_over_and_all_takes_every_split(cli, model_folder, tmp_path):
    trees.freihand(tmp_path, [0, 1], 2, "evaluation", labelled=False)
    dataset = ingested("freihand", trees.freihand(tmp_path, [0, 1, 2], 3))
    assert "test" in dataset.manifest.counts
    result = json.loads(cli("evaluate", model_folder, "--data", "data", "--json")[1])
    assert result["data"] == "data@1:val"
    result = json.loads(cli("evaluate", model_folder, "--data", "data:all", "--json")[1])
    assert (result["data"], result["samples"], result["unlabelled"]) == ("data@1", 3, 2)


def test_an_evaluation_is_a_run_linked_to_its_version_and_own_labels_are_not_logged_as_accuracy(cli, clips):
    version = registered(tiny_model(), lineage := trained_on())
    ingest_here(synthetic.read(3), replace(synthetic.ORIGIN, labelled_by=lineage.labeller("renamed")), "own", "test")
    out = cli("evaluate", version, "--data", "clips", "--data", "own", "--json")[1]
    fair, own = json.loads(out)["results"]
    stored = mlflow().get_model_version("hand", "1")
    run, agreed = (mlflow().get_run(stored.tags[f"evaluation/{name}/1/test/default"]) for name in ("clips", "own"))
    assert (run.data.tags["handspan.model"], run.data.tags["handspan.training_run"]) == (version, stored.run_id)
    assert (run.info.status, run.inputs.dataset_inputs[0].dataset.name) == ("FINISHED", "clips@1:test")
    logged = [run.data.metrics[key] for key in ("mpjpe_mm", "low/mpjpe_mm", "high/mpjpe_mm")]
    assert logged == [fair["mpjpe_mm"], *fair["intervals"]["mpjpe_mm"]]
    assert (own["mpjpe_mm"], agreed.data.metrics.get("mpjpe_mm")) == (None, None)
    assert agreed.data.metrics["agreement/mpjpe_mm"] == own["agreement"]["mpjpe_mm"]


def test_a_recipes_batch_is_drawn_as_its_keys_augment_it(cli, refused, hands, tmp_path):
    def drawn(*arguments):
        keys = [word for key in TINY for word in ("--set", key)]
        code, _, err = cli(
            "data", "show", "--recipe", "demo", *keys, *arguments, "--rows", 6, "--out", tmp_path / "a.png"
        )
        assert code == 0, err
        return (tmp_path / "a.png").read_bytes()

    assert drawn("hands") == drawn("hands") != drawn("hands", "--set", "data.augment.rotation_deg=170")
    assert drawn() != drawn("hands")
    assert "--recipe" in refused("data", "show", "--out", tmp_path / "a.png")
