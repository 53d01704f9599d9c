"""Temporary files and folders that a later command removes if their own was killed.

A command holds a lock on each, which the system takes back however the command ends. Where there are no locks, on
Windows or some network mounts, nothing is taken for abandoned.
"""

import os
import re
import shutil
import stat
import struct
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from multiprocessing.util import Finalize, get_temp_dir
from pathlib import Path

_TEMPORARY = re.compile(r"handspan-[0-9a-f]{8}\.tmp")
_LONGEST_FOLDER = 70  # with room for multiprocessing's names in a socket's path, which is about 104 bytes at most


@contextmanager
def held(names: Iterable[Path], *, folder: bool = False) -> Iterator[Path]:
    """A new, empty file or folder under the first free name, which no command removes during the block."""
    for path in names:
        with ExitStack() as stack:
            try:
                path.mkdir(0o700) if folder else path.touch(exist_ok=False)
            except FileExistsError:
                continue
            # Another command may have found it in the instant before the lock.
            with suppress(OSError):
                stack.enter_context(_locked(path, wait=True))
            if path.exists():
                yield path
                return


def remove_abandoned(folder: Path, names: re.Pattern[str]) -> None:
    """Removes this user's files and folders of such names that no command holds."""
    with suppress(OSError):
        for path in [path for path in folder.iterdir() if names.fullmatch(path.name)]:
            with suppress(OSError), _locked(path, wait=False):
                if path.stat().st_uid == os.getuid():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


@cache
def gather_temporary_files() -> None:
    """Puts all that this process, or a library in it, gets from `tempfile` in one held folder until it exits."""
    with suppress(OSError):  # on a full disk, a command that needs no temporary files still runs
        own = _own_folder(Path(tempfile.gettempdir()))
        if sys.platform != "win32" and len(os.fsencode(own)) > _LONGEST_FOLDER:
            with suppress(OSError):
                tempfile.tempdir = str(_own_folder(Path("/tmp")))
                get_temp_dir()  # multiprocessing's, which it remembers
        tempfile.tempdir = str(own)


def _own_folder(shared: Path) -> Path:
    remove_abandoned(shared, _TEMPORARY)
    stack = ExitStack()
    names = (shared / f"handspan-{uuid.uuid4().hex[:8]}.tmp" for _ in count())
    own = stack.enter_context(held(names, folder=True))
    stack.callback(shutil.rmtree, own, ignore_errors=True)
    Finalize(None, stack.close, exitpriority=-200)  # at exit, after multiprocessing has removed its own files
    return own


@contextmanager
def _locked(path: Path, *, wait: bool) -> Iterator[None]:
    if sys.platform == "win32":
        raise OSError("there are no advisory locks")
    import fcntl

    is_folder = stat.S_ISDIR(path.lstat().st_mode)
    descriptor = os.open(path, (os.O_RDONLY if is_folder else os.O_WRONLY) | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if sys.platform == "linux" and not is_folder:
            # One byte, far past the end: on an SMB mount nobody else could write to the part that is locked.
            last_byte = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 2**62, 1, 0)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, last_byte)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        if not os.path.samestat(os.fstat(descriptor), path.lstat()):
            raise FileNotFoundError(path)
        yield
    finally:
        os.close(descriptor)
