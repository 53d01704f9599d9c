"""Messages and progress, all on stderr: stdout belongs to results."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_LINE_EVERY_S = 10
# Control characters, those that reverse text, and the bytes of a name that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """`text`, with whatever a terminal would obey spelled out, but for the characters to `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    print(printable(message, "\n\t"), file=sys.stderr, flush=True)


class Progress:
    """A bar on a terminal; in a log, a line every few seconds. Both give the time left."""

    def __init__(self, bar: bars.Progress, title: str, total: int | None, done: int) -> None:
        self._bar, self._title, self._total = bar, printable(title), total
        self._task = bar.add_task(self._title, total=total, completed=done, note="")
        self._first: tuple[float, int] | None = None  # speed is measured from here, past start-up
        self._printed = time.monotonic()

    def update(self, done: int, note: str = "") -> None:
        self._bar.update(self._task, completed=done, note=printable(note))
        now = time.monotonic()
        since, done_then = self._first = self._first or (now, done)
        if self._bar.disable and (done == self._total or (done > done_then and now - self._printed > _LINE_EVERY_S)):
            left = max((self._total or 0) - done, 0) * (now - since) / max(done - done_then, 1)
            of = f"/{self._total}, {timedelta(seconds=round(left))} left" if self._total else ""
            say(f"{self._title}: {done}{of}  {note}".rstrip())
            self._printed = now


@contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Progress]:
    console = Console(stderr=True)
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not console.is_terminal,
    ) as bar:
        yield Progress(bar, title, total, done)
