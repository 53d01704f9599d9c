"""Uploads that stall, and fields that need no trained model."""

import asyncio

import httpx2
import pytest

import puppets
from handcore.images import encode_png
from handspan.serving.api import build_api
from handspan.serving.service import Service

PNG = encode_png(puppets.frame((puppets.RED, 100, 120), (puppets.GREEN, 350, 120)))
START = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'


def client_of(service, capacity):
    transport = httpx2.ASGITransport(build_api(service, None, capacity))
    return httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")


def post(client, **fields):
    return client.post("/v1/predict", files={"image": ("hand", PNG)}, data=fields)


def upload(client, chunks):
    headers = {"content-type": "multipart/form-data; boundary=b"}
    return asyncio.create_task(client.post("/v1/predict", content=chunks, headers=headers))


@pytest.mark.parametrize("drips", [False, True])
def test_stalled_uploads_give_way_and_no_more_than_the_capacity_stay(drips):
    async def stalling():
        yield START + bytes(100_000)
        while True:
            await asyncio.sleep(0.1 if drips else 1000)
            yield b"0"

    async def scene():
        client = client_of(Service(puppets.predictor(), "m"), 40)
        stalled = [upload(client, stalling()) for _ in range(45)]
        await asyncio.sleep(0.3)
        reply = await post(client)
        assert reply.status_code == 200, reply.text
        ended = [task.result() for task in stalled if task.done()]
        assert len(ended) >= 5
        assert any(one.status_code == 408 and "stalled" in one.text for one in ended)

    asyncio.run(scene())


def test_a_slow_upload_with_room_and_a_running_prediction_are_never_displaced():
    async def scene():
        service, running, go_on = Service(puppets.predictor(), "m"), asyncio.Event(), asyncio.Event()
        client, submit = client_of(service, 1), service.submit

        async def held(request):
            running.set()
            await go_on.wait()
            return await submit(request)

        async def slowly():
            yield START
            await asyncio.sleep(1.2)
            yield PNG + b"\r\n--b--\r\n"

        service.submit, first = held, upload(client, slowly())
        await running.wait()
        assert (await post(client)).status_code == 503
        go_on.set()
        assert (await first).status_code == 200

    asyncio.run(scene())


def test_max_hands_and_wrong_intrinsics():
    async def scene():
        client = client_of(Service(puppets.predictor(), "m"), 4)
        assert [len((await post(client, max_hands=most)).json()["hands"]) for most in ("", "1")] == [2, 1]
        for fields, cause in (({"intrinsics": "0.8,1.6,0.5,0.5"}, "normalised"), ({"max_hands": "a"}, "whole number")):
            reply = await post(client, **fields)
            assert (reply.status_code, cause in reply.text) == (422, True), reply.text

    asyncio.run(scene())
