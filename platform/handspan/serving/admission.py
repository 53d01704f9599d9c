"""Counts predictions, and bounds them and the streams. Ray Serve's own bound gives way under a flood."""

import asyncio
import time

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handspan.serving.guard import refuse
from handspan.serving.metrics import Metrics

PREDICT, STREAM = "/v1/predict", "/v1/stream"
STREAMS = 8  # in each replica
_TIMEOUT_S = 120  # Ray Serve's own would end streams too


class Admission:
    def __init__(self, app: ASGIApp, metrics: Metrics, capacity: int) -> None:
        self._app = app
        self._metrics = metrics
        self._free = {PREDICT: capacity, STREAM: STREAMS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (path := scope.get("path", "")) not in self._free:
            return await self._app(scope, receive, send)
        if not self._free[path]:
            self._metrics.requests.labels("503").inc()
            full = JSONResponse({"detail": "the queue is full"}, 503, {"Retry-After": "1"})
            return await refuse(full, scope, receive, send)
        self._free[path] -= 1
        try:
            await (self._measured if scope["type"] == "http" else self._app)(scope, receive, send)
        finally:
            self._free[path] += 1

    async def _measured(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        status = 500  # unless a reply begins

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            async with asyncio.timeout(_TIMEOUT_S):
                await self._app(scope, receive, noted)
        except TimeoutError:
            await JSONResponse({"detail": f"the request took over {_TIMEOUT_S} s"}, 408)(scope, receive, noted)
        finally:
            self._metrics.requests.labels(str(status)).inc()
            self._metrics.seconds.observe(time.perf_counter() - start)
