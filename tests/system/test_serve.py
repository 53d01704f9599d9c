"""`handspan serve` on a real Ray Serve and registry."""

import http.client
import json
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import cv2
import numpy as np
import psutil
import pytest
import requests
from urllib3 import encode_multipart_formdata
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import handspan
from handspan.env.settings import Settings
from handspan.registry.client import client_for
from helpers import command, registered, tiny_model, trained_on, wait_until
from services import free_ports, running

TOKEN = {"Authorization": "Bearer a-test-token"}


def ask(port, image, **fields):
    body, kind = encode_multipart_formdata({"image": ("hand.jpg", image), **fields})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=100)
    try:
        connection.request("POST", "/v1/predict", body, {"Content-Type": kind, **TOKEN})
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read()) if reply.status < 500 else None
    finally:
        connection.close()


@contextmanager
def steady_load(port, image):
    """Two clients. Gives the list of their outcomes: the model that answered, or what went wrong."""
    outcomes, stop = [], threading.Event()

    def client():
        while not stop.wait(0.1):
            status, reply = ask(port, image)
            outcomes.append(reply["model"] if status == 200 else status)

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(client) for _ in range(2)]
        try:
            yield outcomes
        finally:
            stop.set()
    for finished in clients:
        finished.result()


@pytest.mark.cluster
def test_a_server_follows_its_alias_and_survives_faults(photos, tmp_path, cli, monkeypatch):
    first = registered(tiny_model(crop_size=96), trained_on("96"))  # which the server must convert
    second = registered(tiny_model(crop_size=128), trained_on("128"), graphs=True)
    broken, settings, [port] = registered(tiny_model()), Settings.from_environment(), free_ports(1)
    client, image, url = client_for(settings), photos[0].read_bytes(), f"http://127.0.0.1:{port}"
    run_id = client.get_model_version("hand", "3").run_id
    next((tmp_path / "store/mlflow/artifacts" / run_id).rglob("pose.safetensors")).write_bytes(b"cut short")
    assert cli("promote", first)[0] == 0
    monkeypatch.setenv("HANDSPAN_TOKEN", "a-test-token")

    def about():
        return requests.get(f"{url}/v1/model", headers=TOKEN, timeout=100).json()

    log = tmp_path / "log"
    with running(command("serve", "models:/hand@champion", "--port", port, "--queue", 8), log) as server:
        wait_until(lambda: f"serving {first} at {url}" in log.read_text(), server)
        family = psutil.Process(server.pid).children
        addresses = {one.laddr.ip for p in family(True) for one in p.net_connections() if one.status == "LISTEN"}
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert requests.get(f"{url}/v1/model", timeout=100).status_code == 401

        # In one burst, so that they share batches with each other and with bad requests.
        library, box, intrinsics = handspan.load(first), "180,120,420,380", "615,615,320,240"
        cases = [(photo, side) for photo in photos[:2] for side in ("left", "right", "", "neither")]
        with ThreadPoolExecutor(len(cases)) as pool:
            replies = pool.map(lambda c: ask(port, c[0].read_bytes(), box=box, intrinsics=intrinsics, side=c[1]), cases)
        for (photo, side), (status, reply) in zip(cases, replies, strict=True):
            assert status == (422 if side == "neither" else 200)
            if status == 200:
                [hand] = library.predict(cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB), box, intrinsics, side or None)
                for key in ("joints_mm", "wrist_mm", "joints_px"):
                    np.testing.assert_allclose(reply["hands"][0][key], getattr(hand, key), atol=0.05)

        stream = f"ws://127.0.0.1:{port}/v1/stream"
        for how in ({}, {"additional_headers": TOKEN, "origin": "https://other.example"}):
            with pytest.raises(InvalidStatus, match="403"):
                connect(stream, proxy=None, **how)

        with steady_load(port, image) as outcomes, connect(stream, additional_headers=TOKEN, proxy=None) as streaming:
            streaming.send(image)
            assert json.loads(streaming.recv(100))["model"] == first
            assert cli("promote", second, "--force")[0] == 0
            wait_until(lambda: second in outcomes, server)
            assert about()["licences"] == ["128"]
            streaming.send(image)
            reply = json.loads(streaming.recv(100))
            assert (reply["model"], reply["frame"], len(reply["hands"])) == (second, 1, 1)
            assert cli("rollback", "hand")[0] == 0
            wait_until(lambda: outcomes[-4:] == [first] * 4, server)
            client.set_registered_model_alias("hand", "champion", "3")
            wait_until(lambda: f"{broken} failed to load" in str(about()["problem"]), server)
            settings.tracking_file.rename(tmp_path / "away.db")
            wait_until(lambda: "nothing is registered" in str(about()["problem"]), server)
        assert (set(outcomes), about()["model"]) == ({first, second}, first)
        assert 'handspan_model_stale{replica="' in requests.get(f"{url}/metrics", headers=TOKEN, timeout=100).text

        # With the registry still away.
        [replica] = [p for p in family(True) if "ServeReplica:handspan:Endpoint" in " ".join(p.cmdline())]
        replica.kill()
        assert wait_until(lambda: ask(port, image)[1], server)["model"] == first

        def flood():
            with ThreadPoolExecutor(100) as pool:
                statuses = Counter(status for status, _ in pool.map(lambda _: ask(port, image), range(400)))
            assert set(statuses) == {200, 503}
            return sum(p.memory_full_info().uss for p in family(True) if "Serve" in " ".join(p.cmdline()[:1]))

        before = flood()
        assert flood() - before < 40e6
        assert ask(port, image)[0] == 200

        with ExitStack() as stack:
            for _ in range(45):
                stalled = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
                headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": "99999", **TOKEN}
                stalled.request("POST", "/v1/predict", b"--b\r\n", headers)
            # Far sooner than the uploads would time out, and after the burst has left Ray's own queue.
            assert any(time.sleep(1) or ask(port, image)[0] == 200 for _ in range(20))

        left = family(True)
        server.terminate()
        assert server.wait(120) == 0
        time.sleep(1)
        assert not [p for p in left if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert "a-test-token" not in log.read_text()


@pytest.mark.cluster
def test_a_server_that_may_grow_answers_through_the_proxy_with_the_built_in_model(photos, tmp_path, monkeypatch):
    [port], log = free_ports(1), tmp_path / "log"
    monkeypatch.setenv("HANDSPAN_TOKEN", "a-test-token")
    with running(command("serve", "--port", port, "--cpus", 1, "--max-replicas", 2), log) as server:
        wait_until(lambda: "serving builtin at" in log.read_text(), server)
        assert any("ProxyActor" in " ".join(one.cmdline()) for one in psutil.Process(server.pid).children(True))
        assert [hand["side"] for hand in ask(port, photos[0].read_bytes())[1]["hands"]] == ["right"]
        with connect(f"ws://127.0.0.1:{port}/v1/stream", additional_headers=TOKEN, proxy=None) as streaming:
            streaming.send(photos[0].read_bytes())
            assert json.loads(streaming.recv(100))["model"] == "builtin"


def test_mistakes_exit_2_before_ray_starts(refused, export_folder, monkeypatch):
    monkeypatch.setattr("handspan.cluster.connected", None)
    monkeypatch.delenv("HANDSPAN_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in (
            ([export_folder, "--host", "0.0.0.0"], "needs a bearer token"),
            ([export_folder, "--host", ""], "needs a bearer token"),
            ([export_folder, "--port", taken.getsockname()[1]], "cannot listen"),
            ([export_folder, "--min-replicas", 3, "--max-replicas", 2], "--max-replicas"),
            ([export_folder, "--min-replicas", 4096], "room for"),
            (["models:/none@champion", "--port", free_ports(1)[0]], "there is no model"),
        ):
            assert cause in refused("serve", *arguments)
