"""Predictions as JSON Lines, CSV or a summary, written as they come."""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from handcore.hand import COLUMNS, Hand
from handcore.world_hand import WORLD_COLUMNS
from handspan.env.cells import escape_formula
from handspan.env.console import printable, say
from handspan.env.drafts import Results
from handspan.inference.bulk import Outcome


class JsonLines:
    def __init__(self, file: TextIO, model: str, rigs: bool) -> None:
        self._file = file
        self._model = model
        self._rigs = rigs

    def write(self, outcome: Outcome) -> None:
        line: dict[str, Any] = {"image": outcome.source.name}
        if outcome.source.video:
            line = {"rig" if self._rigs else "video": outcome.source.name}
            line |= {"frame": outcome.frame, "time_s": _rounded(outcome.time_s)}
            line |= {"frames": outcome.frames} if outcome.frames else {}
        line |= {"model": self._model, "hands": [hand.to_json() for hand in outcome.hands]}
        print(json.dumps(line | ({"error": outcome.error} if outcome.error else {})), file=self._file, flush=True)


class Csv:
    """A row for each hand, and one for each picture or frame that has none."""

    def __init__(self, file: TextIO, model: str, rigs: bool) -> None:
        self._rows = csv.writer(file)
        self._model = model
        self._columns = WORLD_COLUMNS if rigs else COLUMNS
        self._rows.writerow(["rig" if rigs else "image", "model", "error", *self._columns, "frame", "time_s"])

    def write(self, outcome: Outcome) -> None:
        start = [escape_formula(text) for text in (outcome.source.name, self._model, outcome.error or "")]
        end = [outcome.frame, _rounded(outcome.time_s)]
        for cells in [hand.to_cells() for hand in outcome.hands] or [[""] * len(self._columns)]:
            cells = [escape_formula(cell) if isinstance(cell, str) else cell for cell in cells]
            self._rows.writerow([*start, *cells, *end])


class Summary:
    """A line for each picture, and one for each video when it has ended."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._last: Outcome | None = None
        self._frames: Counter[int | None] = Counter()
        self._sides: dict[int | None, str] = {}

    def write(self, outcome: Outcome) -> None:
        if outcome.frame in (None, 0):
            self.finish()
        if outcome.frame is not None:
            self._last = outcome
            self._frames.update(hand.track_id for hand in outcome.hands)
            self._sides |= {hand.track_id: hand.side for hand in outcome.hands}
            return
        text = (
            outcome.error or "; ".join(_described(one) for one in outcome.hands if isinstance(one, Hand)) or "no hand"
        )
        print(printable(f"{outcome.source.name}: {text}"), file=self._file, flush=True)

    def finish(self) -> None:
        if self._last and self._last.frame is not None:
            tracks = [f"track {track}, a {self._sides[track]} hand, in {n}" for track, n in self._frames.items()]
            text = f"{self._last.frame + 1} frames; {'; '.join(tracks) or 'no hand'}"
            print(printable(f"{self._last.source.name}: {text}"), file=self._file, flush=True)
        self._last = None
        self._frames.clear()
        self._sides.clear()


@contextmanager
def opened_writers(
    model: str, stdout: TextIO, as_json: bool, out: Path | None, results: Results, rigs: bool = False
) -> Iterator[list[JsonLines | Csv | Summary]]:
    """Those that were asked for, or else a summary."""
    writers: list[JsonLines | Csv | Summary] = [JsonLines(stdout, model, rigs)] if as_json else []
    with ExitStack() as stack:
        if out:
            partial = results.file(out, lines=True)
            say(f"writing {partial}")  # now, since a command that is killed can say nothing
            file = stack.enter_context(partial.open("w", 1, "utf-8", errors="backslashreplace", newline=""))
            writers.append((Csv if out.suffix.lower() == ".csv" else JsonLines)(file, model, rigs))
        if not writers:
            summary = Summary(stdout)
            stack.callback(summary.finish)
            writers.append(summary)
        yield writers


def _described(hand: Hand) -> str:
    x, y, z = hand.wrist_mm
    assumed = f" (assumed: {', '.join(hand.assumed)})" if hand.assumed else ""
    return f"{hand.side} hand, wrist at {x:.0f}, {y:.0f}, {z:.0f} mm{assumed}"


def _rounded(time_s: float | None) -> float | None:
    return None if time_s is None else round(time_s, 6)
