"""Counts predictions, and bounds them and the streams. Ray Serve's own bound gives way under a flood.

A request has its place while its body arrives, which bounds memory. An upload that stalls keeps that place only until
another request needs it.
"""

import asyncio
import time
from dataclasses import dataclass

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handspan.serving.guard import refuse
from handspan.serving.metrics import Metrics

PREDICT, STREAM = "/v1/predict", "/v1/stream"
STREAMS = 8  # in each replica
_TIMEOUT_S = 120  # Ray Serve's own would end streams too
# An upload has stalled when it is this far behind this pace.
_GRACE_S, _LEAST_BYTES_PER_S = 1.0, 10_000
_LOOK_EVERY_S = 0.02


@dataclass(eq=False)
class _Request:
    timeout: asyncio.Timeout
    stalls_at: float | None  # None once the whole body is here

    def note(self, message: Message) -> None:
        if self.stalls_at is None or not message.get("more_body"):
            self.stalls_at = None
        else:
            earned_s = len(message.get("body", b"")) / _LEAST_BYTES_PER_S
            now = time.monotonic()
            self.stalls_at = min(max(self.stalls_at, now - _GRACE_S) + earned_s, now + _GRACE_S)


class Admission:
    def __init__(self, app: ASGIApp, metrics: Metrics, capacity: int) -> None:
        self._app = app
        self._metrics = metrics
        self._capacity = capacity
        self._requests: set[_Request] = set()
        self._streams = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = (scope["type"], scope.get("path"))
        if route not in (("http", PREDICT), ("websocket", STREAM)):
            return await self._app(scope, receive, send)
        if route[1] == PREDICT and await self._make_room():
            return await self._predict(scope, receive, send)
        if route[1] == STREAM and self._streams < STREAMS:
            self._streams += 1
            try:
                return await self._app(scope, receive, send)
            finally:
                self._streams -= 1
        self._metrics.requests.labels("503").inc()
        full = JSONResponse({"detail": "the queue is full"}, 503, {"Retry-After": "1"})
        return await refuse(full, scope, receive, send)

    async def _make_room(self) -> bool:
        """Ends a stalled upload if need be. It waits only as long as it takes to tell whether one has stalled."""
        patient_until = time.monotonic() + _GRACE_S
        while len(self._requests) >= self._capacity:
            now = time.monotonic()
            uploads = {one: one.stalls_at for one in self._requests if one.stalls_at is not None}
            if not uploads:
                return False
            slowest = min(uploads, key=uploads.__getitem__)
            if uploads[slowest] <= now:
                self._requests.remove(slowest)
                if not slowest.timeout.expired():
                    slowest.timeout.reschedule(asyncio.get_running_loop().time())
            elif now > patient_until:
                return False
            else:
                await asyncio.sleep(_LOOK_EVERY_S)
        return True

    async def _predict(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        status = 500  # unless a reply begins
        request = _Request(asyncio.timeout(_TIMEOUT_S), time.monotonic() + _GRACE_S)

        async def watched() -> Message:
            message = await receive()
            request.note(message)
            return message

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            request.stalls_at = None
            await send(message)

        self._requests.add(request)
        try:
            async with request.timeout:
                await self._app(scope, watched, noted)
        except TimeoutError:
            displaced = request not in self._requests
            cause = "the upload stalled while others waited" if displaced else f"the request took over {_TIMEOUT_S} s"
            await JSONResponse({"detail": cause}, 408, {"Connection": "close"})(scope, receive, noted)
        finally:
            self._requests.discard(request)
            self._metrics.requests.labels(str(status)).inc()
            self._metrics.seconds.observe(time.perf_counter() - start)
