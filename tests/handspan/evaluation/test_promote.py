import json
from dataclasses import replace

import pytest
import torch

import handspan
from handcore.lineage import Lineage
from handspan.readers import synthetic
from helpers import ingest_here, registered, samples_of, tiny_model, trained_on


def constant(dataset, off_mm=0.0, then_a_detector_on=None):
    """A version that was validated on `dataset`, and is about `off_mm` further from it than the best such one."""
    model = tiny_model(iterations=0)
    for weight in model.transformer.blocks[-1].shrink.parameters():
        torch.nn.init.zeros_(weight)
    model.template_mm.zero_()[1:, 2] = off_mm
    lineage = {"datasets": [{"name": str(dataset), "role": "val", "stage": "train"}]}
    if then_a_detector_on:
        lineage = {
            "datasets": [{"name": then_a_detector_on, "role": "val", "stage": "(finder)"}],
            "ancestors": [lineage],
        }
    return registered(model, Lineage.from_json(lineage))


def test_promotion_compares_refuses_and_rolls_back(cli, refused):
    data = ingest_here(synthetic.read(16, clip_share=0), synthetic.ORIGIN, "few", "val")
    assert len(samples_of(data)) == 16
    middling, good, bad, broken = (constant(data, off) for off in (500, 100, 900, torch.nan))

    def champion():
        return handspan.load("models:/hand@champion").name

    assert cli("rollback", "hand")[0] == 2
    assert (cli("promote", middling)[0], champion()) == (0, middling)
    code, out, error = cli("promote", bad, "--json")
    [score] = json.loads(out)["scores"]
    assert code == 1, error
    assert "is worse" in error
    assert champion() == middling
    assert score["data"] == "few@1:val"
    assert score["candidate"] > score["champion"] + 300
    assert score["difference"] == pytest.approx(score["candidate"] - score["champion"])
    assert 300 < score["interval"][0] < score["difference"] < score["interval"][1]
    assert "not finite" in refused("promote", broken, "--force")
    assert champion() == middling
    assert (cli("promote", good)[0], cli("promote", good)[0], champion()) == (0, 0, good)
    assert (cli("promote", bad, "--force")[0], champion()) == (0, bad)
    assert (cli("rollback", "hand")[0], champion()) == (0, good)
    assert (cli("rollback", "models:/hand@champion")[0], champion()) == (0, middling)
    assert "no earlier promotion" in refused("rollback", "hand")
    assert champion() == middling

    other = ingest_here(synthetic.read(8, seed=1), synthetic.ORIGIN, "other", "val")
    scores = json.loads(cli("promote", constant(other, then_a_detector_on="scenes"), "--json")[1])["scores"]
    assert [score["data"] for score in scores] == ["few@1:val", "other@1:val"]
    for arguments, cause in (([good, "--alias", "latest"], "--alias"), (["."], "not a registered version")):
        assert cause in refused("promote", *arguments)


def test_a_score_on_the_candidates_own_training_data_promotes_nothing(cli):
    data = ingest_here(synthetic.read(4, clip_share=0), synthetic.ORIGIN, "few", "val")
    assert cli("promote", constant(data, 500))[0] == 0
    candidate = registered(tiny_model(), trained_on(groups=data.groups))
    for arguments in ([], ["--data", "few"]):
        code, _, error = cli("promote", candidate, *arguments)
        assert code == 1 and "trained on part of few@1:val" in error, error
    assert cli("promote", candidate, "--force")[0] == 0

    origin = replace(synthetic.ORIGIN, labelled_by=handspan.load(candidate).lineage.labeller(candidate))
    code, _, error = cli("promote", constant(ingest_here(synthetic.read(4, 1), origin, "own", "val")))
    assert code == 1 and "agreement and not accuracy" in error, error


def test_a_candidate_with_no_detector_or_a_worse_one_is_not_promoted(cli, monkeypatch):
    data = ingest_here(synthetic.read(4, clip_share=0), synthetic.ORIGIN, "few", "val")
    champion, none, blind, same = (constant(data) for _ in range(4))

    class Finds:
        def __init__(self, found):
            self.found = found

    load = handspan.load
    detectors = {champion: Finds(0.9), none: None, blind: Finds(0.5), same: Finds(0.88)}
    monkeypatch.setattr(handspan, "load", lambda name: replace(load(name), detector=detectors[name]))
    monkeypatch.setattr("handspan.evaluation.promotion.require_sound", lambda predictor: None)
    monkeypatch.setattr("handspan.evaluation.promotion.detector_scores", lambda detector, rows: vars(detector))
    assert cli("promote", champion)[0] == 0
    for candidate, cause in ((none, "has no finder"), (blind, "is worse")):
        code, _, error = cli("promote", candidate)
        assert code == 1 and cause in error, error
    assert cli("promote", same)[0] == 0
