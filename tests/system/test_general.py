"""A general recipe from its data to a prediction, on Ray with two workers."""

import subprocess

import numpy as np
import pytest

import handspan
from handcore.backends import OnnxBackend
from handcore.hints import Hints
from handcore.requests import given_request
from handcore.skeleton import tight_box
from handdata.rendering.scene import Scene
from helpers import TINY, TINY_GENERAL, command, open_photos, run_json, store

pytestmark = pytest.mark.cluster


def test_general_vit_trains_on_two_workers_and_predicts_through_the_upright_path(tmp_path):
    open_photos(tmp_path)
    sizes = ["train.steps=4", "train.batch_size=8", "train.accumulate=2", "data.val_rows=4", "finder.data.val_rows=1"]
    result = run_json(
        "train", "general-vit", *TINY_GENERAL, *sizes, "finder.model.backbone=test_resnet", "train.workers=2"
    )
    model, on_torch = (handspan.load(result["model"], runtime=runtime) for runtime in (None, "torch"))
    assert isinstance(model.pose.backend, OnnxBackend) and model.detector
    assert {one.stage for one in model.lineage.runs[0].datasets} == {"train", "(finder)"}

    scene = Scene(1)
    box = tight_box(scene.camera.project(scene.joints_mm()))
    request = given_request(scene.render(), Hints.of(box, scene.camera), model.pose.crop)
    [prediction] = model.pose.estimate([request])
    assert prediction.crops == 3 and 0 < prediction.presence < 1  # a first look, then each side
    [hand], [same] = (one.predict(scene.render(), box, scene.camera, "left") for one in (model, on_torch))
    np.testing.assert_allclose(hand.joints_mm, same.joints_mm, atol=0.5)


def test_an_error_that_only_the_first_worker_meets_stops_them_all(hands):
    [damaged] = [file for file in hands.manifest.files if file.split == "val"]
    data = bytearray(hands.folder.read(damaged.path))
    data[len(data) // 2 : len(data) // 2 + 8] = bytes(8)  # within a picture, which only validation reads
    hands.folder.write(damaged.path, bytes(data))
    keys = ["data.train=hands", "train.steps=4", "train.workers=2", "run.name=damaged"]
    done = subprocess.run(command("train", "scat-plain", *TINY, *keys), capture_output=True, text=True, timeout=400)
    assert done.returncode == 2 and "is missing or damaged" in done.stderr, done.stderr
    assert "a worker was lost" not in done.stderr
    assert store().storage.read("runs/damaged/run.json")
