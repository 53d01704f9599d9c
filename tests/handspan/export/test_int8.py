import json

import numpy as np
import onnx
import pytest
import torch

import handspan
from handcore.cards import POSE
from handcore.hints import Hints
from handcore.requests import given_request
from handdata.rendering.scene import Scene
from handnets.lifter.settings import LifterSettings
from handnets.packaging.folder import Part, save_model, with_graphs
from handspan.config.loading import load_recipe
from handspan.env.settings import Settings
from handspan.training.start import Start
from helpers import TINY_VIT, trained_on


@pytest.fixture(scope="module", params=["test_vit3", "resnet10t"])
def source(request, tmp_path_factory):
    """A model folder, and its network, whose batch norms have something to fold."""
    torch.manual_seed(0)
    settings = LifterSettings(**TINY_VIT | {"backbone": request.param, "blocks": 0, "width": 128})
    network, folder = settings.build(fresh=False).eval(), tmp_path_factory.mktemp("source")
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5), torch.nn.init.uniform_(layer.running_var, 0.5, 2)
    save_model(with_graphs({POSE: Part(network, trained_on("mine"))}), folder)
    return folder, network


def size_of(folder, *patterns):
    return sum(path.stat().st_size for pattern in patterns for path in folder.glob(pattern))


def test_an_int8_export_is_small_agrees_and_starts_a_run(source, hands, cli, tmp_path):
    (folder, network), out = source, tmp_path / "out"
    code, text, error = cli("export", folder, "--out", out, "--int8", "--data", "hands", "--json")
    assert code == 0, error
    check = json.loads(text)["int8"]
    assert check["data"] == "hands@1:val"
    assert check["int8"] == pytest.approx(check["fp32"], rel=0.03) and check["int8"] != check["fp32"]
    assert size_of(out, "*.onnx", "*.safetensors") < 0.6 * size_of(folder, "*.safetensors")

    small = handspan.load(out)
    requests = [given_request(Scene(seed).render(), Hints.of(side="right"), small.pose.crop) for seed in range(3)]
    assert np.array_equal(small.pose.run(requests)["joints_mm"][0], small.pose.run(requests[:1])["joints_mm"][0])

    start = Start.of(
        load_recipe("finetune", {"init_from": str(out), "data.train": "hands"}), Settings.from_environment()
    )
    assert start.parent.parts[POSE].lineage.licences == ["mine"]
    for name, weight in network.state_dict().items():
        assert (start.model.state_dict()[name] - weight).float().norm() <= 0.02 * weight.float().norm(), name


def test_a_large_loss_is_refused(source, hands, cli, tmp_path, monkeypatch):
    def enlarging(graph, calibration):
        model = onnx.load_from_string(graph)
        [last] = [node for node in model.graph.node if "joints_mm" in node.output]
        last.output[0] = "exact"
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1000, np.float32), "factor"))
        model.graph.node.append(onnx.helper.make_node("Mul", ["exact", "factor"], ["joints_mm"]))
        return model.SerializeToString()

    monkeypatch.setattr("handspan.evaluation.quantising.quantised", enlarging)
    code, _, error = cli("export", source[0], "--out", tmp_path / "out", "--int8", "--data", "hands")
    assert code == 1 and "over the limit of 5%" in error, error
    assert not (tmp_path / "out").exists()
