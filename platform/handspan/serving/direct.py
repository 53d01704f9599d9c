"""A lone replica on the command's own machine answers on the port itself.

Ray Serve's proxy then has nothing to choose between, and costs more than a small model does. The command keeps the
socket open and lends it to each replica in turn, so while a lost one is replaced, new connections wait.
"""

import os
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

_IDLE_CONNECTION_S = 90  # longer than a load balancer keeps its own
_DRAIN_S = 5
_MOST_PATH_BYTES = 75  # of the temporary folder, since a socket's whole path may have only about 100


@contextmanager
def lending(listener: socket.socket) -> Iterator[str]:
    """Gives the address at which `borrowed` gets the socket."""

    def lend() -> None:
        with suppress(OSError):  # the desk has closed
            while True:
                with desk.accept()[0] as replica, suppress(OSError):
                    socket.send_fds(replica, [b"."], [listener.fileno()])

    parent = None if len(os.fsencode(tempfile.gettempdir())) < _MOST_PATH_BYTES else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="handspan-", dir=parent) as folder,  # which is the user's alone
        socket.create_server(f"{folder}/port", family=socket.AF_UNIX) as desk,
    ):
        threading.Thread(target=lend, daemon=True).start()
        yield desk.getsockname()


def borrowed(address: str) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as desk:
        desk.connect(address)
        return socket.socket(fileno=socket.recv_fds(desk, 1, 1)[1][0])


def server_of(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws_per_message_deflate=False,  # pictures do not shrink
        timeout_keep_alive=_IDLE_CONNECTION_S,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    return uvicorn.Server(config)
