"""Calibration files as each tool writes them, through every way in."""

import json

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient

import handspan
from handcore.camera import Camera
from handcore.errors import InputError
from handcore.images import encode_png
from handspan.media.calibrations import camera_named, parse_calibrations, to_opencv, to_toml
from handspan.serving.api import build_api
from handspan.serving.service import Service
from helpers import ingested, picture, right_hand, samples_of, write
from rigs import CAMERAS

K, D = [[600.0, 0.0, 322.0], [0.0, 605.0, 236.0], [0.0, 0.0, 1.0]], [0.1, -0.02, 0.001, -1e-05]
FLAT = np.ravel(K).tolist()
PLAIN, FISHEYE = Camera.of(K).with_lens(D), Camera.of(K).with_lens(D, fisheye=True)
POSE = "rotation = [ 0.0, 0.5, 0.0,]\ntranslation = [ 0.1, 0.2, 0.9,]\n"
ANIPOSE = f'[cam_0]\nname = "A"\nsize = [ 640, 480,]\nmatrix = {K}\ndistortions = {D}\n{POSE}'
ROS = f"""image_width: 640
image_height: 480
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: {FLAT}
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: {[*D, 0]}
projection_matrix:
  rows: 3
  cols: 4
  data: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]
"""
ECHO = f"""header:
  frame_id: ''
height: 480
width: 640
distortion_model: "equidistant"
d:
{"".join(f"- {value}{chr(10)}" for value in D)}k: {FLAT}
roi:
  height: 0
  width: 0
---
height: 480
"""


def by_opencv(suffix, **fields):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in fields.items():
        storage.write(key, np.array(value, float) if isinstance(value, list) else value)
    return storage.releaseAndGetString()


TUTORIAL = {"image_width": 640, "image_height": 480, "camera_matrix": K, "distortion_coefficients": [[*D, 0]]}
FILES = {
    **{f"opencv{suffix}": (by_opencv(suffix, **TUTORIAL), PLAIN) for suffix in (".yml", ".xml", ".json")},
    "opencv4.yml": ("%YAML:1.0\n" + by_opencv(".yml", **TUTORIAL).partition("\n")[2], PLAIN),
    "fisheye.xml": (by_opencv(".xml", **TUTORIAL | {"distortion_coefficients": [D], "fisheye_model": 1}), FISHEYE),
    "interactive.xml": (by_opencv(".xml", cameraResolution="640 480", cameraMatrix=K, dist_coeffs=[[*D, 0]]), PLAIN),
    "ros.yaml": (ROS, PLAIN),
    "windows.yaml": ("\ufeff" + ROS.replace("\n", "\r\n"), PLAIN),
    "echo.yaml": (ECHO, FISHEYE),
    "anipose.toml": (f"{ANIPOSE}\n[metadata]\nadjusted = true\nerror = 0.3\n", PLAIN),
    "anipose-fisheye.toml": (f"{ANIPOSE}fisheye = true\n", FISHEYE),
    "pose2sim.toml": (ANIPOSE.replace("640, 480,", "640.0, 480.0") + "fisheye = false\n", PLAIN),
    "caliscope.toml": (
        f'[cameras.0]\ncam_id = 0\nsize = [640, 480]\nerror = "null"\nmatrix = {K}\ndistortions = {[*D, 0.0]}\n'
        f'rotation = "null"\ntranslation = "null"\n[cameras.1]\nmatrix = "null"\nignore = true\n',
        PLAIN,
    ),
}


def parsed(text, name="camera.yaml"):
    return parse_calibrations(text.encode(), name)


@pytest.mark.parametrize("name", FILES)
def test_each_tools_file_gives_its_camera(name):
    text, camera = FILES[name]
    for known_as in (name, "an upload"):
        [found] = parsed(text, known_as)
        assert (found.camera, found.size) == (camera, (640, 480))


def test_what_is_written_reads_back():
    for one, back in zip(CAMERAS, parsed(to_toml(CAMERAS)), strict=True):
        assert (back.name, back.camera, back.size) == (one.name, one.camera, one.size)
        assert back.world_to_camera == pytest.approx(one.world_to_camera)
    [fisheye] = parsed(ECHO)
    assert {parsed(text)[0].camera for text in (to_toml([fisheye]), to_opencv(fisheye, ".xml"))} == {FISHEYE}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no camera"),
        ("a: [1", "is not a calibration"),
        ('{"a":' * 5000, "is not a calibration"),
        (ROS.replace("plumb_bob", "double_sphere"), "double_sphere"),
        (ROS.replace("600.0", "0"), "not a camera"),
        (ROS.replace("600.0", "wide"), "must be finite numbers"),
        (by_opencv(".yml", K=K, D=[D]), "fisheye_model: 1"),
        (ANIPOSE.replace("0.0, 0.5, 0.0,", "1, 2"), "Rodrigues"),
        (ANIPOSE + ANIPOSE.replace("cam_0", "cam_1"), "two cameras named 'A'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parsed(text)


@pytest.mark.parametrize(
    ("names", "file"),
    [
        ("A B", "2019-08-02-vid01-camB"),
        ("0 1", "port_1"),
        ("cam_0 cam_1", "CAM1"),
        ("int_cam01_img int_cam02_img", "cam02"),
    ],
)
def test_a_video_is_matched_to_its_camera(names, file):
    cameras = parsed("".join(ANIPOSE.replace("cam_0", name).replace('"A"', f'"{name}"') for name in names.split()))
    assert camera_named(file, cameras) is cameras[1]
    assert camera_named("notes", cameras) is None


def test_the_library_the_command_and_the_server_agree_and_scale_the_file(tmp_path, cli, refused):
    file, photo = write(tmp_path / "lens.yaml", ECHO), picture(tmp_path / "half.png", (320, 240))
    model, box = handspan.load(), "200,40,300,140"
    [hand] = model.predict(photo, box, handspan.load_calibration(file))
    [by_hand] = model.predict(photo, box, Camera(300, 302.5, 160.75, 117.75, FISHEYE.distortion, True))
    assert hand.to_json() == by_hand.to_json() != model.predict(photo, box, "300,302.5,160.75,117.75")[0].to_json()
    _, out, _ = cli("predict", "builtin", photo, "--box", box, "--calibration", file, "--json")
    assert json.loads(out)["hands"] == [hand.to_json()]

    client = TestClient(build_api(Service(model, ""), None), base_url="http://127.0.0.1:8000")
    image = {"image": ("hand", photo.read_bytes())}
    uploaded = client.post("/v1/predict", files=image | {"calibration": ("lens", ECHO)}, data={"box": box})
    as_text = client.post("/v1/predict", files=image, data={"box": box, "calibration": ECHO})
    assert uploaded.json()["hands"] == as_text.json()["hands"] == [hand.to_json()]
    assert client.post("/v1/predict", files=image, data={"calibration": str(file)}).status_code == 422
    with client.websocket_connect("ws://127.0.0.1:8000/v1/stream", params={"calibration": ECHO}) as socket:
        socket.send_bytes(encode_png(np.zeros((200, 200, 3), np.uint8)))
        assert "another shape" in socket.receive_json()["error"]

    wide = picture(tmp_path / "wide.png", (640, 360))
    assert "another shape" in cli("predict", "builtin", wide, "--calibration", file)[2]
    assert "--calibration" in refused("predict", "builtin", photo, "--intrinsics", file)
    rig = write(tmp_path / "rig.toml", to_toml(CAMERAS))
    assert "one of cam0, cam1, cam2" in refused("predict", "builtin", photo, "--calibration", rig)


def test_a_tables_rows_name_a_calibration_and_keep_its_fisheye(tmp_path):
    write(tmp_path / "own/lens.yaml", ECHO)
    picture(tmp_path / "own/a.jpg", (1280, 960))
    write(tmp_path / "own/labels.jsonl", {"image": "a.jpg", "joints_mm": right_hand(), "calibration": "lens.yaml"})
    [sample] = samples_of(ingested("table", tmp_path / "own/labels.jsonl"))
    assert sample.camera.fisheye
    assert sample.camera.intrinsics == pytest.approx((1200, 1210, 644.5, 472.5))
    assert sample.joints_px == pytest.approx(FISHEYE.project(right_hand()) * 2 + 0.5, abs=0.01)
