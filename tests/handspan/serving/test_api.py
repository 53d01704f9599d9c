"""The HTTP interface, without Ray."""

import asyncio
import io
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import handspan
from handcore.hints import Hints
from handcore.requests import given_request
from handdata.batches import Augmentation, make_batch
from handdata.rendering.scene import Scene
from handspan.media.photos import MAX_BYTES, decode_photo
from handspan.serving.api import build_api
from handspan.serving.guard import token_digest
from handspan.serving.service import Question, Service
from helpers import ROOT, encoded, ingested, phone_jpeg, rows_of, trained_on, with_pose, write

IMAGE = cv2.GaussianBlur(Scene(3).render()[:, :200], (0, 0), 1.5)
PNG, JPEG = encoded(IMAGE, "PNG"), encoded(IMAGE, "JPEG", quality=98)


@pytest.fixture(scope="module")
def predictor(export_folder):
    return handspan.load(export_folder)


def client_of(predictor, digest=None, url="http://127.0.0.1:8000"):
    return TestClient(build_api(Service(predictor, "models:/hand@champion"), digest), base_url=url)


def post(client, data=PNG, headers=None, **fields):
    return client.post("/v1/predict", files={"image": ("hand", data)}, data=fields, headers=headers)


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def test_a_reply_is_the_librarys_result(predictor):
    reply = post(client_of(predictor), box="40,50,160,170", intrinsics="300,300,90,99", side="LEFT", hand_length="180")
    [hand] = predictor.predict(IMAGE, (40, 50, 160, 170), (300, 300, 90, 99), "left", 180)
    assert reply.json() == {"model": predictor.name, "hands": [hand.to_json()]}
    assert set(post(client_of(predictor), box="", side="").json()["hands"][0]["assumed"]) >= {"box", "side"}


def test_a_red_picture_reaches_the_network_as_in_training(predictor, tmp_path):
    red = encoded(np.full((200, 200, 3), (255, 0, 0), np.uint8), "PNG")
    write(tmp_path / "own/red.png", red)
    joints = np.linspace((70, 70), (130, 130), 21)
    labels = write(tmp_path / "own/labels.jsonl", {"image": "red.png", "joints_px": joints, "side": "right"})
    plain = Augmentation(rotation_deg=0, scale=0, shift=0, colour=0, motion_blur=0, wrong_side=0)
    trained = make_batch([rows_of(ingested("table", labels))], predictor.pose.crop, plain, np.random.default_rng(0))[
        "crops"
    ]
    served = []
    spied = with_pose(
        predictor, backend=lambda crops, state: served.append(crops) or predictor.pose.backend(crops, state)
    )
    assert post(client_of(spied), red, box="70,70,130,130", side="right").status_code == 200
    np.testing.assert_array_equal(served[0], trained[0])
    assert (served[0] == (255, 0, 0)).all()


SAVED = {
    "turned by EXIF": phone_jpeg(IMAGE),
    "progressive": encoded(IMAGE, "JPEG", quality=98, progressive=True),
    "motion photo": JPEG + b"\0\0\0\x18ftypmp42" + bytes(5000),
    "several frames": encoded(IMAGE, "MPO", quality=98, save_all=True, append_images=[Image.new("RGB", (9, 9))]),
    "CMYK": encoded(Image.fromarray(IMAGE).convert("CMYK"), "JPEG", quality=98),
    "alpha": encoded(Image.fromarray(IMAGE).convert("RGBA"), "PNG"),
    "palette": encoded(Image.fromarray(IMAGE).quantize(), "PNG"),
    "16 bits": cv2.imencode(".png", IMAGE[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    **{kind: encoded(IMAGE, kind, quality=98) for kind in ("WEBP", "AVIF", "BMP")},
    "TIFF": encoded(IMAGE, "TIFF"),
    "GIF": encoded(Image.fromarray(IMAGE).quantize(), "GIF"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_pictures_as_phones_and_editors_save_them(kind):
    pixels = decode_photo(SAVED[kind])
    assert (pixels.shape, pixels.dtype) == (IMAGE.shape, np.uint8)
    assert cv2.absdiff(pixels, IMAGE).mean() < 4


def test_an_iphones_picture_comes_upright():
    pixels = decode_photo((ROOT / "tests/support/files/red-top-turned.heic").read_bytes())
    assert pixels.shape == (96, 64, 3)
    np.testing.assert_allclose(pixels[[10, 80], 30], [(255, 0, 0), (0, 0, 255)], atol=8)


@pytest.mark.parametrize(
    ("data", "fields", "status", "cause"),
    [
        (b"", {}, 422, "empty"),
        (JPEG[: len(JPEG) // 2], {}, 422, "cut short"),
        (PNG[: len(PNG) // 2], {}, 422, "cut short"),
        (JPEG[:30], {}, 422, "cut short"),
        (b"<svg/>", {}, 422, "not a picture"),
        (png_claiming(20_000, 20_000), {}, 413, "20000x20000"),
        (PNG, {"box": "5,5,5,5"}, 422, "empty"),
        (PNG, {"box": "90,90,10,10"}, 422, "reversed"),
        (PNG, {"box": "nan,1,50,50"}, 422, "not finite"),
        (PNG, {"box": "900,900,990,990"}, 422, "outside"),
        (PNG, {"box": "a,b"}, 422, "four numbers"),
        (PNG, {"intrinsics": "1e-300,1e-300,0,0"}, 422, "intrinsics"),
        (PNG, {"intrinsics": "1e300,1e300,1e300,1e300"}, 422, "intrinsics"),
        (PNG, {"side": "both"}, 422, "left or right"),
        (PNG, {"hand_length": "nan"}, 422, "millimetres"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else None,
)
def test_bad_requests_name_their_cause(predictor, data, fields, status, cause):
    reply = post(client_of(predictor), data, **fields)
    assert reply.status_code == status, reply.text
    assert cause in reply.json()["detail"]


def test_a_path_is_never_opened(predictor, tmp_path):
    path = str(write(tmp_path / "a.png", PNG))
    for options in ({"data": {"image": path}}, {"json": {"image": path}}, {"content": PNG}):
        reply = client_of(predictor).post("/v1/predict", **options)
        assert reply.status_code == 422, reply.json()["detail"]
        assert "uploaded file" in reply.json()["detail"]


def test_too_many_bytes_are_refused_stated_or_not(predictor):
    client, headers = client_of(predictor), {"content-type": "multipart/form-data; boundary=b"}
    stated = client.post("/v1/predict", content=b"", headers=headers | {"content-length": str(2 * MAX_BYTES)})
    chunks = [b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n', *[bytes(10**6)] * 90]
    for reply in (stated, client.post("/v1/predict", content=iter(chunks), headers=headers)):
        assert reply.status_code == 413, reply.json()["detail"]
        assert "80 MB" in reply.json()["detail"]


def test_a_batch_survives_one_failure_and_a_change_of_model(predictor):
    def fragile(crops, state):
        if not crops.max(axis=(1, 2, 3)).all():
            raise RuntimeError("a black crop")
        return predictor.pose.backend(crops, state)

    old = with_pose(predictor, backend=fragile)
    new = with_pose(predictor, crop=replace(predictor.pose.crop, margin=2))
    pairs = [(old, IMAGE), (old, 0 * IMAGE), (old, 255 - IMAGE), (new, IMAGE)]
    replies = asyncio.run(
        Service(old, "").run([(model, given_request(image, Hints.of(), model.pose.crop)) for model, image in pairs])
    )
    assert isinstance(replies.pop(1), RuntimeError)
    for reply, (model, image) in zip(replies, pairs[:1] + pairs[2:], strict=True):
        np.testing.assert_allclose(reply.hand.joints_px, model.predict(image)[0].joints_px, atol=1e-3)


def test_a_reply_names_the_model_that_it_began_with(predictor):
    service = Service(replace(predictor, name="old"), "")

    class Upload(io.BytesIO):
        def read(self):
            service.use(replace(with_pose(predictor, backend=None), name="new"))
            return PNG

    assert asyncio.run(service.predict(Question(Upload(), Hints.of())))["model"] == "old"


def test_requests_past_the_capacity_are_refused_until_there_is_room(predictor):
    entered, release = threading.Event(), threading.Event()

    def slow(crops, state):
        entered.set()
        release.wait(60)
        return predictor.pose.backend(crops, state)

    api = build_api(Service(with_pose(predictor, backend=slow), ""), None, capacity=1)
    with TestClient(api, base_url="http://localhost") as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(post, client)
        assert entered.wait(60)
        refused, health = post(client), client.get("/healthz")
        release.set()
        assert (refused.status_code, refused.headers["retry-after"], health.status_code) == (503, "1", 200)
        assert (first.result().status_code, post(client).status_code) == (200, 200)


def test_only_loopback_is_answered_without_a_token(predictor):
    for url, headers, status in (
        ("http://localhost:8000", None, 200),
        ("http://127.0.0.1", {"host": "[::1]:8000"}, 200),
        ("http://192.0.2.1", {"host": "localhost"}, 403),
        ("http://127.0.0.1", {"host": "hands.example"}, 403),
    ):
        assert post(client_of(predictor, url=url), headers=headers).status_code == status


def test_a_token_guards_everything_about_the_model(predictor, monkeypatch):
    monkeypatch.setenv("HANDSPAN_TOKEN", "sesame\n")
    client = client_of(predictor, token_digest(), "http://192.0.2.1")
    for header, status in (("", 401), ("Bearer open", 401), ("Basic sesame", 401), ("bearer sesame", 200)):
        headers = {"authorization": header}
        replies = [post(client, headers=headers), *(client.get(p, headers=headers) for p in ("/v1/model", "/metrics"))]
        assert {reply.status_code for reply in replies} == {status}
    assert {client.get(path).status_code for path in ("/", "/healthz", "/docs", "/openapi.json")} == {200}


def test_model_and_metrics(predictor):
    lineage = trained_on("CC0-1.0", ["a person"])
    client = client_of(replace(predictor, name="models:/hand/7", lineage=lineage))
    post(client), post(client), post(client, b"")
    about = client.get("/v1/model").json()
    assert (about["version"], about["licences"]) == ("7", ["CC0-1.0"])
    assert about["lineage"]["datasets"] and "training_groups" not in about["lineage"]
    samples = [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]
    counts = {s.labels["status"]: s.value for s in samples if s.name == "handspan_requests_total"}
    assert counts == {"200": 2, "422": 1}
    assert [s.labels["model"] for s in samples if s.name == "handspan_model_info"] == ["models:/hand/7"]
