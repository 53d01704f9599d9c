"""`--by`: a task's rows in lots that share a subject, a side, a size, or a value in a column of the user's."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np

from handcore.errors import InputError, choices
from handdata.sample import Row
from handspan.env.names import natural_key
from handspan.evaluation.tasks import Task
from handspan.readers.names import snake

UNKNOWN = "unknown"
_MOST_NUMBERS, _MOST_WHOLE_NUMBERS = 12, 50  # a column with more is cut into quarters


def _size(row: Row) -> str:
    least = 2 ** math.floor(math.log2((row.box_px[2:] - row.box_px[:2]).max()))
    return f"{least}-{2 * least} px"


BUILT_IN: dict[str, Callable[[Row], str | None]] = {
    "subject": lambda row: row.sample.subject,
    "side": lambda row: row.sample.side,
    "size": _size,
    "group": lambda row: row.sample.group,
    "track": lambda row: row.sample.track,
    "split": lambda row: row.sample.split,
    "capture": lambda row: row.sample.capture,
    "camera": lambda row: row.sample.camera_name,
    "labeller": lambda row: row.sample.labeller,
    "folder": lambda row: str(PurePosixPath(row.sample.source).parent),
}


def user_columns(task: Task) -> list[str]:
    return list(dict.fromkeys(name for sample in task.samples for name in sample.columns or ()))


def checked_columns(names: Sequence[str], tasks: Sequence[Task]) -> list[str]:
    """As ingest spells them. Each must be in at least one of the datasets."""
    known = [*BUILT_IN, *(name for task in tasks for name in user_columns(task))] if names else []
    for name in names:
        if snake(name) not in known:
            raise InputError(f"--by: there is no column '{name}'. {choices(name, list(dict.fromkeys(known)))}")
    return list(dict.fromkeys(map(snake, names)))


def slices(task: Task, column: str) -> dict[str, np.ndarray]:
    """The places of the rows with each value; nothing if no row has one. A user's column hides a built-in one."""
    if column in user_columns(task) or column not in BUILT_IN:
        values = [(sample.columns or {}).get(column) for sample in task.samples]
        order, values = _quarters(values) or (None, _as_first_spelt(values))
    else:
        order, values = None, list(map(BUILT_IN[column], task.rows))
    lots: dict[str, list[int]] = {}
    for at, value in enumerate(values):
        lots.setdefault(value or UNKNOWN, []).append(at)
    order = order or sorted(lots.keys() - {UNKNOWN}, key=natural_key)
    return {value: np.array(lots[value]) for value in (*order, UNKNOWN) if value in lots} if order else {}


def _as_first_spelt(values: Sequence[str | None]) -> list[str | None]:
    """`Yard` and `yard` are one value."""
    firsts: dict[str, str] = {}
    return [value and firsts.setdefault(unicodedata.normalize("NFKC", value).casefold(), value) for value in values]


def _quarters(values: Sequence[str | None]) -> tuple[list[str], list[str | None]] | None:
    """Their names, and each value's, if these are measurements."""
    try:
        numbers = np.array([value.replace(",", ".") if value else "nan" for value in values], float)
    except ValueError:
        return None
    given = numbers[np.isfinite(numbers)]
    if len(np.unique(given)) <= (_MOST_NUMBERS if (given % 1).any() else _MOST_WHOLE_NUMBERS):
        return None
    edges = np.unique(np.quantile(given, [0, 0.25, 0.5, 0.75, 1]))
    names = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    bins = np.searchsorted(edges[1:-1], numbers)
    return list(dict.fromkeys(names)), [
        names[at] if np.isfinite(x) else None for at, x in zip(bins, numbers, strict=True)
    ]
