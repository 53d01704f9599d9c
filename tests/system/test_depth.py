"""Depth pictures and `hand_length` with the built-in model, on rendered hands, through every interface."""

import io
import json

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient

import handspan
from handcore.images import encode_png
from handcore.skeleton import hand_length_of, lengths_of, tight_box
from handdata.rendering.scene import Scene
from handspan.serving.api import build_api
from handspan.serving.service import Service
from helpers import filmed_scenes, write

SCENE = Scene(3, without=["objects"])
RGB, DEPTH = SCENE.render(), SCENE.depth_picture()
PNG = cv2.imencode(".png", DEPTH)[1].tobytes()


@pytest.fixture(scope="module")
def model():
    return handspan.load(threads=1)


def hints_of(scene):
    box = tight_box(scene.camera.project(scene.joints_mm()))
    return {"box": box.tolist(), "intrinsics": scene.camera.intrinsics, "side": scene.side}


TEXTS = {key: value if key == "side" else ",".join(map(str, value)) for key, value in hints_of(SCENE).items()}
FLAGS = [word for key, text in TEXTS.items() for word in (f"--{key}", text)]


def test_a_hands_length_helps_and_a_noisy_depth_picture_helps_more(model):
    errors = []
    for scene in map(Scene, range(100, 140)):
        truth, rgb = scene.joints_mm(), scene.render()
        known = ({}, {"hand_length": hand_length_of(truth)}, {"depth": scene.depth_picture()})
        hands = [model.predict(rgb, **hints_of(scene), **more)[0] for more in known]
        errors.append(
            [[lengths_of(e).mean() for e in (h.wrist_mm - truth[0], h.joints_mm - truth + truth[0])] for h in hands]
        )
    alone, with_length, with_depth = np.mean(errors, axis=0)
    assert (with_length < alone).all()
    assert (with_depth < (10, 0.9 * alone[1])).all()


def test_depth_as_drivers_give_it_has_one_result(model, tmp_path):
    [wanted] = model.predict(RGB, **hints_of(SCENE), depth=DEPTH)
    assert wanted.assumed == {}
    metres = np.where(DEPTH > 0, DEPTH / 1000, np.nan).astype("f4")
    for depth in (
        metres,
        np.nan_to_num(metres, nan=np.inf),
        DEPTH.astype(float),
        DEPTH[..., None],
        write(tmp_path / "d.png", PNG),
        DEPTH.repeat(2, 0).repeat(2, 1),
    ):
        for predict in (model.predict, model.stream().predict):
            np.testing.assert_allclose(
                predict(RGB, **hints_of(SCENE), depth=depth)[0].wrist_mm, wanted.wrist_mm, atol=0.01
            )
    [sized] = model.predict(RGB, **hints_of(SCENE), depth=DEPTH, hand_length=150)
    assert hand_length_of(sized.joints_mm) == pytest.approx(150)
    np.testing.assert_allclose(sized.wrist_mm, wanted.wrist_mm, atol=3)


def test_a_small_hand_is_measured_and_its_track_keeps_that_size_without_readings(model):
    tracker, truth = model.tracker(**hints_of(SCENE)), 0.7 * SCENE.joints_mm()
    hands = [tracker.update(RGB, depth=DEPTH * 0.7 * (at < 6))[0] for at in range(20)]
    for hand, slack_mm in ((hands[5], 10), (hands[-1], 25)):
        assert np.linalg.norm(hand.wrist_mm - truth[0]) < slack_mm
        assert hand_length_of(hand.fitted_joints_mm) == pytest.approx(hand_length_of(truth), rel=0.1)
    assert ("depth" in hands[5].assumed, "depth" in hands[-1].assumed) == (False, True)


def test_readings_that_fit_no_hand_are_not_used_and_bad_ones_are_refused(model):
    [plain] = model.predict(RGB, **hints_of(SCENE))
    for depth in (0 * DEPTH, 10 * DEPTH, np.full_like(DEPTH, 4000)):
        [hand] = model.predict(RGB, **hints_of(SCENE), depth=depth)
        assert hand.assumed["depth"].startswith("not used")
        np.testing.assert_array_equal(hand.wrist_mm, plain.wrist_mm)
    for depth, cause in (
        (RGB, "one channel"),
        (RGB[..., 0], "8-bit"),
        (DEPTH[:100], "not one view"),
        ("no.png", "no.png"),
    ):
        with pytest.raises(handspan.InputError, match=cause):
            model.predict(RGB, **hints_of(SCENE), depth=depth)
    with pytest.raises(handspan.InputError, match="intrinsics"):
        model.predict(RGB, depth=DEPTH)


def test_the_command_pairs_depth_files_with_pictures_and_frames(model, cli, refused, tmp_path):
    wanted = model.predict(RGB, **hints_of(SCENE), depth=DEPTH)[0].wrist_mm
    for name in ("2", "10"):
        write(tmp_path / f"colour/{name}.png", encode_png(RGB))
    write(tmp_path / "depth/d2.PNG", cv2.imencode(".png", 4 * DEPTH)[1].tobytes())
    np.save(array := io.BytesIO(), 3 * DEPTH)
    write(tmp_path / "depth/d10.npy", array.getvalue())

    def wrists(source):
        code, out, _ = cli(
            "predict", "builtin", source, *FLAGS, "--depth", tmp_path / "depth", "--depth-step", 0.25, "--json"
        )
        return code, [hand["wrist_mm"] for line in out.splitlines() for hand in json.loads(line)["hands"]]

    code, found = wrists(tmp_path / "colour")
    assert code == 0
    np.testing.assert_allclose(found, [wanted, 0.75 * wanted], atol=2)
    for frames, exit_code in ((1, 2), (2, 0), (3, 2)):
        code, found = wrists(filmed_scenes(tmp_path / "clip.mp4", [RGB] * frames))
        assert (code, len(found)) == (exit_code, min(frames, 2))
        np.testing.assert_allclose(found[0], wanted, atol=8)
    one = tmp_path / "colour/2.png"
    assert "2 files" in refused("predict", "builtin", one, *FLAGS, "--depth", tmp_path / "depth")
    assert "--intrinsics" in refused("predict", "builtin", one, "--depth", tmp_path / "depth")
    assert "also an input" in refused("predict", "builtin", one, *FLAGS, "--depth", one)


def test_the_server_takes_depth_and_gives_meshes(model):
    [hand] = model.predict(RGB, **hints_of(SCENE), depth=DEPTH)
    client, picture = TestClient(build_api(Service(model, ""), None), "http://127.0.0.1"), encode_png(RGB)
    [sent] = client.post("/v1/predict", files={"image": picture, "depth": PNG}, data=TEXTS | {"mesh": "true"}).json()[
        "hands"
    ]
    np.testing.assert_allclose(sent.pop("vertices_mm"), hand.mesh().vertices_mm, atol=0.051)
    assert sent == hand.to_json()
    assert client.get("/v1/mesh").json()["faces"][hand.side] == hand.mesh().faces.tolist()
    refusal = client.post("/v1/predict", files={"image": picture, "depth": b"no picture"}, data=TEXTS)
    assert (refusal.status_code, "not a PNG" in refusal.text) == (422, True)
    with client.websocket_connect("ws://127.0.0.1/v1/stream", params=TEXTS | {"depth": "true"}) as stream:
        for frame in range(2):
            stream.send_bytes(PNG)
            stream.send_bytes(picture)
            reply = stream.receive_json()
            assert reply["frame"] == frame
            np.testing.assert_allclose(reply["hands"][0]["wrist_mm"], hand.wrist_mm, atol=6)
