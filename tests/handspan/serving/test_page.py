"""The server's page, in headless Chromium."""

import re
import shutil
import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import handspan
from handcore.drawing import FINGER_COLOURS
from handcore.images import decode
from handdata.rendering.scene import Scene
from handspan.serving.api import build_api
from handspan.serving.guard import token_digest
from handspan.serving.service import Service
from helpers import phone_jpeg, wait_until
from services import free_ports

FAKE_WEBCAM = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
DROP = """([bytes, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


@pytest.fixture
def url(export_folder, monkeypatch):
    monkeypatch.setenv("HANDSPAN_TOKEN", "sesame")
    service, [port] = Service(replace(handspan.load(export_folder), name="<b>hand</b>"), ""), free_ports(1)
    server = uvicorn.Server(uvicorn.Config(build_api(service, token_digest()), port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    wait_until(lambda: server.started, seconds=30)
    yield f"http://127.0.0.1:{port}/"
    server.should_exit = True
    thread.join()


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", *FAKE_WEBCAM]).new_page()


def test_drop_a_photo_mark_a_box_and_turn_the_hand(url, page):
    asked, faults = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    expect.set_options(timeout=30_000)
    page.goto(url)
    expect(page.locator("#status")).to_contain_text("token")
    page.fill("#token", "sesame")
    page.press("#token", "Tab")
    expect(page.locator("#model")).to_have_text("<b>hand</b>")

    page.evaluate(DROP, [list(b"no picture"), "a.jpg"])
    expect(page.locator("#status")).to_contain_text("not a picture")
    page.evaluate(DROP, [list(phone_jpeg(cv2.resize(Scene(3).render(), (300, 400)))), "b.jpg"])
    expect(page.locator("#assumed")).to_contain_text("the hand fills the picture")

    def drag(canvas, start, end):
        area = page.locator(canvas).bounding_box()
        for (x, y), action in ((start, page.mouse.down), (end, page.mouse.up)):
            page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])
            action()

    with page.expect_response("**/v1/predict") as reply:
        drag("#photo", (0.7, 0.75), (0.3, 0.4))
    expect(page.locator("#assumed")).not_to_contain_text("fills")
    box = [float(value) for value in page.input_value("[name=box]").split(",")]
    np.testing.assert_allclose(box, (90, 160, 210, 300), atol=2)
    expect(page.locator("#status")).to_have_text(re.compile(r"hand, wrist at .* mm"))

    shown = decode(page.locator("#photo").screenshot())
    x, y = ((np.array(reply.value.json()["hands"][0]["joints_px"][20]) + 0.5) * len(shown) / 400).astype(int)
    assert np.abs(shown[y - 1 : y + 2, x - 1 : x + 2].astype(int) - FINGER_COLOURS[4]).max(axis=2).min() < 12
    before = decode(page.locator("#space").screenshot())
    drag("#space", (0.3, 0.5), (0.7, 0.5))
    assert (decode(page.locator("#space").screenshot()) != before)[20:-20, 20:-20].any(axis=2).sum() > 500
    assert (faults, [address for address in asked if not address.startswith(url)]) == ([], [])


def test_the_webcam_is_tracked_live_with_the_token_until_it_is_stopped(url, page):
    sockets, replies, faults = [], [], []
    page.on("websocket", lambda socket: (sockets.append(socket), socket.on("framereceived", replies.append)))
    page.on("pageerror", lambda error: faults.append(error))
    expect.set_options(timeout=30_000)
    page.goto(url)
    page.click("#webcam")
    expect(page.locator("#webcam")).to_have_text("Start webcam")
    expect(page.locator("#status")).to_contain_text("token")
    page.fill("#token", "sesame")
    page.click("#webcam")
    expect(page.locator("#status")).to_contain_text("hand 1, wrist at")
    page.select_option("[name=side]", "left")
    wait_until(lambda: page.wait_for_timeout(50) or sum('"side":"left"' in text for text in replies) > 3, seconds=60)
    page.click("#webcam")
    wait_until(lambda: page.wait_for_timeout(50) or all(socket.is_closed() for socket in sockets), seconds=60)
    assert faults == []
    assert "side=left" in sockets[-1].url
    assert "sesame" not in sockets[-1].url
