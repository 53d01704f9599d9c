"""Replacing a file on disk so that the earlier one stays until the new one is complete."""

import mmap
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from handspan.env.console import say
from handspan.env.leftovers import held, remove_abandoned

_DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden file beside `path`, which is gone after the block."""
    _remove_old_drafts(path.parent)
    with _errors_naming(path), held(iter(lambda: path.with_name(f".{uuid.uuid4().hex}.draft"), None)) as draft:
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The file to write, which becomes `path` if the block ends well."""
    if _is_stream(path):
        yield path
        return
    with draft_of(path) as draft:
        _copy_mode(path, draft)
        yield draft
        sync(draft)
        draft.replace(path)


def replace_file(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def sync(path: Path) -> None:
    """Some disks say only now that they are full."""
    with path.open("ab") as file:
        os.fsync(file.fileno())


class Results:
    """Files that are worth keeping even if the work stops. Each is NAME.partial until the block has ended well."""

    def __init__(self) -> None:
        self.from_bad_input = False  # if so, they replace no earlier file
        self._partials: dict[Path, Path] = {}
        self._of_lines: set[Path] = set()
        self._locks = ExitStack()

    def file(self, path: Path, *, lines: bool = False) -> Path:
        """The file to write for `path`. One of `lines` never keeps a part of a line."""
        if _is_stream(path):
            return path
        names = (path.with_name(f"{path.name}{f'.{number}' * (number > 1)}.partial") for number in count(1))
        with _errors_naming(path):
            partial = self._partials[path] = self._locks.enter_context(held(names))
        _copy_mode(path, partial)
        if lines:
            self._of_lines.add(path)
        return partial

    def __enter__(self) -> "Results":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._locks:
            try:
                for path in [] if kind else list(self._partials):
                    if not self.from_bad_input or (self._partials[path].stat().st_size and not path.exists()):
                        self._complete(path)
            finally:
                for path, partial in self._partials.items():
                    self._leave(path, partial)

    def _complete(self, path: Path) -> None:
        sync(self._partials[path])
        self._partials[path].replace(path)
        del self._partials[path]
        if not self.from_bad_input:
            remove_abandoned(path.parent, re.compile(rf"{re.escape(path.name)}(\.[0-9]+)?\.partial"))

    def _leave(self, path: Path, partial: Path) -> None:
        with suppress(OSError):  # the error that stopped the work is the one to report
            if path in self._of_lines and partial.stat().st_size:
                with partial.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                    whole = text.rfind(b"\n") + 1
                os.truncate(partial, whole)
            if partial.stat().st_size:
                say(f"the results so far are in {partial}" + (f"; {path.name} is unchanged" if path.exists() else ""))
            else:
                partial.unlink()


@cache  # once, since a command may write a great many files in one folder
def _remove_old_drafts(folder: Path) -> None:
    remove_abandoned(folder, _DRAFT)


def _is_stream(path: Path) -> bool:
    """A pipe or a device has nothing to lose, and must not give way to a file."""
    return path.exists() and not path.is_file()


def _copy_mode(earlier: Path, draft: Path) -> None:
    """So that a private file stays private."""
    with suppress(OSError):  # there is none, or the disk keeps no modes
        shutil.copymode(earlier, draft)
        draft.chmod(draft.stat().st_mode | 0o200)


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """A draft's name would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
