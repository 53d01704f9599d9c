"""Training a detector, and carrying it from model to model."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch

import handspan
from handcore.cards import DETECTOR, POSE
from handcore.detector import Detector, centre_distance
from handdata.collages import Collage, Layer
from handdata.rendering.scene import Scene
from handnets.backend import TorchBackend
from handnets.detector.settings import DetectorSettings
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.packaging.folder import Part, save_model
from handspan.export.folder import export
from handspan.registry.models import open_model
from helpers import TINY, detector_of, mlflow, registered, run, run_json, tiny_model, trained_on, write

TINY_DETECTOR = DetectorSettings("test_resnet", pretrained=False, width=16)
HAND = Layer.rendered(Scene(4))
TRACK = """
import json, sys, numpy
for name in "torch scipy av handspan handnets handdata".split():
    sys.modules[name] = None
sys.path.insert(0, sys.argv[1])
from predict import load
tracker = load().tracker()
print(json.dumps([[hand.to_json() for hand in tracker.update(frame)] for frame in numpy.load(sys.argv[2])]))
"""


def on_grey(size, *boxes_xys, turn=(0, False)):
    collage = Collage(np.full((*size, 3), 40, np.uint8))
    for box_xys in boxes_xys:
        collage.lay(HAND, np.array(box_xys, float), *turn)
    return collage.pixels


@pytest.fixture(scope="module")
def taught():
    """A detector that knows one rendered hand, on grey, in the three orientations that confirm a detection."""
    torch.manual_seed(0)
    net, rng = TINY_DETECTOR.build(fresh=False), np.random.default_rng(0)
    stepper = Stepper(net.train(), Schedule(1, precision="fp32"), torch.device("cpu"))
    for step in range(150):
        boxes_xys = np.c_[rng.uniform(24, 72, (8, 2)), rng.uniform(24, 60, 8)] * (np.arange(8) > 1)[:, None]
        turns = [((0, False), (180, False), (90, True))[at % 3] for at in range(8)]
        crops = [on_grey((96, 96), *[p] * bool(p[2]), turn=turn) for p, turn in zip(boxes_xys, turns, strict=True)]
        batch = {
            "crops": np.stack(crops),
            "boxes_xys": boxes_xys[:, None].astype(np.float32),
            "clear": np.ones((8, 1), bool),
            "unchecked": np.zeros((8, 12, 12), bool),
        }
        stepper(batch, 6e-3 * min(1, (150 - step) / 80))
    return net.eval()


@pytest.fixture(scope="module")
def with_detector(taught, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with-finder")
    save_model({POSE: Part(tiny_model()), DETECTOR: Part(taught, trained_on("research only", ["theirs"]))}, folder)
    return folder


def test_it_learns_where_hands_are_at_any_picture_size(taught):
    detector, boxes_xys = Detector(TorchBackend(taught)), np.array([(150, 200, 110), (520, 260, 150)], float)
    found = sorted(
        (one.box_xys for one in detector.find(on_grey((421, 700), *boxes_xys))), key=lambda box_xys: box_xys[0]
    )
    assert len(found) == 2
    assert all(centre_distance(one, box_xys) < 0.2 for one, box_xys in zip(found, boxes_xys, strict=True))
    assert detector.find(on_grey((421, 700))) == []


def test_a_runtimes_rounding_moves_no_place(taught):
    backend, picture = TorchBackend(taught), on_grey((421, 700), (150, 200, 110))
    [one], [other] = (
        Detector(backend).find(picture),
        detector_of(lambda given: Detector(backend).cells(given) + 1e-4).find(picture),
    )
    assert np.array_equal(one.box_xys, other.box_xys)


@pytest.mark.parametrize(("unchecked", "punished"), [(False, True), (True, False)])
def test_finding_an_unlabelled_hand_is_punished_only_where_every_hand_has_a_label(unchecked, punished):
    cells = torch.tensor([-9.0, 20, 20, 24]).repeat(1, 12, 12, 1)
    cells[0, 10, 10, 0] = 3
    batch = {"boxes_xys": torch.tensor([[[20.0, 20, 24]]]), "clear": torch.ones(1, 1, dtype=torch.bool)}
    terms = (
        TINY_DETECTOR.build(fresh=False).losses(cells, batch | {"unchecked": torch.full((1, 12, 12), unchecked)}).terms
    )
    assert (terms["false"] > 0.01) == punished


def test_an_export_finds_and_tracks_as_the_library_does_with_nothing_else_installed(with_detector, tmp_path):
    export(open_model(str(with_detector)), tmp_path / "out")
    frames = np.stack([on_grey((200, 300), *[(120 + 3 * at, 100, 80)] * (at < 3)) for at in range(4)])
    np.save(tmp_path / "frames.npy", frames)
    theirs = json.loads(run([sys.executable, "-c", TRACK, tmp_path / "out", tmp_path / "frames.npy"]).stdout)
    tracker = handspan.load(with_detector).tracker()
    ours = [tracker.update(frame) for frame in frames]
    assert [len(hands) for hands in theirs] == [len(hands) for hands in ours] == [1, 1, 1, 0]
    np.testing.assert_allclose(theirs[2][0]["joints_mm"], ours[2][0].joints_mm, atol=0.1)


def test_a_detector_is_attached_to_any_model_with_its_terms(with_detector, model_folder, cli, refused, tmp_path):
    own, empty = registered(tiny_model(crop_size=96), trained_on("mine")), on_grey((90, 120))
    code, out, _ = cli("attach", own, "--finder", with_detector)
    assert (code, out) == (0, "models:/hand/2\n")
    joined, before = handspan.load(out.strip()), handspan.load(own)
    assert (joined.predict(empty), len(before.predict(empty))) == ([], 1)
    poses = [model.predict(empty, (9, 9, 60, 60))[0].joints_mm for model in (joined, before)]
    np.testing.assert_allclose(*poses, atol=0.01)  # the registered copy runs on ONNX Runtime
    assert joined.lineage.licences == ["mine", "research only"]
    assert joined.lineage.training_groups.among(["theirs", "another"]) == ["theirs"]

    assert cli("attach", model_folder, "--finder", "models:/hand/2", "--out", tmp_path / "new")[0] == 0
    assert handspan.load(tmp_path / "new").detector
    for arguments, cause in (
        ((own, "--finder", model_folder), "has no finder"),
        ((model_folder, "--finder", with_detector), "--out FOLDER or --name"),
        ((own, "--finder", with_detector, "--out", tmp_path / "new"), "new or empty"),
    ):
        assert cause in refused("attach", *arguments)


def test_a_damaged_detector_is_named(with_detector, tmp_path):
    write(shutil.copytree(with_detector, tmp_path / "copy") / "finder.safetensors", b"cut")
    with pytest.raises(handspan.InputError, match="not a usable model folder"):
        handspan.load(tmp_path / "copy")


@pytest.mark.cluster
def test_a_recipe_trains_a_detector_which_can_be_trained_alone_and_which_fine_tuning_keeps(hands):
    keys = ["data.train=hands", "train.steps=3", "train.batch_size=4"]
    small = ["finder.model={backbone: test_resnet, pretrained: false}", "finder.train={batch_size: 4, steps_factor: 1}"]

    def trained(*arguments):
        result = run_json("train", *arguments, *keys)
        loaded = open_model(result["model"])
        return result, loaded.parts[POSE].network.regressor.weight, loaded.parts[DETECTOR].network.head.weight

    first, pose, detector = trained("scat-plain", *TINY, *small)
    assert {"finder/found", "loss/missed", "val/mpjpe_mm"} <= mlflow().get_run(first["run_id"]).data.metrics.keys()
    _, same_pose, other_detector = trained("finder", f"init_from={first['model']}", *small, "--local")
    assert (torch.equal(pose, same_pose), torch.equal(detector, other_detector)) == (True, False)
    _, other_pose, same_detector = trained("finetune", f"init_from={first['model']}", "--local")
    assert (torch.equal(pose, other_pose), torch.equal(detector, same_detector)) == (False, True)
