"""The WebSocket, without Ray."""

import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

import puppets
from handcore.images import encode_png
from handspan.serving.admission import STREAMS
from handspan.serving.api import build_api
from handspan.serving.guard import token_digest
from handspan.serving.service import Service
from helpers import wait_until, with_pose
from puppets import GREEN, RED, frame

URL = "ws://127.0.0.1:8000/v1/stream"


def client_of(service=None, digest=None, **options):
    return TestClient(
        build_api(service or Service(puppets.predictor(), ""), digest, **options), "http://127.0.0.1:8000"
    )


def answer(socket, picture, time_s=None):
    if time_s is not None:
        socket.send_json({"time_s": time_s})
    socket.send_bytes(picture if isinstance(picture, bytes) else encode_png(picture))
    return socket.receive_json()


def opens(client, url=URL, **how):
    try:
        with client.websocket_connect(url, **how):
            return True
    except WebSocketDisconnect:
        return False


def test_two_clients_get_what_each_would_get_alone():
    clips = [
        [frame((RED, 100 + 5 * at, 90)) for at in range(6)],
        [frame((GREEN, 120, 150 - 4 * at)) for at in range(6)],
    ]
    alone = [puppets.predictor().tracker(), puppets.predictor().tracker(mirrored=True, smooth=False)]
    with (
        client_of() as client,
        client.websocket_connect(URL) as one,
        client.websocket_connect(f"{URL}?mirrored=1&smooth=no&side=") as two,
    ):
        for at in range(6):
            for socket, clip, tracker, time_s in zip((one, two), clips, alone, (at / 30, 99 + at / 10), strict=True):
                [hand] = tracker.update(clip[at], time_s)
                reply = answer(socket, clip[at], time_s)
                assert reply == {
                    "frame": at,
                    "time_s": time_s,
                    "dropped": 0,
                    "model": "puppets",
                    "hands": [hand.to_json()],
                }


def test_pictures_that_wait_are_dropped_for_the_newest():
    model, running, go = puppets.predictor(), threading.Event(), threading.Event()
    slow = with_pose(model, backend=lambda *given: (running.set(), go.wait(30), model.pose.backend(*given))[2])
    with client_of(Service(slow, "")) as client, client.websocket_connect(URL) as socket:
        for _ in range(5):
            socket.send_bytes(encode_png(frame((RED, 100, 90))))
            running.wait(30)
        wait_until(lambda: 'outcome="dropped",replica="0"} 3.0' in client.get("/metrics").text, seconds=30)
        go.set()
        assert [(reply["frame"], reply["dropped"]) for reply in (socket.receive_json(), socket.receive_json())] == [
            (0, 0),
            (4, 3),
        ]


def test_a_bad_frame_fails_alone_and_a_new_model_keeps_the_tracks(monkeypatch):
    service, picture = Service(puppets.predictor(), ""), frame((RED, 100, 90))
    with client_of(service).websocket_connect(URL) as socket:
        assert answer(socket, picture, 1)["hands"][0]["track_id"] == 1
        assert "not a picture" in answer(socket, b"words")["error"]
        assert "before the last" in answer(socket, picture, 0)["error"]
        with monkeypatch.context() as patch:
            patch.setattr("handspan.media.photos.MAX_PIXELS", 1000)
            assert "the limit" in answer(socket, picture)["error"]
        service.use(replace(puppets.predictor(), name="newer"))
        reply = answer(socket, picture, 1.1)
        assert (reply["model"], reply["hands"][0]["track_id"]) == ("newer", 1)


@pytest.mark.parametrize(
    ("query", "text", "cause"),
    [
        ("?side=up", None, "left or right"),
        ("?max_hands=99", None, "from 1 to 8"),
        ("?mirror=1", None, "mirrored"),
        ("", "hello", "binary"),
        ("", '{"time_s": NaN}', "binary"),
    ],
)
def test_a_bad_option_or_message_is_named_before_the_stream_closes(query, text, cause):
    with client_of().websocket_connect(URL + query) as socket:
        if text:
            socket.send_text(text)
        assert cause in socket.receive_json()["error"]
        assert socket.receive()["code"] == 1008


def test_a_stream_needs_the_token_as_http_does(monkeypatch):
    assert not opens(client_of(), "ws://hands.example/v1/stream")
    monkeypatch.setenv("HANDSPAN_TOKEN", "open sesame")
    client = client_of(digest=token_digest())
    assert opens(client, headers={"Authorization": "Bearer open sesame"})
    assert opens(client, subprotocols=["handspan", f"bearer.{b'open sesame'.hex()}"])
    for how in ({}, {"headers": {"Authorization": "Bearer no"}}, {"subprotocols": ["bearer.ff", "bearer.x"]}):
        assert not opens(client, **how)


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("http://127.0.0.1:8000", True),
        ("https://app.example", True),
        ("http://127.0.0.1:9000", False),
        ("https://other.example", False),
        ("null", False),
    ],
)
def test_only_the_servers_own_page_and_allowed_ones_open_a_stream(origin, allowed):
    assert opens(client_of(origins=["https://App.example/"]), headers={"Origin": origin}) == allowed


def test_streams_are_bounded_and_idle_ones_end(monkeypatch):
    with client_of() as client:
        with ExitStack() as stack:
            for _ in range(STREAMS):
                stack.enter_context(client.websocket_connect(URL))
            assert not opens(client)
            reply = client.post("/v1/predict", files={"image": encode_png(frame((RED, 90, 90), (GREEN, 300, 90)))})
            assert sorted(hand["side"] for hand in reply.json()["hands"]) == ["left", "right"]
        assert client.post("/v1/predict", files={"image": encode_png(frame())}).json()["hands"] == []
        monkeypatch.setattr("handspan.serving.live._IDLE_S", 0.01)
        with client.websocket_connect(URL) as socket:
            assert socket.receive()["code"] == 1000


def test_a_request_that_takes_too_long_gets_408(monkeypatch):
    model, go = puppets.predictor(), threading.Event()
    monkeypatch.setattr("handspan.serving.admission._TIMEOUT_S", 0.5)
    client = client_of(
        Service(with_pose(model, backend=lambda *given: (go.wait(30), model.pose.backend(*given))[1]), "")
    )
    assert client.post("/v1/predict", files={"image": encode_png(frame((RED, 90, 90)))}).status_code == 408
    go.set()
