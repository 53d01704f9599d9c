import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import handspan
from handcore.camera import Camera
from handcore.crop import Crop, CropSettings
from handcore.estimator import PoseEstimator
from handcore.predictor import Predictor
from handcore.skeleton import tight_box
from handdata.rendering.scene import SIZE, Scene

SCENE = Scene(3)
IMAGE, PIXELS = SCENE.render(), SCENE.camera.project(SCENE.joints_mm())
BOX = tight_box(PIXELS)


@pytest.fixture(scope="module")
def predictor(model_folder):
    return handspan.load(model_folder)


@pytest.mark.parametrize(("side", "other"), [("right", "left"), ("left", "right"), (None, None)])
def test_a_mirrored_picture_with_an_off_centre_camera_gives_the_mirrored_hand(predictor, side, other):
    camera = Camera(400, 410, 60, 150, (0.05, -0.1, 0.004, 0.01, 0))
    [hand] = predictor.predict(IMAGE, BOX, camera, side)
    flipped_camera = Camera(400, 410, SIZE - 1 - 60, 150, (0.05, -0.1, 0.004, -0.01, 0))
    flipped_box = (SIZE - 1 - BOX[2], BOX[1], SIZE - 1 - BOX[0], BOX[3])
    [mirror] = predictor.predict(IMAGE[:, ::-1], flipped_box, flipped_camera, other)
    assert {hand.side, mirror.side} == {"left", "right"}
    np.testing.assert_allclose(mirror.joints_mm, hand.joints_mm * (-1, 1, 1), atol=0.02)
    np.testing.assert_allclose(mirror.wrist_mm, hand.wrist_mm * (-1, 1, 1), atol=0.2)
    np.testing.assert_allclose(mirror.joints_px, hand.joints_px * (-1, 1) + (SIZE - 1, 0), atol=0.02)
    [elsewhere] = predictor.predict(255 - IMAGE, BOX, camera, hand.side)
    assert np.abs(elsewhere.joints_mm - hand.joints_mm).max() > 0.1


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_perfect_network_gives_the_labels_back_and_picks_the_side(side):
    settings, joints = CropSettings(96, 1.4), SCENE.joints_mm()
    crop = Crop.around(BOX, SCENE.camera, settings, mirrored=side == "left")

    def oracle(crops, state):
        return {
            "joints_mm": np.array([crop.to_crop_mm(joints - joints[0])] * len(crops)),
            "joints_px": np.array([crop.to_crop_px(PIXELS)] * len(crops)),
            "side_logit": np.array([np.array_equal(one, crop.pixels(IMAGE)) for one in crops]),
        }

    [hand] = Predictor(PoseEstimator(oracle, settings)).predict(IMAGE, BOX, SCENE.camera.intrinsics)
    assert (hand.side, list(hand.assumed)) == (side, ["side", "hand_length"])
    np.testing.assert_allclose(hand.joints_mm + hand.wrist_mm, joints, atol=1e-3)
    np.testing.assert_allclose(hand.joints_px, PIXELS, atol=1e-3)


def test_the_result_says_what_was_assumed(predictor):
    [hand] = predictor.predict(IMAGE)
    assert set(hand.assumed) == {"box", "intrinsics", "side", "hand_length"}
    assert "60 degrees" in hand.assumed["intrinsics"]
    assert hand.to_json()["joints_mm"][0] == [0, 0, 0]


def test_greyscale_and_alpha_arrays_work(predictor):
    grey = IMAGE[..., 1]
    for one, same in ((grey, np.dstack([grey] * 3)), (np.dstack([IMAGE, grey]), IMAGE)):
        np.testing.assert_array_equal(
            predictor.predict(one, BOX)[0].joints_mm, predictor.predict(same, BOX)[0].joints_mm
        )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"box": (50, 50, 10, 90)}, "reversed"),
        ({"box": (5, 5, np.nan, 90)}, "not finite"),
        ({"box": (500, 500, 600, 600)}, "outside"),
        ({"box": (0.2, 0.2, 0.7, 0.7)}, "in pixels"),
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"intrinsics": (0, 0, 1, 1)}, "above zero"),
        ({"intrinsics": (1, 2)}, "fx,fy,cx,cy"),
        ({"rgb_array": np.zeros((9, 40_000, 3), np.uint8)}, "limit is 32000"),
        ({"side": "up"}, "left or right"),
        ({"rgb_array": IMAGE / 255}, "uint8"),
        ({"rgb_array": IMAGE.transpose(2, 0, 1)}, "channels last"),
    ],
)
def test_bad_input_names_its_cause(predictor, arguments, cause):
    with pytest.raises(handspan.InputError, match=cause):
        predictor.predict(**{"rgb_array": IMAGE} | arguments)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda card: card.update(format_version=99), "newer"),
        (lambda card: card["parts"]["pose"]["settings"].update(backbone="hf-hub:someone/resnet18"), "no model"),
    ],
)
def test_a_model_folder_that_cannot_be_trusted_is_refused(model_folder, tmp_path, edit, cause):
    copy = shutil.copytree(model_folder, tmp_path / "copy")
    card = json.loads((copy / "model.json").read_text())
    edit(card)
    (copy / "model.json").write_text(json.dumps(card))
    with pytest.raises(handspan.InputError, match=cause):
        handspan.load(copy)


def test_a_missing_model_is_named_and_creates_nothing(storage):
    for name in ("models:/none@champion", "models:/none", "no/such/folder"):
        with pytest.raises(handspan.InputError, match=name):
            handspan.load(name)
    assert not storage.exists()


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, handspan; print({'numpy', 'torch', 'ray', 'mlflow', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
