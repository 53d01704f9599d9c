import json
import shutil
import sys

import cv2
import numpy as np
import pytest
import torch

import handspan
from handcore.cards import POSE
from handdata.rendering.scene import Scene
from handnets.packaging.folder import Part, load_model, save_model
from helpers import run, write

BLOCKED = """
import runpy, sys
for name in "torch timm ray mlflow scipy PIL pyarrow pydantic onnx handspan handnets handdata".split():
    sys.modules[name] = None
sys.argv = sys.argv[1:]
sys.path.insert(0, sys.argv[0].removesuffix("predict.py"))
runpy.run_path(sys.argv[0], run_name="__main__")
assert sys.modules["handcore"].__file__.startswith(sys.path[0])
"""


@pytest.mark.parametrize("side", ["left", "right", None])
def test_library_command_and_export_agree_on_real_photos(model_folder, export_folder, photos, cli, side):
    hints = {"box": "180,120,420,380", "intrinsics": "615,615,320,240"} | ({"side": side} if side else {})
    flags = [f"--{name}={value}" for name, value in hints.items()]
    alone = run([sys.executable, "-c", BLOCKED, export_folder / "predict.py", *photos, *flags]).stdout
    code, command, _ = cli("predict", model_folder, *photos, *flags, "--json")
    assert code == 0
    library = handspan.load(model_folder)
    for photo, *lines in zip(photos, alone.splitlines(), command.splitlines(), strict=True):
        rgb = cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB)
        [expected] = library.predict(rgb, (180, 120, 420, 380), (615, 615, 320, 240), side)
        for [hand] in (json.loads(line)["hands"] for line in lines):
            assert (hand["side"], hand["assumed"]) == (expected.side, expected.assumed)
            for key in ("joints_mm", "wrist_mm", "joints_px"):
                np.testing.assert_allclose(hand[key], getattr(expected, key), atol=0.05)


def test_an_export_loads_as_a_model_and_holds_no_local_path(export_folder, model_folder):
    image = Scene(1).render()
    [one], [other] = (handspan.load(folder).predict(image) for folder in (export_folder, model_folder))
    np.testing.assert_allclose(one.joints_mm, other.joints_mm, atol=0.05)
    assert json.loads((export_folder / "export.json").read_text())["agreement_mm"] < 0.1
    for name in ("pose.onnx", "export.json"):
        data = (export_folder / name).read_bytes()
        assert not any(path.encode() in data for path in (sys.prefix, handspan.__path__[0], str(model_folder)))


def test_a_graph_that_disagrees_is_not_written(model_folder, export_folder, tmp_path, monkeypatch, cli):
    model = load_model(model_folder)[POSE].network
    model.template_mm[8] += 0.5
    save_model({POSE: Part(model)}, tmp_path / "moved")
    monkeypatch.setattr("handnets.packaging.graph.onnx_graph", lambda *_: (export_folder / "pose.onnx").read_bytes())
    code, _, error = cli("export", tmp_path / "moved", "--out", tmp_path / "out")
    assert code == 1, error
    assert "the limit is 0.1" in error
    assert not (tmp_path / "out").exists()


def test_export_refuses_a_used_folder_and_a_broken_model(model_folder, tmp_path, refused):
    mine = write(tmp_path / "used/predict.py", "mine")
    write(tmp_path / "labels/export.json", {"format_version": 1, "parts": ["a labelling tool's own file"]})
    model = load_model(model_folder)[POSE].network
    torch.nn.init.constant_(model.regressor.bias, torch.nan)
    save_model({POSE: Part(model)}, tmp_path / "broken")
    for source, out, cause in (
        (model_folder, "used", "not an earlier export"),
        (model_folder, "labels", "not an earlier export"),
        (tmp_path / "broken", "new", "not finite"),
    ):
        assert cause in refused("export", source, "--out", tmp_path / out)
    assert (mine.read_text(), (tmp_path / "new").exists()) == ("mine", False)


def test_a_damaged_export_is_named(export_folder, tmp_path):
    copy = shutil.copytree(export_folder, tmp_path / "copy")
    write(copy / "pose.onnx", (copy / "pose.onnx").read_bytes()[:1000])
    with pytest.raises(handspan.InputError, match="not a usable export"):
        handspan.load(copy)
