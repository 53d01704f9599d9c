"""Rotation alignment, and which detections are reported."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import handspan
import puppets
from handcore.crop import CropSettings, upright_deg
from handcore.detector import Detection, nms
from handcore.errors import InputError
from handcore.estimator import PoseEstimator
from handcore.predictor import Predictor
from helpers import detector_of, with_pose
from puppets import RED, frame


@pytest.mark.parametrize("side", ["left", "right", None])
def test_a_hand_is_turned_upright_by_its_first_pose_and_its_answer_is_turned_back(side):
    """The backend reads three coloured dots from the crop: the wrist, the knuckles and the tips."""
    dots, image, seen = np.array([(330, 150), (270, 190), (250, 240)]), np.zeros((360, 480, 3), np.uint8), []
    for dot, colour in zip(dots.tolist(), (255 * np.eye(3)).tolist(), strict=True):
        cv2.circle(image, dot, 6, colour, -1)
    which = np.array([0, 0, 2, 2, 2, *[1, 1, 2, 2] * 4])

    def backend(crops, state):
        found = [[np.argwhere(crop[..., at] > 128).mean(axis=0)[::-1] for at in range(3)] for crop in crops]
        seen.append(joints_px := np.array(found)[:, which])
        joints_mm = np.pad(joints_px - joints_px[:, :1], ((0, 0), (0, 0), (0, 1)))
        return {"joints_px": joints_px, "joints_mm": joints_mm, "side_logit": np.zeros(len(crops))}

    [hand] = Predictor(PoseEstimator(backend, CropSettings(96, 1.25, upright=True))).predict(
        image, (250, 150, 330, 240), side=side
    )
    assert [len(crops) for crops in seen] == [1, 1 if side else 2]
    assert all(np.cos(np.radians(upright_deg(one))) > 0.995 for one in seen[1])
    np.testing.assert_allclose(hand.joints_px, dots[which], atol=1)
    assert np.arctan2(*hand.joints_mm[9, :2]) == pytest.approx(np.arctan2(*(dots[1] - dots[0])), abs=0.05)


def test_with_no_presence_a_pose_that_doubts_itself_needs_a_surer_detection():
    model = puppets.predictor()

    def kept(score, expected_mm):
        def backend(crops, state):
            return model.pose.backend(crops, state) | {"expected_error": np.full((len(crops), 21), expected_mm)}

        detector = detector_of(lambda pictures: model.detector.cells(pictures) * (score / 0.95, 1, 1, 1))
        return len(replace(with_pose(model, backend=backend), detector=detector).predict(frame((RED, 100, 120))))

    assert [kept(0.75, 15), kept(0.75, 60), kept(0.995, 60)] == [1, 0, 1]


def test_a_box_round_two_hands_suppresses_neither():
    boxes = [(200, 100, 220), (150, 100, 80), (250, 100, 80), (255, 105, 70)]
    found = nms([Detection(np.array(box, float), 0.9 - at / 10) for at, box in enumerate(boxes)])
    assert [tuple(one.box_xys) for one in found] == boxes[:3]


def test_a_path_and_a_pil_image_give_the_hands_of_the_upright_pixels(tmp_path):
    model, pixels, exif = puppets.predictor(), frame((RED, 100, 120)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(path := tmp_path / "turned.png", exif=exif)
    [wanted] = model.predict(pixels)
    for picture in (path, str(path), Image.open(path), Image.fromarray(pixels).convert("RGBA")):
        assert [hand.to_json() for hand in model.predict(picture)] == [wanted.to_json()]
    drawn = handspan.draw(path, [wanted])
    assert (drawn != pixels).any(axis=2)[tuple(wanted.joints_px.round().astype(int).T[::-1])].all()
    assert (drawn[:, 200:] == pixels[:, 200:]).all()
    assert (len(handspan.BONES), handspan.JOINT_NAMES[handspan.BONES[3][1]]) == (20, "thumb_tip")
    for bad, cause in ((tmp_path / "no.jpg", r"no\.jpg: No such file"), (__file__, "not a readable picture")):
        with pytest.raises(InputError, match=cause):
            model.predict(bad)
