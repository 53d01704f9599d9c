"""One command at a time for a run's or a campaign's folder. A holder that is killed does not keep the lease."""

import fcntl
import os
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from handcore.errors import InputError, RunError
from handspan.env.console import say
from handspan.env.location import Location

_NAME = ".lease"
# On S3 only.
HEARTBEAT_S = 3.0
EXPIRY_S = 20.0


def lease(folder: Location) -> AbstractContextManager[None]:
    """Holds `folder` for the length of the block, or refuses if another command does."""
    return _heartbeat(folder) if folder.remote else _file_lock(Path(folder.path))


def _in_use(folder: Location | Path) -> InputError:
    return InputError(f"another command is using {folder}. Wait for it or stop it, or use another run.name.")


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    """The operating system releases the lock when its process ends, however that happens."""
    path, new_folders = folder / _NAME, [one for one in (folder, *folder.parents) if not one.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise _in_use(folder)  # its holder removed the file that was opened here, and another has made one
        except (BlockingIOError, FileNotFoundError):
            raise _in_use(folder) from None
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # a command that was refused leaves no empty folders
                for one in new_folders:
                    one.rmdir()


@contextmanager
def _heartbeat(folder: Location) -> Iterator[None]:
    """S3 has no locks, so the holder keeps rewriting a numbered file. Whoever creates the next number takes over."""
    files, token = folder / _NAME, secrets.token_hex(16).encode()
    number = _take(folder, token)
    ended, lost = threading.Event(), threading.Event()

    def is_mine() -> bool:
        return (files.read(str(number)) or b"").startswith(token) and files.read(str(number + 1)) is None

    def beat() -> None:
        while not ended.wait(HEARTBEAT_S):
            with suppress(OSError):  # an outage is the command's to report
                if not is_mine():
                    lost.set()
                    os.kill(os.getpid(), signal.SIGTERM)  # which the command takes as Ctrl-C
                    return
                files.write(str(number), token + secrets.token_hex(8).encode())

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if lost.is_set():
            raise RunError(
                f"another command took over {folder} while this one was paused or cut off, so this one stops"
            )
        with suppress(OSError):  # the lease then expires
            if is_mine():
                files.delete()


def _take(folder: Location, token: bytes) -> int:
    files = folder / _NAME
    number = max(map(int, files.names()), default=-1)
    if number >= 0:
        say(f"{folder} was left in use; waiting up to {EXPIRY_S:.0f} s to see whether that command still runs")
        # It watches for a change, so no two machines' clocks are compared.
        first, deadline = files.read(str(number)), time.monotonic() + EXPIRY_S
        while time.monotonic() < deadline:
            time.sleep(HEARTBEAT_S / 3)
            if (latest := files.read(str(number))) is None:
                return _take(folder, token)  # it has just ended
            if latest != first:
                raise _in_use(folder)
    if not files.create(str(number + 1), token):
        raise _in_use(folder)
    return number + 1
