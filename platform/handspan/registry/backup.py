"""Copies of a SQLite registry in S3 storage, so that losing the machine that has the database does not lose it.

Each machine writes a copy of its own, so none overwrites another's. `relocation` chooses which to restore.
`python -m handspan.registry.backup restore|watch` does the same for the database of an MLflow server.
"""

import hashlib
import socket
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from handcore.errors import InputError
from handspan.env.console import say
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.registry.relocation import COPIES, copy_database, take_fullest_database

_EVERY_S = 30
_MOST_BUSY = 0.05  # the share of the time that copying a large database may take


@contextmanager
def backed_up() -> Iterator[None]:
    """Copies the default registry of a store on S3 as the block changes it, and at its end."""
    try:
        settings = Settings.from_environment()
    except InputError:  # a command that needs the settings will say so
        settings = None
    if not (settings and settings.storage.remote and settings.has_own_registry and settings.tracking_file):
        yield
        return
    ended, database = threading.Event(), settings.tracking_file
    thread = threading.Thread(target=watch, args=(database, settings.storage, ended, _changed(database)), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def watch(database: Path, storage: Location, ended: threading.Event, copied: int | None = None) -> None:
    """`copied` is the time of the last change that needs no copy."""
    name = hashlib.sha256(f"{socket.gethostname()}:{database}".encode()).hexdigest()[:12]
    pause_s, last = float(_EVERY_S), False
    while not last:
        last = ended.wait(pause_s)
        if (changed := _changed(database)) in (None, copied):
            continue
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as folder:
                copy_database(database, copy := Path(folder, f"{name}.db"))
                (storage / COPIES).write(copy.name, copy.read_bytes())
            copied, pause_s = changed, max(_EVERY_S, (time.monotonic() - start) / _MOST_BUSY)
        except (OSError, sqlite3.Error) as error:
            say(f"note: the registry could not be copied to {storage / COPIES}: {error}")


def _changed(database: Path) -> int | None:
    return database.stat().st_mtime_ns if database.exists() else None


def _main(action: str) -> None:
    settings = Settings.from_environment()
    if not (database := settings.tracking_file):
        sys.exit("MLFLOW_TRACKING_URI must be the server's sqlite:///PATH")
    if action == "watch":
        watch(database, settings.storage, threading.Event())
    elif not database.exists():
        take_fullest_database(database, settings.storage)


if __name__ == "__main__":
    _main(*sys.argv[1:])
