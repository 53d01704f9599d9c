"""The server's page, in headless Chromium."""

import base64
import csv
import json
import re
import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import handspan
import puppets
from handcore.drawing import FINGER_COLOURS
from handcore.images import decode
from handcore.skeleton import unit
from handdata.rendering.scene import Scene
from handspan.serving.api import build_api
from handspan.serving.guard import token_digest
from handspan.serving.service import Service
from helpers import ROOT, encoded, phone_jpeg, wait_until, write
from services import free_ports

FAKE_WEBCAM = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
DROP = """([bytes, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
PHONE = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}
DESK = {"viewport": {"width": 1280, "height": 900}}
TWO_HANDS = puppets.frame((puppets.RED, 120, 120), (puppets.GREEN, 350, 120))
WATCH_CAMERA = """const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async wish => window.cameraStream = await open(wish);"""


@contextmanager
def served(model, digest=None):
    [port] = free_ports(1)
    server = uvicorn.Server(uvicorn.Config(build_api(Service(model, ""), digest), port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    wait_until(lambda: server.started, seconds=30)
    try:
        yield f"http://127.0.0.1:{port}/"
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture
def url(export_folder, monkeypatch):
    monkeypatch.setenv("HANDSPAN_TOKEN", "sesame")
    with served(replace(handspan.load(export_folder), name="<b>hand</b>"), token_digest()) as address:
        yield address


@pytest.fixture
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", *FAKE_WEBCAM])


@pytest.fixture
def page(browser):
    return browser.new_page(**DESK)


@pytest.fixture(params=[DESK, PHONE], ids=["desk", "phone"])
def opened(browser, request):
    """The page of a server that finds the puppets' hands."""
    faults, page = [], browser.new_page(permissions=["clipboard-read", "clipboard-write"], **request.param)
    page.on("pageerror", lambda error: faults.append(error))
    page.add_init_script(WATCH_CAMERA)
    with served(puppets.predictor(presence=True)) as address:
        page.goto(address)
        yield page
        page.close()
    assert faults == []


def choose(page, data, name="a.png"):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": data})


def pixels_of(page, canvas):
    return decode(base64.b64decode(page.evaluate(f"{canvas}.toDataURL()").partition(",")[2])).astype(int)


def columns_in(pixels, colour):
    """Where the picture has that colour, in any shade."""
    return np.nonzero(unit(pixels.astype(float)) @ unit(np.array(colour, float)) > 0.999)[1]


def test_two_hands_are_told_apart_shown_in_3d_and_can_be_taken_away(opened):
    choose(opened, encoded(TWO_HANDS, "PNG"))
    expect(opened.locator("#hands strong")).to_have_text([re.compile("Hand 1: "), re.compile("Hand 2: ")])
    assert opened.evaluate("document.documentElement.scrollWidth <= innerWidth")
    opened.click("#copy")
    expect(opened.locator("#status")).to_have_text("Copied.")
    copied = json.loads(opened.evaluate("navigator.clipboard.readText()"))
    hands = puppets.predictor(presence=True).predict(TWO_HANDS)
    assert copied == {"model": "puppets", "hands": [hand.to_json() for hand in hands]}
    saved = {}
    for kind in ("json", "csv"):
        with opened.expect_download() as download:
            opened.click(f"#{kind}")
        saved[kind] = download.value.path().read_text()
    assert json.loads(saved["json"]) == copied
    rows = list(csv.DictReader(saved["csv"].splitlines()))
    assert (len(rows), rows[29]["joint"], rows[29]["side"]) == (42, "index_tip", hands[1].side)
    assert float(rows[29]["z_mm"]) == copied["hands"][1]["joints_mm"][8][2]
    for canvas, least in (("photo", 200), ("space", 3000)):  # labels, and meshes
        first, second = (columns_in(pixels_of(opened, canvas), one) for one in ((255, 190, 120), (134, 197, 244)))
        assert min(len(first), len(second)) > least
        assert (np.median(first) < np.median(second)) == (hands[0].wrist_mm[0] < hands[1].wrist_mm[0])


def test_a_box_round_no_hand_and_a_bad_field_are_said_in_view(opened):
    choose(opened, encoded(TWO_HANDS, "PNG"))
    for box, message in (("200,10,260,70", "No hand in this box"), ("1,2", "four numbers")):
        expect(opened.locator("#status")).not_to_contain_text("Choose")
        opened.fill("[name=box]", box)
        opened.press("[name=box]", "Tab")
        expect(opened.locator("#status")).to_contain_text(message)
        expect(opened.locator("#status")).to_be_in_viewport(ratio=0.9)
        expect(opened.locator("#results")).to_be_hidden()
        assert not len(columns_in(pixels_of(opened, "space"), (255, 190, 120)))


def test_the_last_result_goes_while_the_next_loads_and_any_format_is_shown(opened):
    choose(opened, encoded(TWO_HANDS, "PNG"))
    expect(opened.locator("#hands li")).to_have_count(2)
    held = []
    opened.route("**/v1/predict", lambda route: held.append(route), times=1)
    choose(opened, encoded(puppets.frame((puppets.GREEN, 350, 120)), "TIFF"), "b.tiff")
    wait_until(lambda: opened.wait_for_timeout(20) or held, seconds=30)
    expect(opened.locator("#status")).to_contain_text("Looking")
    expect(opened.locator("#hands li")).to_have_count(0)
    held[0].continue_()
    expect(opened.locator("#hands li")).to_have_count(1)
    np.testing.assert_allclose(pixels_of(opened, "photo")[5, -5], (0, 0, 250), atol=8)
    choose(opened, (ROOT / "tests/support/files/red-top-turned.heic").read_bytes(), "c.heic")
    wait_until(lambda: pixels_of(opened, "photo")[5, 5, 0] > 200, seconds=30)


def test_after_the_webcam_nothing_is_left_and_the_same_photo_can_be_chosen(opened, tmp_path):
    path = write(tmp_path / "a.png", encoded(TWO_HANDS, "PNG"))
    for unplugged in (False, True):
        opened.set_input_files("#file", path)
        expect(opened.locator("#hands li")).to_have_count(2)
        assert opened.input_value("#file") == ""  # a browser reports no change for the file that it has
        opened.click("#webcam")
        expect(opened.locator("#mark")).to_be_enabled()
        if unplugged:
            opened.evaluate("cameraStream.getTracks()[0].dispatchEvent(new Event('ended'))")
        else:
            opened.click("#webcam")
        expect(opened.locator("#status")).to_contain_text("unplugged" if unplugged else "Choose a photo")
        expect(opened.locator("#webcam")).to_have_text("Start webcam")
        assert not pixels_of(opened, "photo")[:100].any()


@pytest.mark.parametrize("opened", [PHONE], indirect=True)
def test_a_swipe_scrolls_unless_a_hand_is_being_marked(opened):
    choose(opened, encoded(TWO_HANDS, "PNG"))
    expect(opened.locator("#hands li")).to_have_count(2)
    touches = opened.context.new_cdp_session(opened)

    def swipe(start, end):
        area = opened.locator("#photo").bounding_box()
        for step, (x, y) in enumerate(np.linspace(start, end, 8) * area["width"] / 480):
            points = [{"x": area["x"] + x, "y": area["y"] + y}]
            touches.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            )
        touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    opened.tap("#mark")
    swipe((155, 155), (85, 85))
    expect(opened.locator("#hands li")).to_have_count(1)
    box = opened.input_value("[name=box]")
    np.testing.assert_allclose([float(value) for value in box.split(",")], (85, 85, 155, 155), atol=4)
    assert opened.evaluate("scrollY") == 0
    swipe((300, 220), (280, 20))
    wait_until(lambda: opened.evaluate("scrollY") > 30, seconds=30)
    assert opened.input_value("[name=box]") == box


def test_drop_a_photo_mark_a_box_and_turn_the_hand(url, page):
    asked, faults = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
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
