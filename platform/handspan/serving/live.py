"""One WebSocket connection: pictures in, tracked hands out. Only the newest waiting picture is answered."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, ValidationError, create_model
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

from handcore.errors import InputError
from handcore.hints import HINTS, MIN_SCORE
from handcore.tracker import MAX_TIME_S, Tracker
from handspan.media.calibrations import CALIBRATION_HINTS, sent_intrinsics
from handspan.serving.service import Service

SUBPROTOCOL = "handspan"
_IDLE_S = 60
_MAX_TEXT = 1000
_REASON_BYTES = 120  # a close frame holds no more


# The query string. Hints arrive as text, which `Hints.of` reads.
_fields: dict[str, Any] = dict.fromkeys(HINTS | CALIBRATION_HINTS, (str | None, None))
_fields |= {"mirrored": (bool, False), "max_hands": (int, 2), "min_score": (float, MIN_SCORE), "smooth": (bool, True)}
_fields |= {"mesh": (bool, False), "depth": (bool, False)}
_Options = create_model("Options", __config__=ConfigDict(extra="forbid"), **_fields)


@dataclass(frozen=True)
class _Waiting:
    number: int
    time_s: float
    picture: bytes
    depth: bytes | None


async def serve_stream(socket: WebSocket, service: Service) -> None:
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope.get("subprotocols", ()) else None)
    with suppress(WebSocketDisconnect):
        try:
            await _Connection(socket, service, **_options(socket, service)).run()
        except InputError as error:
            await socket.send_json({"error": str(error)})
            await socket.close(WS_1008_POLICY_VIOLATION, str(error).encode()[:_REASON_BYTES].decode(errors="ignore"))


def _options(socket: WebSocket, service: Service) -> dict[str, Any]:
    try:
        options = _Options.model_validate({k: v for k, v in socket.query_params.items() if v}).model_dump()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{first['loc'][0]!r:.40}: {first['msg']}. Options: {', '.join(_Options.model_fields)}"
        ) from None
    sent = (options.pop("calibration") or "").encode()
    options["intrinsics"] = sent_intrinsics(options["intrinsics"], sent, options.pop("camera"))
    if options["depth"] and not options["intrinsics"]:
        raise InputError("depth needs the colour camera's intrinsics or its calibration")
    return {"mesh": options.pop("mesh"), "depth": options.pop("depth"), "tracker": service.predictor.tracker(**options)}


class _Connection:
    def __init__(self, socket: WebSocket, service: Service, tracker: Tracker, mesh: bool, depth: bool) -> None:
        """With `depth`, binary messages come in pairs: a depth picture, and then its colour one."""
        self._mesh, self._with_depth = mesh, depth
        self._socket = socket
        self._service = service
        self._tracker = tracker
        self._waiting: asyncio.Queue[_Waiting] = asyncio.Queue(1)
        self._dropped = 0

    async def run(self) -> None:
        tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._answer())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()

    async def _listen(self) -> None:
        began = time.monotonic()
        number = 0
        stated_s = None  # the time that the client gave for its next picture
        depth = None
        while True:
            try:
                message = await asyncio.wait_for(self._socket.receive(), _IDLE_S)
            except TimeoutError:
                return await self._socket.close(WS_1000_NORMAL_CLOSURE, f"nothing came for {_IDLE_S} s")
            if message["type"] == "websocket.disconnect":
                return None
            if message.get("bytes") is None:
                stated_s = _stated_time(message["text"])
                continue
            if self._with_depth and depth is None:
                depth = message["bytes"]
                continue
            if self._waiting.full():
                self._waiting.get_nowait()
                self._dropped += 1
                self._service.metrics.frames.labels("dropped").inc()
            time_s = time.monotonic() - began if stated_s is None else stated_s
            self._waiting.put_nowait(_Waiting(number, time_s, message["bytes"], depth))
            number += 1
            stated_s = depth = None

    async def _answer(self) -> None:
        while True:
            frame = await self._waiting.get()
            reply: dict[str, Any] = {"frame": frame.number, "time_s": frame.time_s, "dropped": self._dropped}
            try:
                reply |= await self._service.track(self._tracker, frame.picture, frame.time_s, frame.depth, self._mesh)
            except InputError as error:
                reply |= {"hands": [], "error": str(error)}
            self._service.metrics.frames.labels("refused" if "error" in reply else "answered").inc()
            await self._socket.send_json(reply)


def _stated_time(text: str) -> float:
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        if len(text) < _MAX_TEXT and abs(time_s := float(json.loads(text)["time_s"])) < MAX_TIME_S:
            return time_s
    raise InputError('send each picture as a binary message; a text message is {"time_s": SECONDS} for the next one')
