"""What the platform assumes of any pose model: ours, installed ones, those in HANDSPAN_PLUGINS and the example."""

import os
import sys
from contextlib import contextmanager
from dataclasses import asdict
from unittest.mock import patch

import numpy as np
import pytest
import torch

from handcore.cards import POSE
from handdata.batches import Augmentation
from handnets import plugins
from handnets.catalog import MODELS
from handnets.packaging.folder import Part, load_model, save_model
from handnets.packaging.graph import checked_graph
from handnets.parts import PARTS
from handnets.pose.facts import counted_cost
from handspan.config.recipe import model_settings
from handspan.readers import synthetic
from handspan.store.regions import to_row
from helpers import ROOT, TINY_ACE, TINY_MODEL, TINY_VIT, right_hand

SMALL = {"scat": TINY_MODEL, "ace": TINY_ACE, "lifter": TINY_VIT}  # any other kind has its defaults


@contextmanager
def with_the_example():
    with patch.dict(os.environ), patch.object(sys, "path", [*sys.path]):
        if "tiny" not in MODELS:
            plugins.try_out(str(ROOT / "examples/plugin/tiny_model.py"))
        yield


with with_the_example():
    KINDS = list(MODELS)
every_kind = pytest.mark.parametrize("model", KINDS, indirect=True)


@pytest.fixture
def model(request):
    with with_the_example():
        torch.manual_seed(0)
        built = model_settings({"kind": request.param, **SMALL.get(request.param, {})}).build(fresh=False)
        built.template_mm.copy_(torch.from_numpy(right_hand() - right_hand()[0]))
        yield built


@pytest.fixture(scope="module")
def rows():
    return [to_row(number, item) for number, item in enumerate(synthetic.read(4, clip_share=0))]


def batch_for(model, rows):
    augmentation = Augmentation(views=model.settings.views_needed, wrong_side=0)
    maker = PARTS[POSE].code.batch_maker(model, augmentation, [True], 0)
    batch = maker([[row] for row in rows], np.zeros(len(rows), int), 0, np.random.default_rng(0))
    return {key: torch.from_numpy(value) for key, value in batch.items()}


def answers(model, crops):
    with torch.no_grad():
        return model.eval().infer(crops, {name: row.repeat(len(crops), 1) for name, row in model.start().items()})


@every_kind
def test_a_few_steps_lower_the_loss(model, rows):
    batch, optimiser, totals = batch_for(model, rows), torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(6):
        optimiser.zero_grad()
        total = sum(model.losses(model.train().on_batch(model, batch), batch).terms.values())
        total.backward()
        optimiser.step()
        totals.append(total.item())
    assert np.isfinite(totals).all()
    assert totals[-1] < totals[0]


@every_kind
def test_a_batch_with_no_labels_has_a_finite_loss(model, rows):
    batch = {key: value * False if key.startswith("valid") else value for key, value in batch_for(model, rows).items()}
    assert sum(model.losses(model.train().on_batch(model, batch), batch).terms.values()).isfinite()


@every_kind
def test_an_answer_is_relative_to_the_wrist_and_owes_nothing_to_the_rest_of_its_batch(model, rows):
    crops = batch_for(model, rows)["crops"][:, 0]
    together, alone = answers(model, crops), answers(model, crops[1:2])
    assert [together[name].shape for name in ("joints_mm", "joints_px", "side_logit")] == [(4, 21, 3), (4, 21, 2), (4,)]
    assert together["joints_mm"][:, 0].abs().max() < 1e-3
    torch.testing.assert_close({name: value[1:2] for name, value in together.items()}, alone, atol=0.01, rtol=1e-3)


@every_kind
def test_it_is_counted_stored_and_loaded_as_it_was(model, rows, tmp_path):
    assert counted_cost(model.eval()).whole > 0
    assert all(weight.requires_grad for weight in model.parameters())
    save_model({POSE: Part(model)}, tmp_path)
    loaded, crops = load_model(tmp_path)[POSE].network, batch_for(model, rows)["crops"][:, 0]
    assert loaded.settings == model.settings == model_settings(asdict(model.settings))
    torch.testing.assert_close(answers(loaded, crops), answers(model, crops))


@pytest.mark.parametrize("model", [kind for kind in KINDS if kind not in SMALL], indirect=True)
def test_it_converts_to_onnx(model):
    """Our own kinds' tests convert them."""
    assert checked_graph(POSE, model)[1] < 0.1
