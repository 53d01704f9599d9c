"""Who may ask, and how much they may send. Both are settled before a request's body is parsed."""

import hashlib
import hmac
import ipaddress
import os
import re
from collections.abc import Collection

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from handcore.errors import InputError
from handspan.media.photos import MAX_BYTES

TOKEN_VARIABLE = "HANDSPAN_TOKEN"
_OPEN_PATHS = {"/", "/healthz", "/docs", "/openapi.json"}  # they say nothing about the model
_FORM_BYTES = 100_000  # the other fields and the multipart framing
_TOO_LARGE = f"the request is larger than the limit of {MAX_BYTES // 10**6} MB"


def token_digest() -> str | None:
    """A hash of the environment's token. Only the hash is handed to Ray, which stores and shows its arguments."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN_VARIABLE} must be printable ASCII, as it travels in a header")
    return _digest(token) if token else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, digest: str | None, origins: Collection[str] = ()) -> None:
        """`origins` are those of other sites' pages that may open a stream."""
        self._app = app
        self._digest = digest
        self._origins = {origin.lower().rstrip("/") for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (refusal := self._refusal(scope, Headers(scope=scope))):
            return await refuse(refusal, scope, receive, send)
        received = 0

        async def counted() -> Message:
            """For a body with no stated length. FastAPI's `max_body_size` would not let the reply name the limit."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BYTES + _FORM_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self._app(scope, counted, send)

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        if scope["path"] not in _OPEN_PATHS:
            if scope["type"] == "websocket" and not self._may_open(headers):
                return JSONResponse({"detail": "a page of another origin needs `serve --allow-origin`"}, 403)
            if self._digest is None and not _is_local(scope, headers):
                cause = f"with no {TOKEN_VARIABLE} set, this server answers only on loopback, as localhost or 127.0.0.1"
                return JSONResponse({"detail": cause}, 403)
            if self._digest and not _bears(headers.get("authorization") or _offered(scope), self._digest):
                cause = "this server needs its token: send the header 'Authorization: Bearer TOKEN'"
                return JSONResponse({"detail": cause}, 401, {"WWW-Authenticate": "Bearer"})
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BYTES + _FORM_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None

    def _may_open(self, headers: Headers) -> bool:
        """Browsers let any page open a WebSocket, and say which page it is. Other clients send no origin."""
        origin = headers.get("origin", "").lower()
        return not origin or origin in self._origins or origin.partition("://")[2] == headers.get("host", "/").lower()


async def refuse(response: JSONResponse, scope: Scope, receive: Receive, send: Send) -> None:
    """A WebSocket's handshake can only fail, with 403."""
    await (WebSocketClose(WS_1008_POLICY_VIOLATION) if scope["type"] == "websocket" else response)(scope, receive, send)


def _bears(authorization: str, digest: str) -> bool:
    scheme, _, token = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(_digest(token.strip()), digest)


def _offered(scope: Scope) -> str:
    """A browser cannot set a WebSocket's headers, so it offers the token, in hexadecimal, as a subprotocol."""
    for name in scope.get("subprotocols", ()):
        if re.fullmatch(r"bearer\.([0-9a-fA-F]{2})+", name):
            return f"Bearer {bytes.fromhex(name.partition('.')[2]).decode('latin-1')}"
    return ""


def _is_local(scope: Scope, headers: Headers) -> bool:
    """The name counts too: a reverse proxy, or a web page whose own name resolves here, also arrives on loopback."""
    host = headers.get("host", "localhost")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    return is_loopback(scope["server"][0]) and is_loopback(name)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
